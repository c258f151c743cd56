"""What changes when a command runs in GitHub Actions."""

import os
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO, cast

if TYPE_CHECKING:
    from candor_registry.results import Result


def is_active() -> bool:
    return os.environ.get("GITHUB_ACTIONS") == "true"


def escape_commands(text: str) -> str:
    """Break up :: and ##[, which GitHub's runner would obey as commands in a log."""
    if not is_active():
        return text
    return re.sub(r"(?m)^(\s*):(?=:)", r"\1: ", text).replace("##[", "## [")


class _EscapedStream:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        return self._stream.write(escape_commands(text))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def log_stream(stream: TextIO) -> TextIO:
    return cast(TextIO, _EscapedStream(stream)) if is_active() else stream


def _append(variable: str, text: str) -> None:
    if path := os.environ.get(variable):
        with Path(path).open("a", encoding="utf-8", newline="\n") as file:
            file.write(text)


def set_outputs(result: "Result") -> None:
    """Set the step's outputs. A later call overrides an earlier one."""
    if is_active():
        from candor_registry.report.ci.github import step_outputs

        _append("GITHUB_OUTPUT", step_outputs(result))


def announce(result: "Result") -> None:
    """Give GitHub the result as annotations, a step summary and outputs."""
    if is_active():
        from candor_registry.report.ci.github import annotations, step_summary

        # The runner reads both streams, and stdout may have to be JSON alone.
        sys.stderr.writelines(f"{line}\n" for line in annotations(result))
        _append("GITHUB_STEP_SUMMARY", step_summary(result))
        set_outputs(result)  # last: if the disk fills up before, they still say "error"
