"""Find the image files that lie beside the scored ones, and that no row names."""

import os
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from candor_registry.data.images.decoding import IMAGE_SUFFIXES
from candor_registry.data.images.signatures import VOLUME_SUFFIXES
from candor_registry.data.sources.local import as_written
from candor_registry.data.sources.storage import folder_at

_OTHER_FILES = 100_000
"""Bounds the search, since the label file may lie in a folder as large as a home directory."""


def unlisted_images(folder: Path, names: Sequence[str]) -> list[str]:
    """Return the paths, within ``folder``, of the images that none of the names leads to."""
    storage = folder_at(folder, names)
    found = storage.find(list(dict.fromkeys(names)))
    listed = {os.path.realpath(path) for paths in found.values() for path in paths}
    series = {os.path.realpath(as_written(name, folder)) for name in names if name}
    return sorted(
        path.relative_to(folder).as_posix()
        for path in islice(storage.walk(), len(listed) + _OTHER_FILES)
        if path.name.lower().endswith(IMAGE_SUFFIXES + VOLUME_SUFFIXES)
        and os.path.realpath(path) not in listed
        and os.path.realpath(path.parent) not in series
    )
