"""Addresses such as s3://bucket/key. They travel as paths, where they have lost a slash."""

import os
import re
from pathlib import Path

# Of two letters or more, unlike a Windows drive.
_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+:")
_URL = re.compile(rf"\s*{_SCHEME.pattern}//")


def is_url(name: str) -> bool:
    """Return whether a text starts as an address does."""
    return _URL.match(name) is not None


def is_address(path: Path) -> bool:
    """Return whether a path stands for an address, and not for a folder with a colon."""
    parts = path.parts
    has_scheme = len(parts) > 1 and _SCHEME.fullmatch(parts[0]) is not None
    return has_scheme and not os.path.isdir(parts[0])  # noqa: PTH112


def address_text(path: Path) -> str:
    """Return the address that a path stands for, with both its slashes."""
    scheme, *rest = path.parts
    return f"{scheme}{'///' if scheme == 'file:' else '//'}{'/'.join(rest)}"


def starting_from(folder: Path, path: Path) -> Path:
    """Return where a path in a config leads, if that config lies in ``folder``."""
    return path if is_address(path) else folder / path.expanduser()


def absolute(path: Path) -> Path:
    """Return an address as it is, and a local path from the root."""
    return path if is_address(path) else path.absolute()


def shown(path: Path) -> str:
    """Return the address, or the absolute path, for a message."""
    return address_text(path) if is_address(path) else str(path.resolve())
