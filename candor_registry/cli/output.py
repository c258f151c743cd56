"""Results go to stdout, and everything else to stderr."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from candor_registry.cli import files, github
from candor_registry.cli.files import STDOUT
from candor_registry.cli.signals import INTERRUPTED
from candor_registry.errors import CandorError, InputError, as_candor_error, printable
from candor_registry.notices import Notice

if TYPE_CHECKING:
    from rich.console import Console

    from candor_registry._utils.progress import ProgressTracker
    from candor_registry.report.artifacts import ReportRequest
    from candor_registry.results import Result

T = TypeVar("T")

_GIVE_VERDICTS = ("evaluate", "gate", "promote")


def print_notice(text: str, colour: str | None = None) -> None:
    """Print a line on stderr, without rich, which a server-only install lacks."""
    with suppress(OSError):
        click.secho(github.escape_commands(printable(text)), file=sys.stderr, fg=colour)


def print_error(message: str) -> None:
    print_notice(f"Error: {message}", "red")


def progress() -> "ProgressTracker":
    from candor_registry.report.terminal.console import open_console
    from candor_registry.report.terminal.progress import tracker

    return tracker(open_console(github.log_stream(sys.stderr)))


class Output:
    """Where one command's result goes."""

    def __init__(
        self, json_target: str | None = None, *, is_verdict: bool = False, **targets: str | None
    ) -> None:
        """``targets`` go by their names in `files.FORMATS`. GitHub is told of a verdict."""
        from candor_registry.report.terminal.console import open_console
        from candor_registry.results import Result

        named = {"json": json_target, **targets}
        self._targets = {flag: target for flag, target in named.items() if target is not None}
        self._is_verdict = is_verdict
        self._prepared: dict[str, str] = {}
        stream = sys.stderr if STDOUT in self._targets.values() else sys.stdout
        self.console: Console = open_console(github.log_stream(stream))
        # At once, so that an earlier run's pass cannot outlive this run's failure.
        unfinished = Result("error", [], notes=[Notice("unfinished", "The run did not finish.")])
        on_disk = {flag: target for flag, target in self._targets.items() if target != STDOUT}
        problems = files.write_failure(on_disk, unfinished)
        with self._recording_failure(on_disk):
            if is_verdict:
                github.set_outputs(unfinished)
            if problems:
                raise problems[0]
            files.check_distinct(self._targets)

    @contextmanager
    def _recording_failure(
        self, targets: Mapping[str, str], result: "Result | None" = None
    ) -> Iterator[None]:
        """Write any failure of the block to the targets, beside the scores of ``result``."""
        try:
            yield
        except (Exception, KeyboardInterrupt) as error:
            is_interrupt = isinstance(error, KeyboardInterrupt)
            failure = CandorError(INTERRUPTED) if is_interrupt else as_candor_error(error)
            _record_failure(targets, failure, result, is_verdict=self._is_verdict)
            raise

    def report_request(
        self, html: str | None, pictures: bool, log_pictures: bool = False
    ) -> "ReportRequest":
        """Ask an evaluation for its full page, which `report` writes in place of the plain one."""
        if pictures and html is None:
            raise InputError("--pictures is for the report of --html. Add --html FILE.")
        from candor_registry.report.artifacts import ReportRequest

        save = None if html is None else lambda page: self._prepared.update(html=page)
        return ReportRequest(save, pictures, log_pictures)

    def write_json(self, document: Mapping[str, Any]) -> None:
        from candor_registry.results import json_text

        if "json" in self._targets:
            files.write("json", self._targets["json"], json_text(document))

    def compute(self, work: Callable[[], T]) -> T:
        """Do the work with stdout kept clean. If it fails, the result files say so."""
        with self._recording_failure(self._targets), redirect_stdout(github.log_stream(sys.stderr)):
            return work()

    def report(self, result: "Result") -> int:
        """Print the result, write its files, and return the exit code."""
        from candor_registry.report.terminal.evaluation import print_result

        on_disk = {flag: target for flag, target in self._targets.items() if target != STDOUT}
        # If one cannot be written the run fails, and the others must not say that it passed.
        with self._recording_failure(self._targets, result):
            if any(each.findings or each.reasons or not each.error for each in result.candidates):
                print_result(self.console, result)
            failures = [*(candidate.error for candidate in result.candidates), result.error]
            for message in dict.fromkeys(failure.message for failure in failures if failure):
                print_error(message)
            files.write_all(on_disk, result, **self._prepared)
            if self._is_verdict:
                github.announce(result)
        with self._recording_failure(
            on_disk, result
        ):  # stdout comes last, since it cannot be taken back
            piped = dict.fromkeys(self._targets.keys() - on_disk.keys(), STDOUT)
            files.write_all(piped, result, **self._prepared)
        return result.exit_code


def _record_failure(
    targets: Mapping[str, str],
    error: CandorError,
    result: "Result | None" = None,
    *,
    is_verdict: bool,
) -> None:
    from candor_registry.results import Failure, Result

    failure = replace(result or Result("error", []), verdict="error", error=Failure.of(error))
    files.write_failure(targets, failure)
    if is_verdict:
        with suppress(OSError):
            github.announce(failure)


def record_usage_error(
    group: click.Group, arguments: Sequence[str] | None, error: click.ClickException
) -> None:
    """Write a mistake in the flags to the result files, which may hold an earlier run's pass."""
    arguments = sys.argv[1:] if arguments is None else arguments
    command = next((group.commands[word] for word in arguments if word in group.commands), None)
    # A mistyped command may have been meant as any.
    meant = [command] if command else list(group.commands.values())
    flags = {flag for each in meant for parameter in each.params for flag in parameter.opts}
    targets = files.targets_in(arguments, flags)
    is_verdict = any(each.name in _GIVE_VERDICTS for each in meant)
    if command and command.name == "compare":
        from candor_registry.comparison.result_files import holds_scores

        targets = {flag: file for flag, file in targets.items() if not holds_scores(Path(file))}
    if targets or (is_verdict and github.is_active()):
        with suppress(ImportError):  # a server-only install cannot make reports
            _record_failure(targets, InputError(error.format_message()), is_verdict=is_verdict)
