"""The checks as a Great Expectations Data Docs page that stands alone and holds no cell."""

import re
from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path
from typing import Any

from candor_registry.data.validation.checks import CheckResult
from candor_registry.errors import InputError
from candor_registry.report.html.rendering import render

# Great Expectations passes text through templates and into HTML unescaped. So these characters
# make the trip as private-use ones, and come out as entities.
_SPECIAL = "<>&\"'${}%*`[]\\"
_DISGUISE = {ord(each): 0xF0000 + ord(each) for each in _SPECIAL}
_REVEAL = {private: f"&#{code};" for code, private in _DISGUISE.items()}
_NOT_RUN = "<p>The checks did not run. See the command's output.</p>"
_COUNTS = ("element_count", "unexpected_count", "unexpected_percent", "missing_count")
_REMOTE = re.compile(r"<script\b.*?</script>|<style\b.*?</style>|<(link|img)\b[^>]*>", re.S)


def _disguised(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _disguised(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set):
        return [_disguised(item) for item in value]
    return value.translate(_DISGUISE) if isinstance(value, str) else value


def _shareable(check: CheckResult) -> Any:
    """Return a check's result without the cells that Great Expectations quotes."""
    from great_expectations.core import ExpectationValidationResult
    from great_expectations.expectations.expectation_configuration import ExpectationConfiguration

    config, found = check.result.expectation_config, check.result.result
    kwargs = {key: value for key, value in config.kwargs.items() if key != "batch_id"}
    return ExpectationValidationResult(
        success=check.problem is None,
        expectation_config=ExpectationConfiguration(config.type, _disguised(kwargs)),
        result={key: found[key] for key in _COUNTS if key in found},
    )


def _sections(checks: Sequence[CheckResult]) -> str:
    from great_expectations.core import ExpectationSuiteValidationResult
    from great_expectations.render.renderer import ValidationResultsPageRenderer
    from great_expectations.render.view import DefaultJinjaSectionView

    passed = sum(each.problem is None for each in checks)
    result = ExpectationSuiteValidationResult(
        success=passed == len(checks),
        results=[_shareable(each) for each in checks],
        suite_name="labels",
        statistics={
            "evaluated_expectations": len(checks),
            "successful_expectations": passed,
            "unsuccessful_expectations": len(checks) - passed,
            "success_percent": 100 * passed / len(checks),
        },
        meta={"great_expectations_version": "", "run_id": "labels"},
    )
    page = ValidationResultsPageRenderer().render(result)
    view = DefaultJinjaSectionView()
    html = "".join(
        view.render({"section": section.to_json_dict(), "section_loop": {"index": place}})
        for place, section in enumerate(page.sections, start=1)
    )
    return re.sub(r' href="[^"]*"', "", _REMOTE.sub("", html)).translate(_REVEAL)


class DataDocs:
    """The page's file. Until `write` is called, it says that the checks did not run."""

    def __init__(self, file: Path) -> None:
        self._file = file
        # At once, so that an earlier run's pass cannot outlive this run's failure.
        self._save(_NOT_RUN)

    def write(self, checks: Mapping[str, Sequence[CheckResult] | None]) -> None:
        """Write each test set's results under its name. None says that its checks did not run."""
        self._save(
            "".join(
                (f"<h2>Test set {escape(name)}</h2>" if name else "")
                + (_sections(results) if results else _NOT_RUN)
                for name, results in checks.items()
            )
        )

    def _save(self, body: str) -> None:
        try:
            self._file.parent.mkdir(parents=True, exist_ok=True)
            self._file.write_text(render("data_docs.html", body=body), encoding="utf-8")
        except OSError as error:
            raise InputError(f"--html cannot write {self._file}: {error.strerror}.") from error
