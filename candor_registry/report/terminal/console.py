"""Consoles on which users' text stays text."""

import sys
from collections.abc import Iterable, Sequence
from typing import TextIO

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from candor_registry.errors import printable

_LOG_WIDTH = 200


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Go quiet when the reader has left. rich would exit with 1, which means "blocked"."""
        self.quiet = True


def open_console(stream: TextIO | None = None) -> Console:
    """Return a console that reads no markup, and that is wide when it writes to a log."""
    stream = stream or sys.stdout
    return _Console(
        file=stream,
        width=None if stream.isatty() else _LOG_WIDTH,
        markup=False,
        emoji=False,
        highlight=False,
    )


def plain(text: str, style: str = "") -> Text:
    """Return styled text with its control characters made visible."""
    return Text(printable(text), style=style)


def say(console: Console, text: str = "", style: str = "") -> None:
    """Print a line as plain text, leaving the wrapping to the terminal."""
    console.print(plain(text, style), soft_wrap=True)


def print_table(
    console: Console, headers: Sequence[str], rows: Iterable[Sequence[str | Text]]
) -> None:
    """Print a table. A header that starts with ">" has its column aligned to the right."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 1), collapse_padding=True)
    for header in headers:
        justify = "right" if header.startswith(">") else "left"
        table.add_column(header.removeprefix(">"), justify=justify, overflow="fold")  # type: ignore[arg-type]
    for row in rows:
        table.add_row(*(plain(cell) if isinstance(cell, str) else cell for cell in row))
    console.print(table)
