"""Types that let a shell complete a path. They check nothing: the commands word those errors."""

from typing import Literal

import click
from click.shell_completion import CompletionItem


class _PathText(click.types.StringParamType):
    def __init__(self, kind: Literal["file", "dir"]) -> None:
        self._kind = kind

    def shell_complete(
        self, ctx: click.Context, param: click.Parameter, incomplete: str
    ) -> list[CompletionItem]:
        return [CompletionItem(incomplete, type=self._kind)]


FILE = _PathText("file")
DIR = _PathText("dir")
