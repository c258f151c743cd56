"""Select the rows to score: read the label file, join other tables to it, and filter it."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from candor_registry.data import limits
from candor_registry.data.labels.parsing import token
from candor_registry.data.settings import DataSettings, Join
from candor_registry.data.tables.cells import per_value
from candor_registry.data.tables.table import Table, normalise_text, read_table
from candor_registry.errors import DataError, bulleted, did_you_mean, format_list

logger = logging.getLogger(__name__)


def open_table(settings: DataSettings) -> Table:
    """Read the label file, and join the tables of ``data.join`` to it."""
    if settings.labels is None:
        raise DataError("No label file is named. Add --labels FILE, or data.labels in candor.yaml.")
    table = read_table(settings.labels, settings.sheet)
    for join in settings.join:
        table = joined(table, join, skip_unmatched="unmatched" in settings.skip)
    return table


def _keys(table: Table, name: str) -> tuple[str, "pd.Series[str]"]:
    try:
        column = table.column(name, "data.join")
    except DataError as error:
        raise DataError(f"{table.file}: {error}") from None
    return column, pd.Series(per_value(table.cells[column], normalise_text), dtype=object)


def joined(table: Table, join: Join, *, skip_unmatched: bool) -> Table:
    """Add another table's columns. A row with several matches there becomes several rows."""
    other = read_table(join.table, join.sheet)
    (column, keys), (_, other_keys) = _keys(table, join.on), _keys(other, join.on)
    other_keys = other_keys[other_keys != ""]
    unmatched = ~keys.isin(other_keys).to_numpy()
    if unmatched.any() and not skip_unmatched:
        raise DataError(
            f"{table.file}: the {column!r} of {table.locate(np.flatnonzero(unmatched), column)} "
            f"is not in {other.file}. Add it there, or set `skip: unmatched` under data."
        )
    table, keys = table.without(unmatched, "skip: unmatched"), keys[~unmatched]
    in_both = keys.duplicated(keep=False) & keys.isin(other_keys[other_keys.duplicated()])
    if in_both.any():
        raise DataError(
            f"{table.file}: the {column!r} of {table.locate(np.flatnonzero(in_both), column)} is "
            f"repeated both here and in {other.file}, so the rows cannot be paired. "
            "Join on a column that names one row in one of them."
        )
    pairs = pd.DataFrame({"key": keys.to_numpy(), "left": range(len(keys))}).merge(
        pd.DataFrame({"key": other_keys.to_numpy(), "right": other_keys.index}), how="left"
    )
    limits.check_shape(table.file, len(pairs), len(table.columns) + len(other.columns))
    return _concat_columns(table.take(pairs.left.to_numpy()), other.take(pairs.right.to_numpy()))


def _concat_columns(table: Table, other: Table) -> Table:
    """Add the other's columns. One in both is kept once if equal; if not, using it is an error."""
    added, origins = [], dict(table.joined)
    for header, cells in other.cells.items():
        name = str(header)
        namesakes = (
            table.cells.iloc[:, table.columns.index(namesake)] for namesake in table.matching(name)
        )
        if not any(
            (per_value(namesake, normalise_text) == per_value(cells, normalise_text)).all()
            for namesake in namesakes
        ):
            added.append(cells.reset_index(drop=True))
            origins[name] = other.file, other.rows
    together = pd.concat([table.cells.reset_index(drop=True), *added], axis=1)
    return replace(table, cells=together.set_axis(table.cells.index), joined=origins)


def filtered(table: Table, where: Mapping[str, Sequence[str]]) -> Table:
    """Keep the rows in which each column of ``where`` holds one of its values."""
    kept, problems = np.ones(len(table), dtype=bool), []
    for name, values in where.items():
        column = table.column(name, "data.where")
        tokens = pd.Series(per_value(table.cells[column], token), dtype=object)
        kept &= tokens.isin([token(value) for value in values]).to_numpy()
        present = set(tokens)
        absent = [value for value in values if token(value) not in present]
        message = f"Column {column!r} never holds {format_list(absent)}, which data.where asks for."
        if len(absent) == len(values):
            # Among many values, the nearest could be a patient's id.
            few = table.cells[column].unique() if len(present) < 20 else ()
            problems.append(message + did_you_mean(absent[0], few))
        elif absent:
            logger.warning("%s", message)
    if problems:
        raise DataError(bulleted(f"{table.file} cannot be used:", problems))
    return table.without(~kept, "where")
