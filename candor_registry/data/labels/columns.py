"""Find the columns that hold the paths, cases, patients, sites and findings."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

from candor_registry._utils.yaml_file import as_yaml
from candor_registry.data.images.decoding import IMAGE_SUFFIXES
from candor_registry.data.images.signatures import VOLUME_SUFFIXES
from candor_registry.data.labels import headers
from candor_registry.data.labels.discovery import discover_findings
from candor_registry.data.labels.patients import paths_name_patients, repeated_ids
from candor_registry.data.labels.values import token
from candor_registry.data.settings import ALL_FINDINGS, NONE, DataSettings, FindingSource, IdSource
from candor_registry.data.tables.cells import BINARY
from candor_registry.data.tables.table import Table, normalise_text
from candor_registry.errors import DataError, bulleted, did_you_mean, excerpt, format_list, quote

LEAKS = "and leaving patients out lets useless encoders pass."
_DRAWN = re.compile(r"mask|seg|annotation|label", re.IGNORECASE)
_SAMPLE_ROWS = 1000


@dataclass(frozen=True)
class Columns:
    """The columns that the config names, as the table spells them."""

    path: str | None
    patient: IdSource | None
    site: tuple[IdSource, ...]
    reader: str | None
    findings: dict[str, str]
    subgroups: dict[str, IdSource] = field(default_factory=dict)
    case: str | None = None


def path_columns(table: Table, suffixes: tuple[str, ...] = IMAGE_SUFFIXES) -> list[str]:
    """Return the columns that seem to hold the images' paths."""
    if table.path_column:
        return [table.path_column]
    if embedded := [name for name in table.embedded if not _DRAWN.search(name)]:
        return embedded
    return [
        str(name)
        for name, cells in table.cells.head(_SAMPLE_ROWS).items()
        if cells.str.lower().str.endswith(suffixes).mean() > 0.5
        and "mask" not in normalise_text(str(name))
    ]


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
            self.problems.append(
                f"{quote(source.dicom)}, for {role}, is not a DICOM keyword.{hint}"
            )
        return source

    def path(self, *, required: bool) -> str | None:
        # With `images`, files are meant, even if the table holds images too.
        table = replace(self.table, embedded=()) if self.settings.images else self.table
        candidates = [self.settings.path] if self.settings.path else path_columns(table)
        if required and not candidates:  # otherwise it may name the clip that a frame came from
            candidates = path_columns(self.table, VOLUME_SUFFIXES)
        path = self.named(candidates[0], "the images") if len(candidates) == 1 else None
        embedded = [
            name
            for name, cells in self.table.cells.head(_SAMPLE_ROWS).items()
            if required and path in (None, name) and any(BINARY in cell for cell in cells)
        ]
        if embedded:
            self.problems.append(
                f"Column {quote(embedded[0])} holds binary content that is no image in a Parquet "
                "file. Save the images as files, and name the column of their paths with --path."
            )
        elif required and path is None:
            found = (
                f"Several columns hold image paths ({format_list(list(map(excerpt, candidates)))})"
                if candidates
                else "No column holds image paths"
            )
            self.problems.append(f"{found}. Name the right one with --path or data.path.")
        return path

    def patient(
        self, path: str | None, case: str | None, taken: Collection[str | None]
    ) -> IdSource | None:
        if self.settings.patient is not None:
            source = self.settings.patient_source
            return self.source(source, "the patient") if source else None
        self.problems += self._unnamed_patients(path, case, taken)
        return None

    def _unnamed_patients(
        self, path: str | None, case: str | None, taken: Collection[str | None]
    ) -> list[str]:
        def by_column(name: str | None, looks: str) -> str:
            return (
                f"Column {quote(name)} {looks}, {LEAKS} "
                f"Name it with --patient or data.patient, or set that to `{NONE}`."
            )

        def by_pattern(column: str | None, pattern: str) -> str:
            return (
                f"The names in {quote(column)} seem to name patients, {LEAKS} Set data.patient to "
                f"{{column: {as_yaml(excerpt(column))}, pattern: '{pattern}'}}, or to `{NONE}`."
            )

        table = self.table
        others = [name for name in table.columns if name != case]
        if suspects := [name for name in others if headers.reads_as(headers.PATIENT, name)]:
            return [by_column(name, "looks like a patient id") for name in suspects]
        if path and len(table.matching(path)) == 1 and paths_name_patients(table, path):
            return [by_pattern(path, headers.PATIENT_IN_PATH)]
        shared = f"holds an id that several {'case' if case else 'image'}s share, as a patient's do"
        return [
            by_pattern(each.column, each.pattern)
            if each.pattern
            else by_column(each.column, shared)
            for each in repeated_ids(table, path, taken, case)
        ]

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
                    f"These could be findings: {format_list(list(map(excerpt, possible)), 50)}. "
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
            f"{name} is a value in column {quote(source.column)}. Give that finding "
            f"`column` and `values`, or let `candor-registry init` write them."
            for name, source in possible_values
            if normalise_text(name) in lost
        ]
        for name, source in findings.items():
            self.problems += _faulty_definition(name, source)
        return columns


def _faulty_definition(name: str, source: FindingSource) -> Iterator[str]:
    positive = set(map(token, source.values or ()))
    if source.negative and not positive:
        yield f"Finding {name} has `negative`, so list its positive values under `values`."
    if both := [excerpt(value) for value in source.negative or () if token(value) in positive]:
        yield f"Finding {name} has {format_list(both)} in both `values` and `negative`. Keep one."


def find_columns(
    table: Table,
    settings: DataSettings,
    findings: Mapping[str, FindingSource],
    *,
    needs_path: bool,
    needs_findings: bool = True,
) -> Columns:
    """Match the config to the table's columns. A `DataError` lists every mismatch."""
    finder = _ColumnFinder(table, settings)
    path, reader = finder.path(required=needs_path), settings.reader_column
    sites = tuple(finder.source(source, "the site") for source in settings.site)
    reader = finder.named(reader, "the reader") if reader else None
    labels = finder.findings(findings) if findings or needs_findings else {}
    subgroups = {
        name: finder.source(source, f"subgroup {name}")
        for name, source in settings.subgroups.items()
    }
    taken = {reader, *labels.values(), *(each.column for each in (*sites, *subgroups.values()))}
    case = finder.named(settings.case, "the case") if settings.case else None
    patient = finder.patient(path, case, taken)
    columns = Columns(path, patient, sites, reader, labels, subgroups, case)
    for name in settings.where:
        finder.named(name, "data.where")
    if finder.problems:
        raise DataError(bulleted(f"{table.file} cannot be used:", finder.problems))
    return columns
