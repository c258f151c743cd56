"""The files that a result goes to. None may keep an earlier run's pass when this run fails."""

import errno
import os
import sys
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from candor_registry.cli import github
from candor_registry.errors import CandorError, InputError

if TYPE_CHECKING:
    from candor_registry.results import Result

STDOUT = "-"

# From each flag to a function that makes text of any `Result`, even one with no candidates.
FORMATS = {
    "json": "candor_registry.results:result_text",
    "html": "candor_registry.report.html.evaluation:html_text",
    "junit": "candor_registry.report.ci.junit:junit_text",
    "markdown": "candor_registry.report.ci.markdown:markdown_text",
}


def write(flag: str, target: str, text: str) -> None:
    """Write the text to a file, or to stdout for `STDOUT`."""
    if target != STDOUT:
        try:
            Path(target).parent.mkdir(parents=True, exist_ok=True)
            Path(target).write_text(text, encoding="utf-8")
        except OSError as error:
            with suppress(OSError):
                os.truncate(target, 0)  # its first lines may say "pass"
            raise OSError(error.errno, error.strerror, target) from error  # a full disk names none
        return
    if github.is_active():
        # Spelt so that the log holds no command, and a parser still gets the same text.
        text = github.escape_commands(
            text.replace("##[", "##\\u005b" if flag == "json" else "##&#91;")
        )
    sys.stdout.write(text)
    sys.stdout.flush()


def write_all(targets: Mapping[str, str], result: "Result", **prepared: str) -> None:
    """Write the result in each target's format, or the text that is ``prepared``."""
    for flag, target in targets.items():
        write(flag, target, prepared.get(flag) or resolve_name(FORMATS[flag])(result))


def write_failure(targets: Mapping[str, str], failure: "Result") -> list[CandorError]:
    """Put a failure in every file that can take it. Returns what went wrong."""
    problems = []
    for flag, target in targets.items():
        try:
            write_all({flag: target}, failure)
        except OSError as error:
            is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
            kind = CandorError if is_full else InputError
            problems.append(kind(f"--{flag} cannot write {target}: {error.strerror}."))
    return problems


def check_distinct(targets: Mapping[str, str]) -> None:
    seen: dict[object, str] = {}
    for flag, target in targets.items():
        place = target if target == STDOUT else Path(target).absolute()
        if (other := seen.setdefault(place, flag)) != flag:
            raise InputError(f"--{other} and --{flag} both name {target}. Give each its own.")


def targets_in(arguments: Sequence[str], flags: Collection[str]) -> dict[str, str]:
    """Find the result files that a command line names, even if it cannot be parsed."""
    targets = {}
    with suppress(ValueError):
        arguments = arguments[: list(arguments).index("--")]
    for argument, following in zip(arguments, [*arguments[1:], ""], strict=False):
        flag, has_value, value = argument.partition("=")
        target = value if has_value else "" if following.startswith("-") else following
        if flag in flags and flag[2:] in FORMATS and target not in ("", STDOUT):
            targets[flag[2:]] = target
    return targets
