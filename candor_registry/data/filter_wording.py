"""Say what ``data.where`` keeps, in words that can be logged: a filter may list patients' ids."""

import numpy as np

from candor_registry.data.dataset import Dataset
from candor_registry.data.labels import headers
from candor_registry.data.labels.values import token
from candor_registry.data.settings import Condition
from candor_registry.data.tables.cells import per_value
from candor_registry.errors import excerpt, pluralise

_PATIENTS_TO_NAME_A_VALUE = 5


def filter_phrases(dataset: Dataset) -> list[str]:
    """Return a phrase for each entry of ``where``, such as "age is at least 18"."""
    phrases = []
    for name, wanted in dataset.settings.where.items():
        column = dataset.table.column(name, "data.where")
        if isinstance(wanted, Condition):
            parts = _condition(wanted, is_id=_holds_ids(dataset, column))
        elif _are_common(dataset, column, wanted):
            parts = [" or ".join(map(excerpt, wanted))]
        else:
            parts = [f"one of {pluralise(len(wanted), 'listed value')}"]
        phrases.append(f"{excerpt(column)} is {' and '.join(parts)}")
    return phrases


def _condition(wanted: Condition, *, is_id: bool) -> list[str]:
    edges = {"at least": wanted.min, "at most": wanted.max}
    parts = [f"{word} {edge:.15g}" for word, edge in edges.items() if edge is not None]
    if is_id and parts:
        parts = ["in a range"]
    if wanted.excluded:  # their rows are gone, so nothing shows that they are no ids
        parts.append(f"none of {pluralise(len(wanted.excluded), 'listed value')}")
    return parts


def _holds_ids(dataset: Dataset, column: str) -> bool:
    """Return whether a column names patients or cases, or has a value of its own for most."""
    uses = [each.roles for each in dataset.accounting.columns if each.name == excerpt(column)]
    is_named = any({"patient", "case", "path"} & set(roles) for roles in uses)
    is_distinct = dataset.table.cells[column].nunique() > (int(dataset.patients.max()) + 1) / 2
    return is_named or is_distinct or headers.reads_as(headers.PATIENT, column)


def _are_common(dataset: Dataset, column: str, values: tuple[str, ...]) -> bool:
    """Return whether each value is shared by several patients, and so names none of them."""
    cells = per_value(dataset.table.cells[column], token)
    patients = dataset.patients[dataset.case_of_row]
    return not _holds_ids(dataset, column) and all(
        len(np.unique(patients[cells == token(value)])) >= _PATIENTS_TO_NAME_A_VALUE
        for value in values
    )
