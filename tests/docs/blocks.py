"""The commands and the Python that the README and docs/ show."""

import re
import shlex
import textwrap
from itertools import pairwise

from tests.shared_data import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
TUTORIALS = [ROOT / f"docs/get-started/{name}.md" for name in ("first-promotion", "blocked")]
PROGRAM = "candor-registry"

_FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.S | re.M)
_SHELLS = ("sh", "bash", "zsh", "fish", "shell")


def blocks(page, language):
    return [text for kind, text in _fenced(page) if kind == language]


def _fenced(page):
    found = _FENCE.findall(page.read_text(encoding="utf-8"))
    return [(kind, textwrap.dedent(text)) for kind, text in found]


def _is_command(words):
    return words[:1] == [PROGRAM] and len(words) > 1 and words[1] not in ("|", ">")


def commands_in(text, prompt=""):
    for line in text.replace("\\\n", " ").splitlines():
        if line.startswith(prompt):
            words = shlex.split(line.removeprefix(prompt), comments=True)
            while words and re.match(r"\w+=", words[0]):
                del words[0]
            if _is_command(words):
                yield words[1:]


def steps(page):
    """In the page's order: each command as its arguments, and each Python block as text."""
    for kind, text in _fenced(page):
        if kind == "python" and not text.startswith(">>>"):
            yield text
        else:
            yield from commands_in(text, "" if kind in _SHELLS else "$ ")


def tutorial_steps(page):
    """In the page's order: each block's language and text, and the output shown below it."""
    found = _fenced(page)
    for (kind, text), (next_kind, shown) in pairwise([*found, ("", "")]):
        if kind != "text":
            yield kind, text, shown if next_kind == "text" else ""


def mentions(page):
    """The commands that stand inside sentences, which may leave out what is required."""
    prose = _FENCE.sub("", page.read_text(encoding="utf-8"))
    return [each.split() for each in re.findall(rf"`{PROGRAM}\s([^`]+)`", prose)]


def flags_in(text):
    """Return the long flags that stand in a text as whole words."""
    return re.findall(r"(?<![\w-])--[\w-]+", text)


def shown_output(page):
    return "".join(blocks(page, "text"))


def is_synopsis(arguments):
    return any(re.match(r"\[|[A-Z_]{3,}$|\.\.\.$", word) for word in arguments)
