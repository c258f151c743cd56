"""Keep a part of our own at the top of a description, and leave people's text alone.

The part ends with a seal: a link definition, which Markdown does not show, with a short digest of
each of our lines. Any other line is a person's, wherever they typed it, and is kept below.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime
from itertools import accumulate, combinations_with_replacement

Lines = Callable[[date], Sequence[str]]
"""Gives our part, as judged on a day."""

_MAX_LENGTH = 5000  # on PostgreSQL
_MOST_OURS = 3900  # so that people have room to write
_SEAL_START = "[candor-registry]: #"
_SEAL = re.compile(rf"^{re.escape(_SEAL_START)}summary-(\d+)-([0-9a-f]*)[ \t\r]*", re.MULTILINE)
_FORMAT = 2
_DIGITS = 5
_JUDGED_ON = re.compile(r"^Judged on (\d{4}-\d\d-\d\d) ", re.MULTILINE)
_CUT = "The rest does not fit here. `candor-registry gate` and `compare` print it all."
_EDITED = "**The text below was edited by hand, and is not kept up to date.**"


def _digest(text: str, digits: int = _DIGITS) -> str:
    return hashlib.sha256(text.strip().encode()).hexdigest()[:digits]


def is_in(description: str | None) -> bool:
    """Return whether the description has a part of ours."""
    return bool(_SEAL.search(description or ""))


def sealed(lines: Sequence[str], room: int = _MOST_OURS) -> str:
    """Return as many of the lines as fit, with their seal. It is empty if the first does not."""
    ends = accumulate(len(line) + 1 + _DIGITS for line in lines)
    room -= len(_CUT) + len(_SEAL_START) + 40
    kept = [line for line, end in zip(lines, ends, strict=True) if end <= room]
    if not kept:
        return ""
    kept += ["", _CUT] if len(kept) < len(lines) else []
    digests = "".join(_digest(line) for line in kept if line)
    return "\n".join([*kept, "", f"{_SEAL_START}summary-{_FORMAT}-{digests}"])


def _not_listed(lines: list[str], digests: str) -> list[str]:
    ours = Counter(digests[start : start + _DIGITS] for start in range(0, len(digests), _DIGITS))
    others = []
    for line in lines:
        ours[digest := _digest(line)] -= 1
        if ours[digest] < 0:
            others.append(line)
    return others


def _added_to_first_format(lines: list[str], digest: str) -> list[str]:
    """Return what was added to a summary in format 1, whose seal has one digest for all of it."""
    for start, end in combinations_with_replacement(range(len(lines) + 1), 2):
        if _digest("\n".join(lines[:start] + lines[end:]), len(digest)) == digest:
            return lines[start:end]
    return [_EDITED, "", *lines]


def _people_wrote(description: str) -> str:
    """Return the description without our part."""
    while seal := _SEAL.search(description):
        find = _added_to_first_format if seal[1] == "1" else _not_listed
        above = "\n".join(find(description[: seal.start()].splitlines(), seal[2]))
        above = re.sub(r"\n{3,}", "\n\n", above).strip("\n")
        description = f"{above}\n\n{description[seal.end() :].lstrip(chr(10))}"
    return description.strip("\n") if description.strip() else ""


def updated(description: str | None, lines: Lines) -> str | None:
    """Return the description with our part brought up to date, or None if it needs no change.

    A part that still says the same keeps its date, so that a new day alone causes no write.
    """
    description = description or ""
    if any(int(seal[1]) > _FORMAT for seal in _SEAL.finditer(description)):
        return None  # a later release's, whose lines cannot be told from people's
    theirs = _people_wrote(description)

    def on(day: date) -> str:
        ours = sealed(lines(day), min(_MOST_OURS, _MAX_LENGTH - len(theirs) - 2))
        return "\n\n".join(filter(None, (ours, theirs)))

    wanted, stated = on(datetime.now(UTC).date()), _JUDGED_ON.search(description)
    with suppress(ValueError):
        if stated and on(date.fromisoformat(stated[1])) == description:
            return None
    return None if wanted == description else wanted
