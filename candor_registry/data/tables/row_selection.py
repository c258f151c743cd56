"""Select the rows to score: read the label file, join other tables to it, and filter it."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from candor_registry.data import limits
from candor_registry.data.labels.values import as_number, is_missing_mark, token
from candor_registry.data.settings import Condition, DataSettings, Join
from candor_registry.data.tables.cells import per_value
from candor_registry.data.tables.table import Table, normalise_text, read_table
from candor_registry.errors import DataError, bulleted, did_you_mean, excerpt, format_list, quote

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
    unused = len(other) - int(other_keys.isin(keys).sum())
    unmatched = ~keys.isin(other_keys).to_numpy()
    if unmatched.any() and not skip_unmatched:
        raise DataError(
            f"{table.file}: the {quote(column)} of "
            f"{table.locate(np.flatnonzero(unmatched), column)} "
            f"is not in {other.file}. Add it there, or set `skip: unmatched` under data."
        )
    table, keys = table.without(unmatched, "skip: unmatched"), keys[~unmatched]
    in_both = keys.duplicated(keep=False) & keys.isin(other_keys[other_keys.duplicated()])
    if in_both.any():
        raise DataError(
            f"{table.file}: the {quote(column)} of "
            f"{table.locate(np.flatnonzero(in_both), column)} is "
            f"repeated both here and in {other.file}, so the rows cannot be paired. "
            "Join on a column that names one row in one of them."
        )
    pairs = pd.DataFrame({"key": keys.to_numpy(), "left": range(len(keys))}).merge(
        pd.DataFrame({"key": other_keys.to_numpy(), "right": other_keys.index}), how="left"
    )
    limits.check_shape(table.file, len(pairs), len(table.columns) + len(other.columns))
    table = replace(
        table,
        added_rows=table.added_rows + len(pairs) - len(table),
        unread=replace(table.unread, joined_rows=table.unread.joined_rows + unused),
    )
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


def filtered(table: Table, settings: DataSettings) -> Table:
    """Keep the rows that meet every entry of ``data.where``."""
    kept, problems = np.ones(len(table), dtype=bool), list[str]()
    ranges = {}
    for name, wanted in settings.where.items():
        cells = table.cells[table.column(name, "data.where")]
        if not isinstance(wanted, Condition):
            kept &= _holds(cells, wanted, problems)
            continue
        if wanted.excluded:  # which clean data does not hold, so that is no error
            kept &= ~_holds(cells, wanted.excluded, None)
        if wanted.min is not None or wanted.max is not None:
            ranges[str(cells.name)] = wanted
    for column, condition in ranges.items():
        numbers = per_value(table.cells[column], as_number).astype(float)
        problems += _not_numbers(table, column, kept & np.isnan(numbers), settings.unknown)
        kept &= numbers >= (-np.inf if condition.min is None else condition.min)
        kept &= numbers <= (np.inf if condition.max is None else condition.max)
    if problems:
        raise DataError(bulleted(f"{table.file} cannot be used:", problems))
    return table.without(~kept, "where")


def _holds(
    cells: "pd.Series[str]", values: Sequence[str], problems: list[str] | None
) -> NDArray[np.bool_]:
    """Tell which cells hold one of the values. If none does, that is one of the ``problems``."""
    tokens = pd.Series(per_value(cells, token), dtype=object)
    present = set(tokens)
    if absent := [excerpt(value) for value in values if token(value) not in present]:
        # Among many values, the nearest could be a patient's id.
        hint = did_you_mean(absent[0], cells.unique() if len(present) < 20 else ())
        message = (
            f"Column {quote(cells.name)} never holds {format_list(absent)}, "
            f"which data.where asks for.{hint}"
        )
        if problems is not None and len(absent) == len(values):
            problems.append(message)
        else:
            logger.warning("%s", message)
    return tokens.isin([token(value) for value in values]).to_numpy()


def _not_numbers(
    table: Table, column: str, rows: NDArray[np.bool_], unknown: Sequence[str]
) -> list[str]:
    """Return a problem if these rows hold text. One that holds no value just lies in no range."""
    cells, no_value = table.cells[column], {"", *map(token, unknown)}
    is_text = per_value(cells, lambda c: token(c) not in no_value and not is_missing_mark(c))
    if not len(odd := np.flatnonzero(rows & is_text.astype(bool))):
        return []
    shown = format_list(list(map(quote, cells.iloc[odd].unique())), 4)
    return [
        f"Column {quote(column)} holds {shown} in {table.locate(odd, column)}, but `min` and "
        "`max` in data.where need numbers. Correct those cells, or list them under `not` "
        "beside the range to leave them out."
    ]
