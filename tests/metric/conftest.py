import pytest
import torch

from candor_registry._utils.devices import visible_devices
from candor_registry.metric import api
from candor_registry.metric.backends.numba_pass import numba_pass
from candor_registry.metric.backends.torch_pass import torch_pass

CUDA = pytest.param(
    "cuda",
    marks=[pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA")],
)


@pytest.fixture(params=["numba", "torch on two CPUs", CUDA])
def float32_pass(request):
    if request.param == "numba":
        return numba_pass
    return torch_pass(visible_devices("cuda" if request.param == "cuda" else "cpu") * 2)


@pytest.fixture(params=["float64", "numba", "torch"])
def every_pass(request, monkeypatch):
    """Makes the public functions take one way of counting, whatever the size."""
    passes = {"float64": None, "numba": numba_pass, "torch": torch_pass(visible_devices("auto"))}
    monkeypatch.setattr(api, "requested_pass", lambda *_: passes[request.param])
