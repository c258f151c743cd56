"""Word why a finding's cells cannot be read, with the setting that settles each kind."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from candor_registry._utils.yaml_file import as_yaml
from candor_registry.data.labels.label_column import LabelColumn
from candor_registry.data.labels.parsing import FindingLabels, Meaning
from candor_registry.data.labels.values import is_missing_mark, is_quoted_list, token, values_in
from candor_registry.data.tables.table import Table
from candor_registry.errors import excerpt, format_list, quote

SEPARATORS = (";", ",", "|", "\n", "/", "+", "&", " ", "\t", ":", "_", "-")
_SHOWN = 4
_CODE_LENGTH = 2
_WITHOUT_CELLS = {
    Meaning.MARK: (
        "a mark for a missing value",
        "If it means not labelled, list it under `data.unknown`.",
    ),
    Meaning.PARTIAL: (
        "one of the finding's values as only a part of the cell",
        "If such a cell is a list, set `data.separator`. If it is one value, list it under the "
        "finding's `values` or `negative`.",
    ),
    Meaning.UNREADABLE: (
        "a value that is not a known label",
        "Correct those cells (1 means present, 0 absent and -1 unknown), or say what they mean "
        "under the finding's `values` or under `data.unknown`.",
    ),
}


def unreadable_cells(table: Table, name: str, labels: FindingLabels) -> Iterator[str]:
    """Yield a problem for each kind of filled cell whose meaning is not settled."""
    for meaning, advise in (
        (Meaning.MARK, _for_marks),
        (Meaning.PARTIAL, _for_partial_matches),
        (Meaning.UNREADABLE, _for_other_cells),
    ):
        if cells := list(labels.cells_that_are(meaning)):
            column = labels.column.name
            rows = table.locate(np.flatnonzero(labels.by_row == meaning), column)
            shown = format_list([quote(cell) for cell in cells], _SHOWN)
            yield f"Column {quote(column)} holds {shown} in {rows}. {advise(name, labels, cells)}"


def unreadable_rows(table: Table, labels: FindingLabels) -> Iterator[str]:
    """Yield the problems of `unreadable_cells` by their rows alone, without quoting a cell."""
    column = labels.column.name
    for meaning, (what, remedy) in _WITHOUT_CELLS.items():
        if len(places := np.flatnonzero(labels.by_row == meaning)):
            yield f"Column {quote(column)} holds {what} in {table.locate(places, column)}. {remedy}"


def blank_cells(table: Table, labels: FindingLabels) -> str:
    column = labels.column.name
    rows = table.locate(np.flatnonzero(labels.by_row == Meaning.BLANK), column)
    return (
        f"Column {quote(column)} is empty in {rows}. Say what that means: "
        "set data.blank to `negative` or `ignore` in candor.yaml."
    )


def absent_values(table: Table, read: Mapping[str, FindingLabels]) -> Iterator[str]:
    """Yield a problem for each finding none of whose `values`, or `negative` ones, occur."""
    among = " in the rows that are scored" if table.left_out else ""
    for name, labels in read.items():
        column, source = labels.column, labels.source
        for key, values in (("values", source.values), ("negative", source.negative)):
            if values and len(column.absent(values)) == len(values):
                length = column.one_hot_length
                places = f" They are places in its lists, from 0 to {length - 1}." if length else ""
                yield (
                    f"Column {quote(column.name)} never holds "
                    f"{format_list(list(map(excerpt, values)))}{among}. "
                    f"Check the `{key}` of {excerpt(name)}.{places}"
                )


def missing_marks(labels: FindingLabels) -> list[str]:
    """Return the marks such as NA that ``data.unknown`` must list for this finding."""
    separator = labels.column.settings.separator
    marks = {
        token(value): value
        for cell in labels.cells_that_are(Meaning.MARK)
        for value in ([cell] if is_missing_mark(cell) else values_in(cell, separator))
        if is_missing_mark(value)
    }
    return list(marks.values())


def coding_advice(column: LabelColumn) -> str | None:
    """Return the settings for a column of x and blank, or of two codes such as 1 and 2."""
    codes = sorted({token(cell) for cell in column.cells if not column.is_unlabelled(cell)} - {""})
    if any(len(code) > _CODE_LENGTH for code in codes) or {"0", "1"} & set(codes) == {"0"}:
        return None
    if len(codes) == 1 and "" in column.cells:
        return f"`values: {as_yaml(codes)}`, with `blank: negative` under data"
    if len(codes) == 2 and "0" not in codes:
        one, other = (f"`values: {as_yaml([code])}`" for code in codes)
        return f"{one} or {other}, whichever means present"
    return None


def _as_unknown(labels: FindingLabels, cells: Sequence[str]) -> str:
    listed = [*labels.column.settings.unknown, *map(excerpt, cells[: 2 * _SHOWN])]
    return f"set `unknown: {as_yaml(listed)}` under data"


def _for_marks(name: str, labels: FindingLabels, cells: Sequence[str]) -> str:
    advice = f"If that means not labelled, {_as_unknown(labels, missing_marks(labels))}."
    otherwise = " If it means absent, list it with the other such values under `negative`."
    return advice + (otherwise if labels.source.values else "")


def _for_partial_matches(name: str, labels: FindingLabels, cells: Sequence[str]) -> str:
    wanted, settings = set(map(token, labels.source.values or ())), labels.column.settings

    def explained(mark: str) -> int:
        return sum(not wanted.isdisjoint(map(token, cell.split(mark))) for cell in cells)

    found = f"A value of {excerpt(name)} is only a part of such a cell, so it would be negative."
    by_name = f"list it under `values` or `negative` of {excerpt(name)}"
    if "separator" in settings.model_fields_set or any(map(is_quoted_list, cells)):
        return f"{found} Part all values by one mark that no value holds, or {by_name}."
    best = max(SEPARATORS, key=explained)
    if any("{" in cell or "(" in cell for cell in cells) and not explained(best):
        as_list = "write it as `a|b`"  # no separator would take its brackets off
    else:
        mark = repr(best).replace("'", '"') if explained(best) else "the mark between them"
        as_list = f"set data.separator to {mark}"
    return (
        f"{found} If the cell is a list of values, {as_list}. If it is one "
        f'value, {by_name}, or set data.separator to "|" to have such cells count as negative.'
    )


def _for_other_cells(name: str, labels: FindingLabels, cells: Sequence[str]) -> str:
    if labels.source.values:
        length = labels.column.one_hot_length
        return f"The other cells list a 1 or 0 for each of {length} classes. Correct these."
    if advice := coding_advice(labels.column):
        return f"Give {excerpt(name)} {advice}."
    return (
        "Use 1/0, true/false, yes/no or -1, or list the positive ones under `values`. "
        f"If it means not labelled, {_as_unknown(labels, cells)}."
    )
