"""Images that are embedded in Parquet files, as the Hugging Face Hub stores data sets."""

import io
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from PIL import Image

from candor_registry._utils.digests import digest_of
from candor_registry.data.images.decoding import is_dicom
from candor_registry.data.sources.downloads import private_folder, publish_folder
from candor_registry.data.sources.local import LocalFolder
from candor_registry.errors import DataError, first_line

_NAME = re.compile(r"(?:(?P<shard>.*\.parquet)/)?(?P<column>.+)\[(?P<row>\d+)\]", re.IGNORECASE)
_BATCH_ROWS = 16
_BUFFER_BYTES = 1 << 20


def image_name(shard: str, column: str, row: int) -> str:
    """Return the cell that stands for an image. ``shard`` is empty for a table of one file."""
    return f"{shard}/{column}[{row}]" if shard else f"{column}[{row}]"


def _file_of(location: Path, name: str) -> Path | None:
    match = _NAME.fullmatch(name)
    return location / (match["shard"] or "") if match else None


def are_embedded(location: Path, names: Sequence[str]) -> bool:
    """Return whether these cells came from `image_name`, for the table at this location."""
    first = _file_of(location, next(filter(None, names), ""))
    return first is not None and first.is_file()


def _contents(file: Path, column: str, batch_rows: int) -> Iterator[bytes | None]:
    import pyarrow.parquet as pq

    with pq.ParquetFile(file, buffer_size=_BUFFER_BYTES) as parquet:
        for batch in parquet.iter_batches(batch_rows, columns=[column]):
            for value in batch.column(0).to_pylist():
                yield value["bytes"] if isinstance(value, dict) else value


def holds_images(file: Path, field: Any) -> bool:
    """Return whether a column is binary, or the Hub's bytes and path, and starts with an image."""
    import pyarrow as pa

    kind = field.type
    if pa.types.is_struct(kind) and kind.get_field_index("bytes") >= 0:
        kind = kind.field("bytes").type
    if str(kind).removeprefix("large_") != "binary":
        return False
    first = next(filter(None, _contents(file, field.name, 1)), b"")
    with suppress(Exception):  # Pillow fails in many ways on what is no image
        return is_dicom(first) or Image.open(io.BytesIO(first)).format is not None
    return False


def _unpacked(file: Path, column: str) -> Path:
    """Return a folder with a file for each row. Parquet is too slow to read a row at a time."""
    import pyarrow as pa

    stat, home = file.stat(), private_folder("embedded", str(file.resolve()), column)
    state = digest_of([stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino])[:24]
    if not (folder := home / "images" / state).is_dir():
        with tempfile.TemporaryDirectory(dir=home) as scratch:
            (made := Path(scratch, "images")).mkdir()
            try:
                for row, content in enumerate(_contents(file, column, _BATCH_ROWS)):
                    (made / str(row)).write_bytes(content or b"")
            except pa.ArrowException as error:
                raise DataError(
                    f"{file} is a damaged Parquet file ({first_line(error)}). Export it again."
                ) from error
            publish_folder(made, folder)
    return folder


@dataclass(frozen=True)
class EmbeddedImages(LocalFolder):
    """The `Storage` of the images in a Parquet file, or in the shards of one ``folder``."""

    def find(self, names: Sequence[str]) -> dict[str, list[Path]]:
        unpacked, found = cache(_unpacked), {name: list[Path]() for name in names}
        for name in names:
            if (match := _NAME.fullmatch(name)) and (file := _file_of(self.folder, name)):
                found[name].append(unpacked(file, match["column"]) / match["row"])
        return found
