"""Size limits, well above real use. Larger input is refused before it can fill the memory."""

from candor_registry.errors import DataError

ROWS = 5_000_000
COLUMNS = 5_000
CELLS = 200_000_000
FINDINGS = 1_000
TABLE_BYTES = 1 << 30  # after decompression
ARRAY_BYTES = 16 << 30  # of one array in a .npz, after decompression
IMAGE_BYTES = 1 << 30
PIXELS = 80_000_000


def check_shape(file: object, rows: int, columns: int) -> None:
    for count, limit, noun in (
        (rows, ROWS, "rows"),
        (columns, COLUMNS, "columns"),
        (rows * columns, CELLS, "cells"),
    ):
        if count > limit:
            raise DataError(f"{file} has over {limit:,} {noun}, the limit. Use a part of it.")


def check_bytes(file: object, size: int, limit: int) -> None:
    if size > limit:
        raise DataError(
            f"{file} holds over {limit / (1 << 30):g} GB uncompressed, the limit. Use a part of it."
        )
