"""What a usable label table looks like, and what to tell the user when it does not."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd

from candor_registry.data.checks import Check
from candor_registry.data.image_files import READABLE, ImageFile
from candor_registry.data.labels import BLANK, LABELS
from candor_registry.data.settings import FindingSource
from candor_registry.errors import counted, some


def _rows(numbers: Sequence[int]) -> str:
    return f"row {numbers[0]}" if len(numbers) == 1 else f"rows {some(numbers)}"


def filled(cells: "pd.Series[str]", role: str) -> Check:
    return Check(
        f"{role} {cells.name} is filled in",
        cells.where(cells != ""),
        "filled",
        lambda rows: (
            f"Column {cells.name!r} names no {role} in {_rows(rows)}. "
            "Fill it in, or remove the row."
        ),
    )


def image_checks(files: Sequence[ImageFile], index: "pd.Index[int]", folder: Path) -> list[Check]:
    by_row = {row: file for row, file in zip(index, files, strict=True) if file.name}

    def unreadable(rows: list[int]) -> str:
        listed = [f"{by_row[row].name} (row {row}) {by_row[row].state}" for row in rows]
        return (
            f"{counted(len(rows), 'image')} cannot be used: {some(listed)}. "
            f"Paths start from {folder}; change that with --images or data.images."
        )

    paths = pd.Series({row: str(file.path) for row, file in by_row.items()}, index, dtype=object)
    states = pd.Series({row: file.state for row, file in by_row.items()}, index, dtype=object)
    return [
        Check(
            "each image is listed once",
            paths,
            "unique",
            lambda rows: f"The same image is listed more than once, in {_rows(rows)}. Keep one.",
        ),
        Check("each image is readable", states, "in_set", unreadable, [READABLE]),
    ]


def label_checks(name: str, labels: "pd.Series[str]", source: FindingSource) -> Iterator[Check]:
    fix = (
        "If that is a list, set data.separator; if it means unknown, empty the cell."
        if source.values
        else "Use 1/0, true/false, yes/no or -1, or list the positive ones under `values`."
    )

    def unreadable(rows: list[int]) -> str:
        values = some(list(labels.loc[rows].unique()), 4)
        return f"Column {labels.name!r} holds {values} in {_rows(rows)}. {fix}"

    answered = labels.where(labels != BLANK)
    yield Check(f"finding {name} has known values", answered, "in_set", unreadable, LABELS)
    yield Check(
        f"finding {name} has no undecided blank",
        answered,
        "filled",
        lambda rows: (
            f"Column {labels.name!r} is empty in {_rows(rows)}. Say what that means: "
            "set data.blank to `negative` or `ignore` in candor.yaml."
        ),
    )
