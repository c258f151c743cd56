"""Choose between the CPU's passes and the GPUs' pass."""

from typing import Any

from candor_registry.errors import InputError
from candor_registry.metric.backends.counts import Float32Pass
from candor_registry.metric.discordance import work_of
from candor_registry.metric.inputs import Integers

# Under this much work, the CPU is done before torch has loaded and started a GPU.
_GPU_FROM = 20_000**2 * 24
_DEVICES = ("auto", "cpu", "cuda", "mps")


def gpu_pass(device: str, sites: Integers, findings: int) -> Float32Pass | None:
    """Return the pass on the GPUs that ``device`` names, or None where the CPU should score.

    It is None too on a machine without a GPU: with Ray, ``device`` may be on other machines alone.
    """
    if device in ("cpu", "mps") or (device == "auto" and work_of(sites, findings) < _GPU_FROM):
        return None
    from candor_registry.metric.backends.torch_pass import cuda_pass

    return cuda_pass(device)


def requested_pass(
    device: Any, embeddings: Any, sites: Integers, findings: int
) -> Float32Pass | None:
    """Return the pass for a public function's ``device``. None stands for the embeddings' own."""
    if device is None:
        device = embeddings.device if getattr(embeddings, "is_cuda", False) else "cpu"
    name = str(device)
    kind, _, index = name.partition(":")
    if kind not in _DEVICES or (name != kind and not index.isdecimal()):
        raise InputError(f'device must be "auto", "cpu", "cuda" or like "cuda:1", but is {name!r}.')
    chosen = gpu_pass(name if kind == "cuda" else kind, sites, findings)
    if kind == "cuda" and chosen is None:
        raise InputError(f'torch finds no {name} device on this machine. Use device="auto".')
    return chosen
