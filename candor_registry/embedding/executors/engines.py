"""Choose where embedding runs: in this process, or on Ray, which is an extra."""

from contextlib import AbstractContextManager, closing, nullcontext
from importlib.util import find_spec
from typing import Literal

from candor_registry.embedding.executors.ray_cluster import RayCluster
from candor_registry.errors import InputError

Engine = Literal["local", "ray"]


def check_ray(device: str) -> None:
    """Raise if Ray is not installed, or cannot use the device."""
    if find_spec("ray") is None:
        raise InputError("--engine ray needs Ray. Install candor-registry[ray].")
    if device == "mps":
        raise InputError("Ray does not hand out MPS devices. Use --engine local or --device cpu.")


def open_cluster(engine: Engine, device: str) -> AbstractContextManager[RayCluster | None]:
    """Return a context that gives the cluster for `Embedder`, or None for the local engine."""
    return nullcontext() if engine == "local" else closing(RayCluster(device))
