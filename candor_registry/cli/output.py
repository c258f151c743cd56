"""Results go to stdout, and everything else to stderr."""

import sys
from collections.abc import Callable, Mapping
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from candor_registry.errors import InputError, explain, printable

if TYPE_CHECKING:
    from rich.console import Console

    from candor_registry.progress import Track
    from candor_registry.result import Result

T = TypeVar("T")

STDOUT = "-"


def print_notice(text: str, colour: str | None = None) -> None:
    """Needs no rich, which a server-only install lacks."""
    with suppress(OSError):
        click.secho(printable(text), file=sys.stderr, fg=colour)


def print_error(message: str) -> None:
    print_notice(f"Error: {message}", "red")


def progress() -> "Track":
    from candor_registry.report.console import open_console
    from candor_registry.report.progress import tracker

    return tracker(open_console(sys.stderr))


class Output:
    """Where one command's result goes."""

    def __init__(self, json_target: str | None = None) -> None:
        from candor_registry.report.console import open_console
        from candor_registry.result import Result

        self._target = json_target
        self.console: Console = open_console(sys.stderr if json_target == STDOUT else sys.stdout)
        if json_target not in (None, STDOUT):
            # At once, so that an earlier run's pass cannot outlive this run's failure.
            try:
                self.write_json(Result("error", [], notes=["The run did not finish."]).to_dict())
            except OSError as error:
                raise InputError(f"--json cannot write {json_target}: {error.strerror}.") from error

    def write_json(self, document: Mapping[str, Any]) -> None:
        from candor_registry.result import json_text

        if self._target == STDOUT:
            sys.stdout.write(json_text(document))
            sys.stdout.flush()
        elif self._target is not None:
            Path(self._target).parent.mkdir(parents=True, exist_ok=True)
            Path(self._target).write_text(json_text(document), encoding="utf-8")

    def compute(self, work: Callable[[], T]) -> T:
        """Keep libraries' prints off stdout, and give a failure its JSON too."""
        from candor_registry.result import Failure, Result

        try:
            with redirect_stdout(sys.stderr):
                return work()
        except Exception as error:
            with suppress(OSError):
                self.write_json(Result("error", [], error=Failure.of(explain(error))).to_dict())
            raise

    def report(self, result: "Result") -> int:
        from candor_registry.report.terminal import print_result

        if any(each.findings or not each.error for each in result.candidates):
            print_result(self.console, result)
        failures = [*(candidate.error for candidate in result.candidates), result.error]
        for message in dict.fromkeys(failure.message for failure in failures if failure):
            print_error(message)
        self.write_json(result.to_dict())
        return result.exit_code
