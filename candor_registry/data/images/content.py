"""Read an image as it is stored, and identify it by that and by its decoding."""

import hashlib
from pathlib import Path

import numpy as np

from candor_registry.data.images.decoding import Content
from candor_registry.data.images.pixels import AS_STORED, Decoding, window_text
from candor_registry.data.sources.storage import Storage

VOLUME_RULE = 1
"""Part of every volume's digest. Raise it when a volume would give other slices."""


def read_content(storage: Storage, path: Path) -> Content:
    with storage.open(path) as opened:
        return opened if isinstance(opened, np.ndarray) else opened.read()


def content_digest(content: Content) -> str:
    if not isinstance(content, bytes):
        content = f"{content.dtype.str} {content.shape} ".encode() + content.tobytes()
    return hashlib.sha256(content).hexdigest()


def with_decoding(digest: str, decoding: Decoding, *, corrected: bool = False) -> str:
    """Return the digest of a file as it is decoded. It differs wherever the pixels can."""
    if decoding == AS_STORED and not corrected:
        return digest
    text = f"{digest} frame {decoding.frame} bits {decoding.bits}"
    text += f" window {window_text(decoding.window)}" if decoding.window else ""
    text += f" slices {decoding.slices} rule {VOLUME_RULE}" if decoding.slices else ""
    return content_digest((f"{text} corrected" if corrected else text).encode())


def slice_digest(volume: str, place: int) -> str:
    """Return a slice's digest. Images are embedded in this order, so a volume's stay together."""
    return f"{volume[:56]}{place:08x}"
