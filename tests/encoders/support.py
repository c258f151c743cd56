import inspect

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file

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
    return encoder.embed([encoder.preprocessor(picture) for picture in pictures])


def assert_same(ours, theirs):
    assert ours.dtype == np.float32
    np.testing.assert_allclose(ours, theirs.detach().numpy(), rtol=1e-4, atol=1e-5)


def rewrite_weights(folder, change, file="model.safetensors"):
    weights = {key: value.clone() for key, value in load_file(folder / file).items()}
    save_file(change(weights), folder / file, {"format": "pt"})


def without(part):
    return lambda weights: {key: value for key, value in weights.items() if part not in key}


def scrambled(model):
    """Fresh norms are the identity and fresh tokens are zero, which would hide a wrong pooling."""
    torch.manual_seed(0)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(0.2 * torch.randn_like(parameter))
    return model.eval()


def saved_as(form):
    """The options that make MLflow save a torch module in this form. Older ones only pickle."""
    import mlflow.pytorch

    if "serialization_format" in inspect.signature(mlflow.pytorch.save_model).parameters:
        return {"serialization_format": form}
    return {} if form == "pickle" else pytest.skip(f"this MLflow cannot save as {form}")
