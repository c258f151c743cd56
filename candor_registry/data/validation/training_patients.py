"""Count the evaluation's patients that an encoder was trained on. No id leaves this module."""

import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from candor_registry.data.dataset import Dataset
from candor_registry.data.tables.table import normalise_text, read_table
from candor_registry.errors import DataError, InputError, format_list

_SET_COLUMN = "data_set"
_WHOLE_NUMBER = re.compile(r"'?0*(\d+)([.,]0+)?")
_ROUNDED_BY_A_SPREADSHEET = re.compile(r"\d[.,]\d+e\+\d+|\de\+\d+")


def count_training_overlap(file: Path, dataset: Dataset) -> int:
    """Count the data's patients that the file lists.

    A list that cannot match would read as a clean one, so any doubt is an error.
    """
    if not dataset.test_sets:
        return _overlap(file, _read_ids(file, _patient_column(dataset)), dataset)
    by_set, overlap = _ids_by_set(file, dataset), 0
    for name, part in dataset.test_sets.items():
        try:
            if by_set is None:
                overlap += _overlap(file, _read_ids(file, _patient_column(part)), part)
            elif listed := by_set.get(normalise_text(name)):
                _patient_column(part)
                overlap += _overlap(file, listed, part)
        except InputError as error:
            other_way = (
                f" If the list is not about this set, make it a table whose column `{_SET_COLUMN}` "
                "names each id's test set."
            )
            raise InputError(f"Test set {name}: {error}{other_way * (by_set is None)}") from None
    return overlap


def _ids_by_set(file: Path, dataset: Dataset) -> dict[str, list[str]] | None:
    """Read a list that names each id's test set, or return None if it is a plain one."""
    try:
        table = read_table(file, needs_header=False)
    except DataError:
        return None  # reading it as a plain list says what is wrong
    if not (columns := table.matching(_SET_COLUMN)):
        return None
    if len(table.columns) != 2 or not len(table):
        raise InputError(f"{file} must have rows in two columns: `{_SET_COLUMN}` and the ids.")
    by_set: dict[str, list[str]] = {normalise_text(name): [] for name in dataset.test_sets}
    ids = table.cells.drop(columns=columns[0]).iloc[:, 0]
    for row, name, patient in zip(table.rows, table.cells[columns[0]], ids, strict=True):
        if normalise_text(name) not in by_set:  # such as after a set was renamed
            raise InputError(
                f"The `{_SET_COLUMN}` in row {row} of {file} names no test set. Use one of "
                f"{format_list(list(dataset.test_sets), 20)}, or remove the row."
            )
        if not patient:
            raise InputError(f"Row {row} of {file} has no id. Add it, or remove the row.")
        by_set[normalise_text(name)].append(patient)
    return by_set


def _patient_column(dataset: Dataset) -> str:
    if dataset.patient_ids is None:
        raise InputError(
            "training_patients is given, but the data has no patient column to compare it with. "
            "Name one with --patient or data.patient."
        )
    patient = dataset.settings.patient
    assert patient is not None
    return patient.column or str(patient.dicom)


def _overlap(file: Path, listed: list[str], dataset: Dataset) -> int:
    assert dataset.patient_ids is not None
    trained, evaluated = set(map(_comparable, listed)), set(map(_comparable, dataset.patient_ids))
    if any(_ROUNDED_BY_A_SPREADSHEET.fullmatch(each) for each in trained - evaluated):
        raise InputError(
            f"{file} holds ids that a spreadsheet has rounded, in the form 1.2E+11. "
            "Export the list again, with the ids as text."
        )
    if _forms(trained).isdisjoint(_forms(evaluated)):
        raise InputError(
            f"The ids in {file} are written in another form than the data's, so no overlap could "
            "be found. Write them as the patient column does. If they are another institution's "
            "patients, set `training_patients: none`."
        )
    return len({each for each in dataset.patient_ids if _comparable(each) in trained})


def _comparable(patient: str) -> str:
    """Return an id in a form in which 007, 7 and 7.0 are equal. A false match only blocks."""
    text = normalise_text(patient)
    number = _WHOLE_NUMBER.fullmatch(text)
    return number[1] if number else text


def _forms(ids: Collection[str]) -> set[frozenset[str]]:
    """Return the kinds of character in each id: letters, digits, and which punctuation."""
    return {
        frozenset("9" if each.isdigit() else "a" if each.isalpha() else each for each in patient)
        for patient in ids
    }


def _read_ids(file: Path, column: str) -> list[str]:
    if not file.is_file():
        raise InputError(f"training_patients names {file}, which is not a file. Check the path.")
    try:
        table = read_table(file, needs_header=False)
    except DataError as error:
        ids = _single_id(file)
        if ids is None:
            raise InputError(
                f"{file} cannot be read as training_patients. Give one id a line, or a table "
                f"with a column {column!r} and the same number of cells in every row."
            ) from error
    else:
        names = table.matching(column) or table.columns
        if len(names) > 1:
            raise InputError(
                f"{file} has several columns, so exactly one must be named {column!r}. "
                "Rename it, or give one id a line."
            )
        # A bare list has no header, so its first line may be an id.
        ids = [names[0], *table.cells[names[0]]]
    ids = [each for each in ids if each and normalise_text(each) != normalise_text(column)]
    if not ids:
        raise InputError(f"{file} lists no training patient. Give one id a line.")
    return ids


def _single_id(file: Path) -> list[str] | None:
    """Read a file of one id, which is too short to be a table, or return None."""
    with suppress(OSError, UnicodeDecodeError):
        text = file.read_text(encoding="utf-8-sig").strip()
        if re.fullmatch(r"[\w./-]*", text):
            return [text]
    return None
