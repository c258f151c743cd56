"""Account for every row, column and file of the input: it is used, or left out for a reason.

`init`, `validate` and `evaluate` all report from one `Accounting`.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from candor_registry.data.labels import headers
from candor_registry.data.labels.columns import Columns
from candor_registry.data.labels.discovery import could_be_finding, has_other_role
from candor_registry.data.labels.label_column import LabelColumn
from candor_registry.data.labels.parsing import LABELS, FindingLabels
from candor_registry.data.labels.patients import repeated_ids
from candor_registry.data.labels.problems import coding_advice
from candor_registry.data.labels.values import token
from candor_registry.data.settings import DataSettings
from candor_registry.data.tables.cells import per_value
from candor_registry.data.tables.table import Table, normalise_text
from candor_registry.data.tables.unread import Unread
from candor_registry.errors import excerpt
from candor_registry.metric.inputs import Floats, Integers

Role = Literal["finding", "path", "case", "patient", "site", "subgroup", "reader", "where", "join"]
WhyUnused = Literal[
    "not_named", "other_header", "not_labels", "could_be_finding", "could_be_site", "repeated_id"
]

_LISTED_CELLS = 20


@dataclass(frozen=True)
class ColumnUse:
    """What a column is used as, or else why it is not used."""

    name: str
    roles: tuple[Role, ...]
    unused: WhyUnused | None = None
    advice: str | None = None  # the settings that would make a finding of it, if they are plain


@dataclass(frozen=True)
class CellCounts:
    """The rows that have one label for a finding, and the commonest cells among them."""

    rows: int
    cells: list[tuple[str, int]]  # each cut short. A cell can hold anything: never log these.


@dataclass(frozen=True)
class FindingCounts:
    """How a finding's cells were read."""

    column: str
    labels: dict[str, CellCounts]  # positive, negative and unknown, before rows are merged
    unknown_cases: int  # after they are merged
    partial_rows: int  # have a positive value as a word, and are not positive
    absent: list[str]  # the finding's values that no cell holds
    similar: list[str]  # negative values that are spelt nearly like a positive one
    is_one_hot: bool


@dataclass(frozen=True)
class Accounting:
    """What became of the input. Rows in the file + added - left out - merged = cases."""

    rows_in_file: int
    rows_added: int  # by joins
    rows_left_out: Mapping[str, Integers]  # their numbers, by the setting that says so
    rows_merged: int
    cases: int
    columns: list[ColumnUse]
    findings: dict[str, FindingCounts]
    unread: Unread
    unit: str = "image"  # what messages call a case
    cases_cut: int = 0  # that are scored, though `where` or `skip` took some of their rows

    def unused(self, reason: WhyUnused) -> list[ColumnUse]:
        return [column for column in self.columns if column.unused == reason]


def account_for(
    table: Table,
    columns: Columns,
    settings: DataSettings,
    read: Mapping[str, FindingLabels],
    labels: Mapping[str, Floats],
    *,
    cases: int,
    from_all: bool,
) -> Accounting:
    """Build the accounting of a table whose rows have been selected and read.

    ``read`` holds each finding's rows, and ``labels`` its labels for the ``cases`` that they merge
    into. ``from_all`` says that the findings were discovered, so that the user has not chosen them.
    """
    sources = [each.source for each in read.values()]
    named = {token(v) for each in sources for v in (*(each.values or ()), *(each.negative or ()))}
    return Accounting(
        rows_in_file=len(table.file_rows),
        rows_added=table.added_rows,
        rows_left_out=table.left_out,
        rows_merged=len(table) - cases,
        cases=cases,
        columns=list(_column_uses(table, columns, settings, cases, from_all)),
        findings={
            name: _finding_counts(each, labels.get(name), named) for name, each in read.items()
        },
        unread=table.unread,
        unit="case" if columns.case else "image",
    )


def _finding_counts(read: FindingLabels, labels: Floats | None, named: set[str]) -> FindingCounts:
    counts = {
        meaning.name.lower(): CellCounts(
            read.count(meaning),
            [(excerpt(cell), n) for cell, n in read.cells_that_are(meaning, _LISTED_CELLS).items()],
        )
        for meaning in LABELS
    }
    column, values = read.column, read.source.values or ()
    return FindingCounts(
        column=excerpt(column.name),
        labels=counts,
        unknown_cases=0 if labels is None else int(np.isnan(labels).sum()),
        partial_rows=read.partial_rows,
        absent=list(map(excerpt, column.absent([*values, *(read.source.negative or ())]))),
        similar=list(map(excerpt, column.similar(values, named))) if values else [],
        is_one_hot=bool(values and column.one_hot_length),
    )


def _column_uses(
    table: Table, columns: Columns, settings: DataSettings, cases: int, from_all: bool
) -> Iterator[ColumnUse]:
    patient = columns.patient.column if columns.patient else None
    roles: dict[Role, set[str | None]] = {
        "finding": set(columns.findings.values()),
        "path": {columns.path},
        "case": {columns.case},
        "patient": {patient},
        "site": {source.column for source in columns.site},
        "subgroup": {source.column for source in columns.subgroups.values()},
        "reader": {columns.reader},
        "where": {column for name in settings.where for column in table.matching(name)},
        "join": {column for join in settings.join for column in table.matching(join.on)},
    }
    # A patient column that ties no two images together may be the wrong one.
    shared_ids = set()
    is_whole = columns.patient and not columns.patient.pattern
    if patient and is_whole and table.cells[patient].nunique() == cases:
        taken = roles["finding"] | roles["site"] | roles["reader"] | roles["path"]
        shared_ids = {
            each.column for each in repeated_ids(table, columns.path, taken, columns.case)
        }
    sites = [table.cells[each.column] for each in columns.site if each.column and not each.pattern]
    case = table.cells[columns.case] if columns.case else None

    for header, cells in table.cells.items():
        name = str(header)
        why: WhyUnused | None = None
        used = tuple(role for role, names in roles.items() if name in names)
        if set(used) <= {"where", "join", "subgroup"}:
            if headers.reads_as(headers.LIKE_A_SITE, name) and _varies_within(cells, sites, case):
                why = "could_be_site"
            elif name in shared_ids:
                why = "repeated_id"
        if not used and why is None:
            if not from_all:
                why = "not_named"
            elif could_be_finding(cells, settings):
                why = "could_be_finding"
            else:
                why = "other_header" if has_other_role(name) else "not_labels"
        advice = coding_advice(LabelColumn(cells, settings)) if why == "could_be_finding" else None
        yield ColumnUse(excerpt(name), used, why, advice)


def _varies_within(
    cells: "pd.Series[str]", sites: list["pd.Series[str]"], case: "pd.Series[str] | None"
) -> bool:
    """Tell whether a column would part the cases further than the sites in use do.

    It does not if each ``case`` has the same values, such as all four views of a mammogram.
    """
    keys = [site.to_numpy() for site in sites] or [np.zeros(len(cells), dtype=object)]
    if case is not None:
        rows = pd.DataFrame({"case": per_value(case, normalise_text), "value": cells.to_numpy()})
        values = rows.drop_duplicates().sort_values("value").groupby("case")["value"].agg("|".join)
        cells = rows["case"].map(values)
    return bool(cells.groupby(keys).nunique().max() > 1)
