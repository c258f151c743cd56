import numpy as np
from PIL import Image

from candor_registry.encoders.encoder import load_encoder
from candor_registry.encoders.settings import EncoderSettings
from candor_registry.encoders.source import find_encoder

_rng = np.random.default_rng(0)
PICTURES = [
    Image.fromarray(_rng.integers(0, 256, (9, 9, 3), dtype=np.uint8)).resize(size)
    for size in [(300, 260), (90, 140)]
]


def our_vectors(name, device="cpu", pictures=PICTURES, **settings):
    encoder = load_encoder(find_encoder(str(name), EncoderSettings(**settings)), device)
    return encoder.embed([encoder.preprocess(picture) for picture in pictures])


def assert_same(ours, theirs):
    assert ours.dtype == np.float32
    np.testing.assert_allclose(ours, theirs.detach().numpy(), rtol=1e-4, atol=1e-5)
