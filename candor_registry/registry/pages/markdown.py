"""Markdown that MLflow's pages show as it was meant, whatever the users' text holds."""

import re

from candor_registry.errors import printable

# Besides markup: what would start a list, a link, a mention or an emoji. An underscore within a
# word is left alone, since the list of versions shows a description's first line raw.
_SPECIAL = re.compile(
    r"[\\`*\[\]<>|&~#$@]|(?<![a-z0-9])_|_(?![a-z0-9])|:(?! )|(?<=www)\.|^[^a-z]", re.IGNORECASE
)
_CODE = re.compile(r"(`[\w .:-]{2,}`)")


def text(plain: str) -> str:
    """Escape Markdown with entities, since not every renderer honours a backslash."""
    return _escaped(printable(" ".join(plain.split())))


def _escaped(plain: str) -> str:
    return _SPECIAL.sub(lambda found: f"&#{ord(found[0])};", plain)


def sentence(message: str) -> str:
    """Escape one of our messages, and show the commands and keys that it quotes as code."""
    parts = _CODE.split(printable(" ".join(message.split())))
    return "".join(part if place % 2 else _escaped(part) for place, part in enumerate(parts))


def row(*cells: str) -> str:
    """Return a table row, padded because MLflow leaves no room between columns."""
    return "| " + "&emsp; | ".join(cells) + " |"


def table_head(*titles: str) -> list[str]:
    return [row(*titles), "|:--" * len(titles) + "|"]
