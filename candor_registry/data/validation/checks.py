"""Run checks on the label table with Great Expectations, and summarise their results."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import pandas as pd
from numpy.typing import NDArray

# For each expectation, Great Expectations does some work on every column of the frame.
_CHECKS_PER_FRAME = 20


@dataclass(frozen=True, eq=False)
class Check:
    """An expectation on one array, and how to word its failure given the positions that fail."""

    name: str
    values: Any
    expectation: Literal["filled", "unique", "in_set", "unlike"]
    describe_failure: Callable[[list[int]], str]
    against: Sequence[object] = ()  # the allowed values, or the forbidden patterns
    describe_without_cells: Callable[[list[int]], str] | None = None
    """Required if `describe_failure` quotes a cell: the wording for a page that is shared."""


@dataclass(frozen=True)
class CheckResult:
    """The outcome of one check. ``problem`` is the message for the user, or None if it passed."""

    name: str
    result: Any  # Great Expectations' own, which can hold cells. Never log it.
    problem: str | None
    shareable_problem: str | None = None
    """The problem and its remedy without any cell, path or patient id."""
    claim: str = ""
    """What was checked, in words that follow "Check that"."""
    rows: Sequence[int] = ()
    """The label file's rows that fail, as a spreadsheet numbers them."""

    def counts(self) -> dict[str, Any]:
        """Return the outcome without any cell, path or patient id, so that it can be logged."""
        found = self.result.result
        return {
            "check": self.name,
            "expectation": self.result.expectation_config.type,
            "success": self.problem is None,
            **{
                key: int(found[theirs])
                for key, theirs in (("rows", "element_count"), ("unexpected", "unexpected_count"))
                if found.get(theirs) is not None
            },
        }


def summarise_checks(results: Sequence[CheckResult]) -> dict[str, Any]:
    """Build the document about the checks that is logged with a run."""
    import great_expectations as gx

    return {
        "schema": 1,
        "great_expectations": gx.__version__,
        "success": not any(each.problem for each in results),
        "results": [each.counts() for each in results],
    }


def validate_frame(frame: pd.DataFrame, expectations: Sequence[Any]) -> list[Any]:
    """Run expectations on a data frame, and return one result for each, in their order."""
    # Imported late: it takes seconds, and a wrong column name should be reported at once.
    import great_expectations as gx
    from great_expectations.data_context.types.base import ProgressBarsConfig

    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    batch = context.data_sources.add_pandas("labels").read_dataframe(frame, asset_name="labels")
    for place, expectation in enumerate(expectations):
        expectation.meta = {"place": place}
    suite = gx.ExpectationSuite("labels")
    suite.expectations = list(expectations)
    results = batch.validate(suite, result_format="COMPLETE").results
    by_place = {result.expectation_config.meta["place"]: result for result in results}
    return [by_place[place] for place in range(len(expectations))]


def with_rows(outcome: CheckResult, row_numbers: NDArray[Any]) -> CheckResult:
    """Return the outcome with the rows that fail, given the number of each row that was checked."""
    places = outcome.result.result.get("unexpected_index_list") if outcome.problem else None
    return replace(outcome, rows=sorted({int(row_numbers[place]) for place in places or ()}))


def run_checks(checks: Sequence[Check]) -> list[CheckResult]:
    """Run the checks, and return one result for each, in their order."""
    results = []
    for start in range(0, len(checks), _CHECKS_PER_FRAME):
        part = checks[start : start + _CHECKS_PER_FRAME]
        frame = pd.DataFrame({c.name: pd.Series(c.values, dtype=c.values.dtype) for c in part})
        results += validate_frame(frame, [_expectation(check) for check in part])
    return list(map(_outcome, checks, results))


def _outcome(check: Check, result: Any) -> CheckResult:
    if "unexpected_count" not in result.result:
        raise RuntimeError(f"Great Expectations could not run the check {check.name!r}")
    if result.success:
        return CheckResult(check.name, result, None, claim=check.name)
    places = result.result["unexpected_index_list"]
    problem = check.describe_failure(places)
    shareable = check.describe_without_cells(places) if check.describe_without_cells else problem
    return CheckResult(check.name, result, problem, shareable, check.name)


def _expectation(check: Check) -> Any:
    from great_expectations import expectations

    column, against = check.name, list(check.against)
    if check.expectation == "filled":
        return expectations.ExpectColumnValuesToNotBeNull(column=column)
    if check.expectation == "unique":
        return expectations.ExpectColumnValuesToBeUnique(column=column)
    if check.expectation == "unlike":
        return expectations.ExpectColumnValuesToNotMatchRegexList(column=column, regex_list=against)
    return expectations.ExpectColumnValuesToBeInSet(column=column, value_set=against)
