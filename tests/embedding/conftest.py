from contextlib import contextmanager

import pytest

from candor_registry._utils.progress import no_progress
from candor_registry.data.images.image_files import ImageFile
from candor_registry.data.images.inspection import inspect_images
from candor_registry.embedding.embedder import Embedder
from candor_registry.encoders.settings import EncoderSettings
from candor_registry.encoders.source import find_encoder


@pytest.fixture
def files(study):
    return lambda: inspect_images(list(study.table.path), study.folder, no_progress, decode=False)


@pytest.fixture
def source(encoders):
    return lambda folder=encoders.sharp, **given: find_encoder(
        str(folder), EncoderSettings(**given)
    )


@pytest.fixture
def decoded(monkeypatch):
    """The names of the images that were decoded."""
    names, load = [], ImageFile.load
    monkeypatch.setattr(ImageFile, "load", lambda self: names.append(self.name) or load(self))
    return names


@pytest.fixture
def embed(files, source, decoded):
    """Returns the vectors, and how many images were decoded for them."""

    def run(*folder, images=None, each_batch=lambda done: None, **settings):
        @contextmanager
        def track(description, total):
            yield each_batch

        decoded.clear()
        embedder = Embedder(images or files(), "cpu", track)
        return embedder.embed(source(*folder, **settings)).vectors, len(decoded)

    return run
