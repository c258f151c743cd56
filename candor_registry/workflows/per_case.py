"""`evaluate --per-case`: each case's label and discordance as CSV. It is never logged."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from math import isnan
from pathlib import Path

from candor_registry.config import Config
from candor_registry.data.case_keys import case_keys, key_column
from candor_registry.data.dataset import Dataset
from candor_registry.encoders.settings import Candidate
from candor_registry.scoring import Scored
from candor_registry.workflows.output_files import check_output

COLUMNS = ("candidate", "data_set", "row", "case", "finding", "label", "discordance")
_ENCODING = "utf-8-sig"  # without its mark, Excel misreads all but ASCII
_FORMULA_STARTS = tuple("=+-@\t\r\n")


class PerCaseFile:
    """A CSV with a line for each candidate, case and finding. Making one empties the file."""

    def __init__(self, file: Path, config: Config) -> None:
        check_output("--per-case", file, ".csv", config, _has_our_header)
        self._file = file
        self._write("w", [COLUMNS])

    def add(self, candidate: Candidate, scored: Scored, dataset: Dataset) -> None:
        self._write("a", _lines(candidate, scored, dataset))

    def _write(self, mode: str, lines: Iterable[Sequence[object]]) -> None:
        try:
            with self._file.open(mode, encoding=_ENCODING, errors="replace", newline="") as opened:
                csv.writer(opened, quoting=csv.QUOTE_NONNUMERIC).writerows(lines)
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(self._file)) from error


def _has_our_header(file: Path) -> bool:
    """Return whether it has just our columns, and so none with a reviewer's remarks."""
    with file.open(encoding=_ENCODING, errors="replace") as opened:
        return opened.readline(1000).replace('"', "").strip() == ",".join(COLUMNS)


def _as_text(cell: str) -> str:
    """Return the cell in a form that no spreadsheet runs as a formula."""
    return f"'{cell}" if cell.startswith(_FORMULA_STARTS) else cell


def _lines(candidate: Candidate, scored: Scored, dataset: Dataset) -> Iterator[Sequence[object]]:
    cases = [
        (_as_text(candidate.label), _as_text(name), row, _as_text(key))
        for name, part in (dataset.test_sets or {"": dataset}).items()
        for row, key in zip(
            part.rows.tolist(), case_keys(part, key_column(part, candidate.key)), strict=True
        )
    ]
    for name, labels in dataset.labels.items():
        finding, values = _as_text(name), scored.discordance[name].tolist()
        for case, label, value in zip(cases, labels.tolist(), values, strict=True):
            yield *case, finding, "" if isnan(label) else int(label), "" if isnan(value) else value
