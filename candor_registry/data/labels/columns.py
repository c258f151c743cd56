"""Find the columns that hold the paths, patients, sites and findings."""

import logging
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from candor_registry.data.images.decoding import IMAGE_SUFFIXES
from candor_registry.data.labels import headers
from candor_registry.data.labels.discovery import discover_findings
from candor_registry.data.settings import ALL_FINDINGS, NONE, DataSettings, FindingSource, IdSource
from candor_registry.data.tables.table import Table, normalise_text
from candor_registry.errors import DataError, bulleted, did_you_mean, format_list

logger = logging.getLogger(__name__)

LEAKS = "and leaving patients out lets useless encoders pass."
_SAMPLE_ROWS = 1000


@dataclass(frozen=True)
class Columns:
    """The columns that the config names, as the table spells them."""

    path: str | None
    patient: IdSource | None
    site: tuple[IdSource, ...]
    reader: str | None
    findings: dict[str, str]


def path_columns(table: Table) -> list[str]:
    """Return the columns that seem to hold the images' paths."""
    if table.path_column:
        return [table.path_column]
    return [
        str(name)
        for name, cells in table.cells.head(_SAMPLE_ROWS).items()
        if cells.str.lower().str.endswith(IMAGE_SUFFIXES).mean() > 0.5
        and "mask" not in normalise_text(str(name))
    ]


def paths_name_patients(table: Table, column: str) -> bool:
    sample = table.cells[column].head(_SAMPLE_ROWS)
    return sum(bool(re.search(headers.PATIENT_IN_PATH, path)) for path in sample) > len(sample) / 2


class _ColumnFinder:
    """Looks up columns and collects every problem, so that one run reports them all."""

    def __init__(self, table: Table, settings: DataSettings) -> None:
        self.table = table
        self.settings = settings
        self.problems: list[str] = []

    def named(self, name: str, role: str) -> str:
        try:
            return self.table.column(name, role)
        except DataError as error:
            self.problems.append(str(error))
            return name

    def source(self, source: IdSource, role: str) -> IdSource:
        if source.column:
            return source.model_copy(update={"column": self.named(source.column, role)})
        from pydicom.datadict import keyword_dict

        if source.dicom not in keyword_dict:
            hint = did_you_mean(str(source.dicom), keyword_dict)
            self.problems.append(f"{source.dicom!r}, for {role}, is not a DICOM keyword.{hint}")
        return source

    def path(self, *, required: bool) -> str | None:
        candidates = [self.settings.path] if self.settings.path else path_columns(self.table)
        if len(candidates) == 1:
            return self.named(candidates[0], "the images")
        if required:
            found = (
                f"Several columns hold image paths ({format_list(candidates)})"
                if candidates
                else "No column holds image paths"
            )
            self.problems.append(f"{found}. Name the right one with --path or data.path.")
        return None

    def patient(self, path: str | None) -> IdSource | None:
        if self.settings.patient is not None:
            source = self.settings.patient_source
            return self.source(source, "the patient") if source else None
        suspects = [name for name in self.table.columns if headers.reads_as(headers.PATIENT, name)]
        self.problems += [
            f"Column {name!r} looks like a patient id, {LEAKS} "
            f"Name it with --patient or data.patient, or set that to `{NONE}`."
            for name in suspects
        ]
        is_usable = path and len(self.table.matching(path)) == 1
        if not suspects and is_usable and paths_name_patients(self.table, str(path)):
            self.problems.append(
                f"The paths in {path!r} seem to name patients, {LEAKS} Set data.patient to "
                f"{{column: {path}, pattern: '{headers.PATIENT_IN_PATH}'}}, or to `{NONE}`."
            )
        return None

    def _possible_findings(self) -> dict[str, FindingSource]:
        with suppress(DataError):
            return discover_findings(self.table, self.settings)
        return {}

    def findings(self, findings: Mapping[str, FindingSource]) -> dict[str, str]:
        if not findings:
            possible = list(self._possible_findings())
            self.problems.append(
                "No finding is named. Add --finding NAME or a `findings` list. "
                + (
                    f"These could be findings: {format_list(possible, 50)}. "
                    f"--finding {ALL_FINDINGS} takes every one."
                    if possible
                    else "No column holds just 1 and 0, so give each a `column` and `values`."
                )
            )
        lost = {normalise_text(name) for name, each in findings.items() if each.column is None}
        lost -= {normalise_text(column) for column in self.table.columns}
        possible_values = self._possible_findings().items() if lost else ()
        columns = {
            name: self.named(source.column or name, f"finding {name}")
            for name, source in findings.items()
        }
        self.problems += [
            f"{name} is a value in column {source.column!r}. Give that finding "
            f"`column` and `values`, or let `candor-registry init` write them."
            for name, source in possible_values
            if normalise_text(name) in lost
        ]
        return columns


def find_columns(
    table: Table, settings: DataSettings, findings: Mapping[str, FindingSource], *, needs_path: bool
) -> Columns:
    """Match the config to the table's columns. A `DataError` lists every mismatch."""
    finder = _ColumnFinder(table, settings)
    path, reader = finder.path(required=needs_path), settings.reader_column
    columns = Columns(
        path=path,
        patient=finder.patient(path),
        site=tuple(finder.source(source, "the site") for source in settings.site),
        reader=finder.named(reader, "the reader") if reader else None,
        findings=finder.findings(findings),
    )
    for name in settings.where:
        finder.named(name, "data.where")
    if finder.problems:
        raise DataError(bulleted(f"{table.file} cannot be used:", finder.problems))
    return columns


def warn_of_unused_sites(table: Table, columns: Columns) -> None:
    used = {*(source.column for source in columns.site), *columns.findings.values()}
    for name, cells in table.cells.items():
        if name not in used and headers.reads_as(headers.SITE, name) and cells.nunique() > 1:
            logger.warning(
                "Column %r looks like a site or view but is not used, so an encoder can pass by "
                "telling its values apart. Add it with --site or data.site.",
                name,
            )
