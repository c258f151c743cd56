"""What it costs to refuse or read the inputs that test the limits on a label table.

Usage: python -m benchmarks.limits

Each input is read in a process of its own. Times are CPU seconds, without the imports. Needs Linux.
"""

import resource
import sys
import tempfile
import time
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.reading import apart
from candor_registry import Config, InputError
from candor_registry.data import limits
from candor_registry.data.dataset import load_dataset

MAX_GB = 1


def dictionary(file: Path) -> None:
    reports = pa.DictionaryArray.from_arrays([0] * 100_000, ["x" * 100_000])
    pq.write_table(pa.table({"report": reports}), file, store_schema=False)


def backtracking(file: Path) -> None:
    file.write_text("patient,H\n" + f"{'a' * 80}!,1\n" * 20)


def formatted_cells(file: Path) -> None:
    book = openpyxl.Workbook()
    for row in (["patient", "other"], ["a", 1]):  # with no H, it stops once it has been read
        book.active.append(row)
    for row in range(1, 20_001):
        book.active.cell(row, 16_384).number_format = "0.0"
    book.save(file)


def too_many_rows(file: Path) -> None:
    with file.open("w") as stream:
        stream.write("path,patient,H\n")
        stream.writelines(f"{row}.png,{row},0\n" for row in range(limits.ROWS + 1))


def refusal(file: Path) -> tuple[float, float, str]:
    """Seconds, the process's peak memory in GB, and the error."""
    data = {"labels": file, "patient": {"column": "patient", "pattern": "^(a|aa)+$"}}
    config, start, message = Config.parse({"data": data, "findings": "H"}), time.process_time(), ""
    try:
        load_dataset(config.data, config.findings, needs_images=False)
    except InputError as error:
        message = " ".join(str(error).replace(str(file), "It").split())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    return time.process_time() - start, peak, message


def main() -> int:
    failed = False
    with tempfile.TemporaryDirectory() as folder:
        for write in (dictionary, backtracking, formatted_cells, too_many_rows):
            apart(write, file := Path(folder, write.__name__))
            seconds, peak, message = apart(refusal, file)
            print(f"{write.__name__}: {seconds:.1f} s, {peak:.2f} GB. {message[:80]}")
            failed |= peak > MAX_GB or not message
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
