"""Read Parquet with embedded images as a table: one file, or the shards of a Hub data set."""

import json
import re
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from candor_registry.data import limits
from candor_registry.data.images.signatures import VOLUME_SUFFIXES
from candor_registry.data.sources.class_folders import is_image
from candor_registry.data.sources.embedded import holds_images, image_name
from candor_registry.data.sources.local import walk
from candor_registry.data.tables.cells import as_text
from candor_registry.data.tables.parquet import parquet_cells
from candor_registry.errors import DataError, format_list

CLASS_NAMES = ".name"
"""Ends the name of the column that spells out another's class numbers."""
_SHARD = re.compile(r"(?P<split>[\w.-]+?)-\d{5}-of-(?P<count>\d{5})(-\w+)?\.parquet")


def shards_in(folder: Path) -> list[Path]:
    """Return the folder's Parquet files, unless it holds images, as a folder of classes does."""
    if not (any(folder.glob("*.parquet")) or any(folder.glob("*/*.parquet"))):
        return []
    files = sorted(walk(folder))
    deep = (each for each in files if each.parent != folder)  # a data set's card may have a picture
    if any(each.name.lower().endswith(VOLUME_SUFFIXES) or is_image(each) for each in deep):
        return []
    return [each for each in files if each.suffix == ".parquet"]


def image_columns(file: Path) -> list[str]:
    """Return the columns with images. A file that is no sound Parquet has none."""
    with suppress(OSError), file.open("rb") as stream:
        if stream.read(4) == b"PAR1":
            import pyarrow as pa
            import pyarrow.parquet as pq

            with suppress(pa.ArrowException, ValueError):
                return [field.name for field in pq.read_schema(file) if holds_images(file, field)]
    return []


def image_cells(file: Path, images: list[str], shard: str = "") -> pd.DataFrame:
    """Return a file's cells, with a name in place of each image, which is not read."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    schema = pq.read_schema(file)
    cells = parquet_cells(file, str(file), without=images)
    for column in images:
        cells[column] = [image_name(shard, column, row) for row in range(len(cells))]
        kind = schema.field(column).type
        if pa.types.is_struct(kind) and kind.get_field_index("path") >= 0:
            paths = pq.ParquetFile(file).read([f"{column}.path"]).column(0).to_pylist()
            cells[f"{column}.path"] = [as_text((each or {}).get("path")) for each in paths]
    for column, names in _class_names(schema.metadata or {}).items():
        if column in cells:
            cells[column + CLASS_NAMES] = [_spelt_out(cell, names) for cell in cells[column]]
    return cells.astype(object)


def _class_names(metadata: dict[bytes, bytes]) -> dict[str, dict[str, str]]:
    """Return each class's name by its number, for the columns that the Hub describes so."""
    found = {}
    with suppress(KeyError, TypeError, ValueError, AttributeError):
        for column, feature in json.loads(metadata[b"huggingface"])["info"]["features"].items():
            inner: Any = (
                feature[0] if isinstance(feature, list) else feature.get("feature", feature)
            )
            if inner.get("_type") == "ClassLabel":
                found[column] = {str(n): as_text(name) for n, name in enumerate(inner["names"])}
    return found


def _spelt_out(cell: str, names: dict[str, str]) -> str:
    """Return the names for a number or a list of them. The Hub's -1, for no label, is empty."""
    numbers = re.findall(r"-?\d+", cell)
    if not cell or not names.keys() >= set(numbers):
        return ""
    return as_text([names[each] for each in numbers]) if cell[0] == "[" else names.get(cell, "")


def shard_cells(folder: Path, shards: list[Path]) -> tuple[pd.DataFrame, list[str]]:
    """Return the shards' rows in turn, with any split that their names give, and image columns."""
    _check_one_table(shards)
    images, parts = image_columns(shards[0]), list[pd.DataFrame]()
    for file in shards:
        part = image_cells(file, image_columns(file), file.relative_to(folder).as_posix())
        if (match := _SHARD.fullmatch(file.name)) and "split" not in part:
            part["split"] = match["split"]
        if parts and list(part.columns) != list(parts[0].columns):
            raise DataError(
                f"{file} has other columns than {shards[0]}. Name one file, or a folder with the "
                "shards of one table."
            )
        parts.append(part)
        limits.check_shape(folder, sum(map(len, parts)), len(part.columns))
    cells = pd.concat(parts).astype(object)
    return cells.set_axis(range(2, len(cells) + 2)), images


def _check_one_table(shards: list[Path]) -> None:
    """Refuse the shards of several tables or downloads, and a split with a shard missing."""
    if len(folders := sorted({file.parent for file in shards})) > 1:
        raise DataError(
            f"Parquet files lie in several folders ({format_list(folders, 3)}), which may be other "
            "splits or other data. Name one of them."
        )
    counts = defaultdict(list)
    for match in filter(None, (_SHARD.fullmatch(file.name) for file in shards)):
        counts[match["split"]].append(int(match["count"]))
    for split, stated in counts.items():
        if len(set(stated)) > 1 or len(stated) > stated[0]:
            raise DataError(
                f"{folders[0]} holds the shards of {split} from several downloads. Remove the old."
            )
        if len(stated) < stated[0]:
            raise DataError(
                f"{folders[0]} holds {len(stated)} of the {stated[0]} shards of {split}. Download "
                "the others, or name one file."
            )
