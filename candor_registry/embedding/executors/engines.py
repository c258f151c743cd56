"""Choose where embedding runs: in this process, or on Ray, which is an extra."""

from contextlib import AbstractContextManager, closing, nullcontext
from importlib.util import find_spec
from typing import Literal

from candor_registry.embedding.executors.ray_cluster import RayCluster
from candor_registry.errors import InputError

Engine = Literal["local", "ray"]


def check_ray(device: str) -> None:
    if find_spec("ray") is None:
        raise InputError("--engine ray needs Ray. Install candor-registry[ray].")
    if device == "mps":
        raise InputError("Ray does not hand out MPS devices. Use --engine local or --device cpu.")


def open_cluster(engine: Engine, device: str) -> AbstractContextManager[RayCluster | None]:
    return nullcontext() if engine == "local" else closing(RayCluster(device))
