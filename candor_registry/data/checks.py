"""Check the label table with Great Expectations."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import pandas as pd


@dataclass(frozen=True, eq=False)
class Check:
    """An expectation on one column, and how to word its failure given the rows that fail."""

    name: str
    values: "pd.Series[Any]"
    expectation: Literal["filled", "unique", "in_set"]
    complaint: Callable[[list[int]], str]
    allowed: Sequence[str] = ()


@dataclass(frozen=True)
class CheckReport:
    problems: list[str]
    summary: dict[str, Any]
    """Counts only, so that it can be logged: no cell, path or patient id."""


def run_checks(checks: Sequence[Check]) -> CheckReport:
    # Imported late: it takes seconds, and a wrong column name should be reported at once.
    import great_expectations as gx
    from great_expectations.data_context.types.base import ProgressBarsConfig

    frame = pd.DataFrame({check.name: check.values for check in checks})
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    batch = (
        context.data_sources.add_pandas("labels")
        .add_dataframe_asset("labels")
        .add_batch_definition_whole_dataframe("labels")
        .get_batch({"dataframe": frame})
    )
    suite = gx.ExpectationSuite("labels", [_expectation(gx.expectations, c) for c in checks])
    validation = batch.validate(suite, result_format="COMPLETE")
    results = {result.expectation_config.kwargs["column"]: result for result in validation.results}

    problems, summaries = [], []
    for check in checks:
        result = results[check.name]
        if "unexpected_count" not in result.result:
            raise RuntimeError(f"Great Expectations could not run the check {check.name!r}")
        if not result.success:
            problems.append(check.complaint(result.result["unexpected_index_list"]))
        summaries.append(
            {
                "check": check.name,
                "expectation": result.expectation_config.type,
                "success": bool(result.success),
                "rows": int(result.result["element_count"]),
                "unexpected": int(result.result["unexpected_count"]),
            }
        )
    summary = {
        "schema": 1,
        "great_expectations": gx.__version__,
        "success": bool(validation.success),
        "results": summaries,
    }
    return CheckReport(problems, summary)


def _expectation(expectations: Any, check: Check) -> Any:
    if check.expectation == "filled":
        return expectations.ExpectColumnValuesToNotBeNull(column=check.name)
    if check.expectation == "unique":
        return expectations.ExpectColumnValuesToBeUnique(column=check.name)
    return expectations.ExpectColumnValuesToBeInSet(
        column=check.name, value_set=list(check.allowed)
    )
