"""Run the user's own Great Expectations suite on the label table."""

import json
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from candor_registry.data.tables.table import Table
from candor_registry.data.validation.checks import CheckResult, validate_frame
from candor_registry.errors import DataError, bulleted, excerpt, quote

_MAX_BYTES = 16 << 20
_SENTENCE_LENGTH = 300
_COLUMN_KEYS = ("column", "column_A", "column_B")


def _entries(file: Path) -> list[Any]:
    try:
        with file.open("rb") as stream:
            raw = stream.read(_MAX_BYTES + 1)
        if len(raw) > _MAX_BYTES:
            raise ValueError(f"it is over {_MAX_BYTES >> 20} MB")
        document = json.loads(raw)
    except (OSError, ValueError, RecursionError) as error:
        cause = getattr(error, "strerror", None) or error
        raise DataError(f"The suite {file} cannot be read as JSON: {cause}.") from error
    entries = document.get("expectations") if isinstance(document, dict) else None
    if not entries or not isinstance(entries, list):
        raise DataError(f"The suite {file} needs a list called `expectations`, with at least one.")
    return entries


def _expectation(entry: Any, table: Table) -> Any:
    from great_expectations.expectations.expectation_configuration import ExpectationConfiguration

    if not isinstance(entry, dict) or "type" not in entry:
        raise ValueError("It needs a `type`, and usually `kwargs`.")
    kwargs = dict(entry.get("kwargs", {}))
    kwargs.pop("result_format", None)
    for key in kwargs.keys() & _COLUMN_KEYS:
        kwargs[key] = table.column(kwargs[key], "it")
    return ExpectationConfiguration(type=entry["type"], kwargs=kwargs).to_domain_obj()


def _typed(table: Table, text_columns: Collection[str | None]) -> pd.DataFrame:
    """Return the cells with empty ones as null, and with numbers as numbers unless they are ids."""
    columns = {}
    for name, cells in table.cells.reset_index(drop=True).items():
        columns[name] = cells.where(cells != "", None)
        if name not in text_columns:
            with suppress(ValueError, OverflowError):
                columns[name] = pd.to_numeric(columns[name])
    return pd.DataFrame(columns)


def run_user_suite(
    file: Path, table: Table, text_columns: Collection[str | None]
) -> list[CheckResult]:
    """Run the suite in ``file``. The ``text_columns`` hold ids, and are never read as numbers."""
    expectations, problems = [], []
    for number, entry in enumerate(_entries(file), start=1):
        try:
            expectations.append(_expectation(entry, table))
        except Exception as error:  # Great Expectations has an error class for each mistake
            problems.append(f"Expectation {number}: {' '.join(str(error).split())[:300]}")
    if problems:
        raise DataError(bulleted(f"The suite {file} cannot be used:", problems))
    results = validate_frame(_typed(table, text_columns), expectations)
    return [_outcome(number, result, table) for number, result in enumerate(results, start=1)]


def _outcome(number: int, result: Any, table: Table) -> CheckResult:
    config = result.expectation_config
    column = config.kwargs.get("column")
    name = f"suite expectation {number}" + (f" on column {quote(column)}" if column else "")
    claim = f"your suite's expectation {number} holds: {_in_words(config)}"
    if result.success:
        return CheckResult(name, result, None, claim=claim)
    # No cell is quoted: any column of the user's could identify a patient.
    if rows := result.result.get("unexpected_index_list"):
        how = f"fails in {table.locate(rows, column)}"
    elif not result.result:
        how = "could not run. If it compares numbers, look for a cell that is not one"
    elif isinstance(observed := result.result.get("observed_value"), int | float) and not column:
        how = f"fails: it finds {observed:,}"
    else:
        how = "fails"
    problem = f"The {name} ({config.type}) {how}."
    shareable = f"It {how}. Correct the label file, or change the expectation in `data.suite`."
    return CheckResult(name, result, problem, shareable, claim)


def _in_words(config: Any) -> str:
    """Return Great Expectations' own sentence for an expectation, or else its column and type.

    The sentence quotes the arguments, and a text or a list among them could name a patient.
    """
    from great_expectations.render.renderer.content_block import ExpectationStringRenderer

    given = [v for key, v in config.kwargs.items() if key not in (*_COLUMN_KEYS, "batch_id")]
    if all(isinstance(value, int | float | None) for value in given):
        with suppress(Exception):  # not every expectation can be put into words
            return excerpt(ExpectationStringRenderer.render(config)[0], _SENTENCE_LENGTH)
    columns = [quote(config.kwargs[key]) for key in _COLUMN_KEYS if key in config.kwargs]
    return ", ".join([*columns, config.type.replace("_", " ")])
