"""Name each case by a cell of the label table, for the files that users join to their own."""

import numpy as np

from candor_registry.data.dataset import Dataset
from candor_registry.data.labels.columns import path_columns


def key_column(dataset: Dataset, otherwise: str | None = None) -> str | None:
    """Return the column of one label file that names its cases, or else their images."""
    table, settings = dataset.table, dataset.settings
    paths = [settings.path] if settings.path else path_columns(table)
    name = settings.case or (paths[0] if len(paths) == 1 else otherwise)
    return next(iter(table.matching(name)), None) if name else None


def case_keys(dataset: Dataset, column: str | None) -> list[str]:
    """Return the cell in each case's first row, or "" without a column. Never log these."""
    if column is None:
        return [""] * len(dataset)
    firsts = np.unique(dataset.case_of_row, return_index=True)[1]
    return list(dataset.table.cells[column].iloc[firsts])
