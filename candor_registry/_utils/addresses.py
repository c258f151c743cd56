"""Addresses such as s3://bucket/key. They travel as paths, where they have lost a slash."""

import os
import re
from pathlib import Path

_SCHEME = r"[A-Za-z][A-Za-z0-9+.-]+:"  # of two letters or more, unlike a Windows drive


def is_url(name: str) -> bool:
    """Return whether a text starts as an address does."""
    return re.match(rf"\s*{_SCHEME}//", name) is not None


def is_address(path: Path) -> bool:
    """Return whether a path stands for an address, and not for a folder with a colon."""
    parts = path.parts
    has_scheme = len(parts) > 1 and re.fullmatch(_SCHEME, parts[0]) is not None
    return has_scheme and not os.path.isdir(parts[0])  # noqa: PTH112


def address_text(path: Path) -> str:
    """Return the address that a path stands for, with both its slashes."""
    scheme, *rest = path.parts
    return f"{scheme}{'///' if scheme == 'file:' else '//'}{'/'.join(rest)}"


def starting_from(folder: Path, path: Path) -> Path:
    """Return where a path in a config leads, if that config lies in ``folder``."""
    return path if is_address(path) else folder / path.expanduser()


def shown(path: Path) -> str:
    """Return the address, or the absolute path, for a message."""
    return address_text(path) if is_address(path) else str(path.resolve())
