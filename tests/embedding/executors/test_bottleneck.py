import time

import pytest

from candor_registry.data.images.image_files import ImageFile
from candor_registry.embedding.executors import bottleneck
from candor_registry.embedding.executors.bottleneck import Timing, describe_bottleneck
from candor_registry.encoders.encoder import Encoder


@pytest.mark.parametrize(
    ("timing", "precision", "advice"),
    [
        (Timing("cuda", 60, 40), "float32", "waited for images 60% of the time. More cores"),
        (Timing("cuda", 2, 98), "float32", "--precision float16 would help"),
        (Timing("cuda", 2, 98), "float16", "More GPUs"),
        (Timing("cpu", 2, 98), "float32", "A GPU would help"),
    ],
)
def test_the_advice_fits_the_limit(timing, precision, advice):
    line = describe_bottleneck(215_000, 100, [timing], [precision])

    assert line.startswith("Embedded 215,000 images at 2,150 a second. ")
    assert advice in line
    assert ("float16" in line) == ("float16" in advice)


def test_a_short_embedding_gets_none():
    assert describe_bottleneck(100, 5, [Timing("cuda", 4, 1)], ["float32"]) is None


@pytest.mark.parametrize(
    ("owner", "step", "limit"), [(ImageFile, "load", "Decoding"), (Encoder, "run", "The encoder")]
)
def test_the_slow_step_is_named(files, embed, monkeypatch, caplog, owner, step, limit):
    caplog.set_level("INFO", "candor_registry")
    monkeypatch.setattr(bottleneck, "LONG_SECONDS", 0)
    work = getattr(owner, step)
    monkeypatch.setattr(owner, step, lambda *given: time.sleep(0.1) or work(*given))

    embed(images=files()[:16])

    assert f"{limit} was the limit" in caplog.text
