"""Take the table out of a .zip that holds one."""

import io
import zipfile
from pathlib import Path, PurePosixPath

from candor_registry.data import limits
from candor_registry.errors import DataError, excerpt, first_line, format_list

_TABLES = (".csv", ".tsv", ".xlsx", ".parquet", ".jsonl", ".ndjson")


def unzipped(file: Path, raw: bytes) -> bytes:
    """Return the bytes of the archive's only table. A workbook, also a zip, comes back as it is."""
    try:
        with zipfile.ZipFile(io.BytesIO(raw)) as archive:
            if "[Content_Types].xml" in archive.namelist():
                return raw
            members = [
                each
                for each in archive.infolist()
                if not each.is_dir() and not PurePosixPath(each.filename).name.startswith(".")
            ]
            tables = [each for each in members if each.filename.lower().endswith(_TABLES)]
            if len(tables := tables or members) != 1:
                names = format_list([excerpt(each.filename) for each in tables]) or "nothing"
                raise DataError(
                    f"{file} is an archive that holds {names}, not just one table. "
                    "Unpack it and name the label file, or save that as CSV or .xlsx."
                )
            limits.check_bytes(file, tables[0].file_size, limits.TABLE_BYTES)
            with archive.open(tables[0]) as member:
                return member.read(tables[0].file_size)
    except (DataError, MemoryError):
        raise
    except Exception as error:  # a damaged or encrypted archive fails in many ways
        raise DataError(
            f"{file} is not a readable .xlsx workbook or .zip archive ({first_line(error)}). "
            "Save the table again, as CSV."
        ) from error
