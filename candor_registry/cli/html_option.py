"""--html. An earlier run's pass must not outlive this run's failure."""

from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from candor_registry.errors import InputError, explain
from candor_registry.optional import optional

if TYPE_CHECKING:
    from candor_registry.gate.policy import Policy
    from candor_registry.reporting import ReportRequest
    from candor_registry.result import Result


class HtmlFile:
    def __init__(self, target: str | None, pictures: bool, log_pictures: bool) -> None:
        self._target = target
        self._pictures = pictures
        self._log_pictures = log_pictures
        self._problem = None
        if target == "-":
            self._target, self._problem = None, "--html needs a file, such as report.html."
        elif pictures and target is None:
            self._problem = "--pictures is for the file of --html. Add --html FILE."
        try:
            self.withdraw("The run did not finish.")
        except OSError as error:
            self._problem = f"--html cannot write {target}: {error.strerror}."

    def check(self) -> None:
        """Apart from the constructor, so that the command can clear its other files first."""
        if self._problem:
            raise InputError(self._problem)

    def withdraw(self, message: str) -> None:
        if self._target is not None:
            from candor_registry.report.html_report import no_verdict_page

            self._save(no_verdict_page(message))

    def request(self) -> "ReportRequest":
        from candor_registry.reporting import ReportRequest

        save = None if self._target is None else self._save
        return ReportRequest(save, self._pictures, self._log_pictures)

    def show(self, result: "Result", policy: "Policy | None") -> "Result":
        """For a command that reads no data. Returns the result as it is."""
        if self._target is not None:
            from candor_registry.report.html_report import report_page

            with optional("write the report"):
                self._save(report_page(result, policy))
        return result

    def _save(self, page: str) -> None:
        file = Path(str(self._target))
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(page, encoding="utf-8")


def html_option(command: Callable[..., int]) -> Callable[..., int]:
    """Gives the command an `HtmlFile` as ``html``, and puts the command's failure in that file."""

    @click.option("--html", metavar="FILE", help="Write the result as a page that works offline.")
    @wraps(command)
    def with_file(
        html: str | None, pictures: bool = False, log_pictures: bool = False, **others: Any
    ) -> int:
        file = HtmlFile(html, pictures, log_pictures)
        try:
            return command(html=file, **others)
        except Exception as error:
            with suppress(OSError):
                file.withdraw(str(explain(error)))
            raise

    return with_file


def picture_options(command: Callable[..., int]) -> Callable[..., int]:
    """Goes above `html_option`."""
    local = click.option("--pictures", is_flag=True, help="Show the twins' images in --html.")
    logged = click.option("--log-pictures", is_flag=True, help="Show them in MLflow's copy.")
    return local(logged(command))
