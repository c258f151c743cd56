"""Keep the slices of the last few volumes, so that each is decoded once for all of its slices."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field

from PIL import Image

from candor_registry.data.images.volumes.reading import image_bytes

_KEPT_BYTES = 256 << 20
_ALWAYS_KEPT = 2  # however large: one is still being embedded while the next is decoded
_MOST_KEPT = 256


@dataclass
class _Entry:
    lock: threading.Lock = field(default_factory=threading.Lock)
    images: list[Image.Image] = field(default_factory=list)
    size: int = 0


_lock = threading.Lock()
_entries: dict[str, _Entry] = {}  # the last used is last


def recent_slices(digest: str, decode: Callable[[], list[Image.Image]]) -> list[Image.Image]:
    """Return a volume's slices, which must not be changed. One thread decodes, and others wait."""
    with _lock:
        entry = _entries[digest] = _entries.pop(digest, _Entry())
        while len(_entries) > _ALWAYS_KEPT and (
            len(_entries) > _MOST_KEPT or sum(e.size for e in _entries.values()) > _KEPT_BYTES
        ):
            del _entries[next(iter(_entries))]
    with entry.lock:
        if not entry.images:
            entry.images = decode()
            entry.size = sum(map(image_bytes, entry.images))
        return entry.images
