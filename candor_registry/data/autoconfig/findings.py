"""Infer a table's findings and how their cells are read, and report what is left out."""

from candor_registry.data.accounting import account_for
from candor_registry.data.autoconfig.draft import Draft
from candor_registry.data.labels import headers
from candor_registry.data.labels.columns import Columns
from candor_registry.data.labels.discovery import discover_findings
from candor_registry.data.labels.parsing import FindingLabels, Meaning, read_findings
from candor_registry.data.labels.problems import SEPARATORS, missing_marks, unreadable_cells
from candor_registry.data.labels.values import UNCERTAIN, token
from candor_registry.data.omissions import omission_notices
from candor_registry.data.settings import FindingSource
from candor_registry.errors import format_list, quote

_MAX_PROBLEMS = 10


def find_separator(draft: Draft) -> None:
    """Propose a separator if cells that mention a class are made of known ones, or numbers."""
    for name in draft.columns_for(headers.CLASS):
        cells = {token(cell) for cell in draft.table.cells[name].unique()}
        if any("|" in cell for cell in cells):
            return
        for mark in SEPARATORS:
            lists = [cell.split(mark) for cell in cells if mark in cell]
            parts = {part.strip() for each in lists for part in each}
            are_known = parts <= cells and mark in ";,"
            are_fractions = mark == "," and all(len(each) == 2 for each in lists)  # 0,5
            is_numbers = mark in ";, " and not are_fractions and all(map(str.isdecimal, parts))
            if parts and (are_known or is_numbers):
                draft.data["separator"] = mark
                draft.warn(f"Cells of {quote(name)} are read as lists, parted by {mark!r}.")
                return


def find_findings(draft: Draft) -> None:
    """Propose the findings, with what their marks, empty cells and -1 mean."""
    draft.config.findings = findings = discover_findings(draft.table, draft.settings)
    if not findings:
        draft.warn("No finding was found. Add them under `findings`, with `column` and `values`.")
    read = _read(draft, findings).values()
    if draft.table.path_column and any(each.count(Meaning.PARTIAL) for each in read):
        draft.data["separator"] = "|"  # a folder is one class, whatever words it shares
    if marks := {token(mark): mark for each in read for mark in missing_marks(each)}:
        draft.data["unknown"] = list(marks.values())
        shown = format_list(list(map(quote, marks.values())))
        draft.warn(f"Labels of {shown} are read as unknown. If that is wrong, edit data.unknown.")
    columns = {each.column for each in read}
    if any(token(cell) == UNCERTAIN for column in columns for cell in column.cells):
        draft.data["uncertain"] = "ignore"
    if any(each.count(Meaning.BLANK) for each in read):
        draft.data["blank"] = "ignore"
        draft.warn(
            "Some labels are empty, and are read as unknown. "
            "If empty means absent, set data.blank to `negative`."
        )


def report_the_rest(draft: Draft) -> None:
    """Add what `validate` would say about the cells, and about what is left out."""
    settings, table, read = draft.settings, draft.table, _read(draft, draft.config.findings)
    problems = [text for name, each in read.items() for text in unreadable_cells(table, name, each)]
    draft.config.doubts += problems[:_MAX_PROBLEMS]
    findings = {name: each.column.name for name, each in read.items()}
    patient = settings.patient_source
    if patient and patient.column:  # a layout spells it in its own way
        patient = patient.model_copy(update={"column": table.column(patient.column, "patients")})
    columns = Columns(settings.path, patient, settings.site, settings.reader_column, findings)
    # The rows are not merged here, so no count of cases is reported.
    accounting = account_for(table, columns, settings, read, {}, cases=len(table), from_all=True)
    draft.config.doubts += omission_notices(accounting)


def _read(draft: Draft, findings: dict[str, FindingSource]) -> dict[str, FindingLabels]:
    columns = {name: draft.table.column(f.column or name, name) for name, f in findings.items()}
    return read_findings(draft.table.cells, columns, findings, draft.settings)
