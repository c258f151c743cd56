"""The embedding loop against one plain forward pass, with the faults that devices have."""

import shutil
from functools import cache, partial
from io import BytesIO

import numpy as np
import pytest
import timm
import torch
from PIL import Image

from candor_registry import CandorError, InputError
from candor_registry.embedding import embedder
from candor_registry.embedding.embedder import Embedder
from candor_registry.embedding.executors import local
from candor_registry.encoders.backends import timm_models
from candor_registry.encoders.encoder import Encoder

CUDA = pytest.param(
    "cuda",
    marks=[pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA")],
)


def plain_vectors(source, images):
    """Return what timm alone gives, in one forward pass."""
    return _forward(source.folder, tuple(each.path.read_bytes() for each in images))


@cache
def _forward(folder, files):
    model = timm.create_model(f"local-dir:{folder}", pretrained=True, num_classes=0).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    with torch.no_grad():
        return model(torch.stack([transform(Image.open(BytesIO(each))) for each in files])).numpy()


@pytest.fixture
def with_hook(monkeypatch):
    """Calls ``hook(source, batch)`` before each forward pass."""

    def install(hook, load=timm_models.load):
        def hooked(source):
            backbone = load(source)
            backbone.module.register_forward_pre_hook(lambda _, given: hook(source, given[0]))
            return backbone

        monkeypatch.setattr(timm_models, "load", hooked)

    return install


@pytest.mark.parametrize("device", ["cpu", CUDA])
@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-4), ("bfloat16", 0.1)])
def test_the_loop_equals_a_plain_forward_pass(files, source, device, precision, tolerance):
    images = [*files(), *files()[:5]]
    expected = plain_vectors(source(), images)

    vectors = Embedder(images, device).embed(source(precision=precision)).vectors

    assert np.abs(vectors - expected).max() <= tolerance * np.abs(expected).max()


def test_every_device_takes_a_part(files, source, monkeypatch, with_hook):
    expected, models = plain_vectors(source(), files()), set()
    monkeypatch.setattr(local, "visible_devices", lambda name: [torch.device("cpu")] * 3)
    run = Encoder.run
    monkeypatch.setattr(
        Encoder,
        "run",
        lambda self, staged: (staged.size > 2 and models.add(self)) or run(self, staged),
    )

    vectors = Embedder(files()).embed(source()).vectors

    assert len(models) == 3
    np.testing.assert_allclose(vectors, expected, atol=1e-5)


@pytest.mark.parametrize(("memory", "decodings"), [(1 << 34, 96), (1 << 20, 288)])
def test_an_image_is_decoded_once_if_the_candidates_fit(
    files, source, encoders, decoded, monkeypatch, memory, decodings
):
    monkeypatch.setattr(embedder, "usable_memory", lambda: memory)
    sources = [source(), source(encoders.keen), source(encoders.blind)]
    together = Embedder(files(), "cpu", upcoming=sources)

    for each in sources:
        np.testing.assert_allclose(
            together.embed(each).vectors, plain_vectors(each, files()), atol=1e-5
        )
    assert len(decoded) == decodings


def test_candidates_that_lack_different_images(files, source, encoders, embed):
    embed(images=files()[:70])
    embed(encoders.keen, images=files()[40:])
    sources = [source(), source(encoders.keen)]
    together = Embedder(files(), "cpu", upcoming=sources)

    for each in sources:
        np.testing.assert_allclose(
            together.embed(each).vectors, plain_vectors(each, files()), atol=1e-5
        )


@pytest.mark.parametrize("broken_first", [True, False])
def test_one_candidate_that_fails_costs_the_other_nothing(
    files, source, encoders, with_hook, broken_first
):
    good, broken = source(), source(encoders.keen)
    expected = plain_vectors(good, files())
    with_hook(lambda each, batch: batch * torch.nan if each == broken and len(batch) > 2 else None)
    order = [broken, good] if broken_first else [good, broken]
    together = Embedder(files(), "cpu", upcoming=order)

    for each in order:
        if each == good:
            np.testing.assert_allclose(together.embed(good).vectors, expected, atol=1e-5)
        else:
            with pytest.raises(
                InputError, match="keen gives values that are not finite for images"
            ):
                together.embed(broken)


@pytest.mark.parametrize("room", [0, 1, 3])
def test_the_batch_shrinks_when_memory_runs_out(files, source, with_hook, room):
    expected, refused = plain_vectors(source(), files()), []

    def cramped(_, batch):
        if len(batch) > room:
            refused.append(len(batch))
            batch.zero_()
            raise torch.OutOfMemoryError("CUDA out of memory")

    with_hook(cramped)
    if room:
        np.testing.assert_allclose(
            Embedder(files(), "cpu").embed(source()).vectors, expected, atol=1e-5
        )
        assert 1 <= len(refused) <= 2
    else:
        with pytest.raises(CandorError, match="even for one image"):
            Embedder(files(), "cpu").embed(source())


@pytest.mark.parametrize(
    ("cores", "memory", "workers", "each"),
    [(1, 1 << 34, 1, 1), (2, 1 << 34, 2, 1), (7, 1 << 34, 3, 3), (6, 1, 1, 6)],
)
def test_workers_share_the_cores_and_give_them_back(
    study, embed, monkeypatch, request, cores, memory, workers, each
):
    study.grow(100)
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(cores)
    monkeypatch.setattr(local, "usable_cores", lambda: cores)
    monkeypatch.setattr(embedder, "usable_memory", lambda: memory)
    seen = {}

    def run(self, staged):
        seen[self] = torch.get_num_threads()
        return np.ones((staged.size, 4), np.float32)

    monkeypatch.setattr(Encoder, "run", run)

    embed()

    assert list(seen.values()) == [each] * workers
    assert torch.get_num_threads() == cores


def test_a_batch_that_does_not_fit_on_the_device_goes_in_parts(files, source, monkeypatch):
    def full(tensor, device):
        raise torch.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr("candor_registry.encoders.staging.to_device", full)

    vectors = Embedder(files(), "cpu").embed(source()).vectors

    np.testing.assert_allclose(vectors, plain_vectors(source(), files()), atol=1e-5)


def test_weights_that_change_before_they_are_loaded_are_not_cached(study, files, source, encoders):
    folder = study.copy_of(encoders.blind)
    found = source(folder)
    shutil.copy(encoders.sharp / "model.safetensors", folder)

    with pytest.raises(CandorError, match="blind changed during the run"):
        Embedder(files(), "cpu").embed(found)
    assert not list((study.folder / "cache").glob("embeddings/*/*.npz"))
