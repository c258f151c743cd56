"""Time three poolings of one encoder against one.

Usage: python -m benchmarks.poolings FOLDER_OF_IMAGES [IMAGES]

Each run starts with an empty cache, and includes loading the model and checking each pooling.
"""

import sys
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from benchmarks.timing import holds, medians
from candor_registry._utils.environment import temporary_env
from candor_registry._utils.progress import no_progress
from candor_registry.data.images.image_files import ImageFile
from candor_registry.data.images.inspection import inspect_images
from candor_registry.embedding.embedder import Embedder
from candor_registry.encoders.settings import EncoderSettings
from candor_registry.encoders.source import EncoderSource, find_encoder

ENCODER = "facebook/dinov2-small"
POOLINGS = ("default", "mean", "cls+mean")


def embed(images: Sequence[ImageFile], sources: list[EncoderSource]) -> None:
    with tempfile.TemporaryDirectory() as cache, temporary_env({"CANDOR_CACHE_DIR": cache}):
        embedder = Embedder(images, upcoming=sources)
        for source in sources:
            embedder.embed(source)


def main(folder: str, count: str = "400") -> int:
    names = sorted(file.name for file in Path(folder).iterdir())[: int(count)]
    images = inspect_images(names, Path(folder), no_progress, decode=False)
    sources = [find_encoder(ENCODER, EncoderSettings(pooling=each)) for each in POOLINGS]
    embed(images[:4], sources[:1])  # the imports
    runs = partial(embed, images, sources[:1]), partial(embed, images, sources)
    one, three = medians(*runs, rounds=3)
    figures = f"{three:.1f} s for {len(images):,} images, and {one:.1f} s for one pooling"
    return int(not holds(f"{ENCODER}, three poolings", figures, three / one, "at most", 1.15))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
