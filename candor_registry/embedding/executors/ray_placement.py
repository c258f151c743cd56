"""Reserve the GPUs or cores of a Ray cluster that are free, all at once and by a deadline."""

import logging
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

from candor_registry.errors import CandorError, InputError, pluralise

logger = logging.getLogger(__name__)

CORES_PER_ACTOR = 4  # without GPUs; one forward pass gains little from more
SECONDS_PER_NOTICE = 30
WAIT_VARIABLE, ACTORS_VARIABLE = "CANDOR_RAY_WAIT", "CANDOR_RAY_ACTORS"
_DEFAULT_WAIT = 1800
_SECONDS_PER_TRY = 5
_SECONDS_PER_LOOK = 0.2


class Placement(NamedTuple):
    """Where one actor runs."""

    has_gpu: bool
    cores: int
    """Those that it may decode on. A GPU actor reserves none, so it never waits for one."""
    options: dict[str, Any]
    """The keywords that put a Ray actor there."""


def _whole_number(variable: str, least: int) -> int | None:
    text = os.environ.get(variable, "").strip()
    if text and not (text.isdecimal() and int(text) >= least):
        raise InputError(f"{variable} must be a whole number from {least}, but is {text!r}.")
    return int(text) if text else None


class _Offer:
    """The resource that the actors need, and how much of it each takes on an idle cluster."""

    def __init__(self, ray: Any, device: str) -> None:
        self._ray = ray
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        sizes = [(int(node.get("GPU", 0)), int(node.get("CPU", 0))) for node in nodes]
        self.resource = "GPU" if device != "cpu" and any(gpus for gpus, _ in sizes) else "CPU"
        self.cores_per_gpu = min((cores // gpus for gpus, cores in sizes if gpus), default=0)
        self._amounts = []
        for gpus, cores in sizes:
            if self.resource == "GPU":
                self._amounts += [1] * gpus
            elif actors := -(-cores // CORES_PER_ACTOR):
                self._amounts += [cores // actors] * actors
        if device == "cuda" and self.resource != "GPU":
            raise InputError("The Ray cluster has no GPU. Use --device auto or cpu.")
        if not self._amounts:
            raise CandorError("The Ray cluster offers no CPU or GPU. Start a worker node.")

    def __str__(self) -> str:
        return pluralise(sum(self._amounts), "GPU" if self.resource == "GPU" else "core")

    def free(self) -> int:
        return int(self._ray.available_resources().get(self.resource, 0))

    def free_amounts(self) -> list[int]:
        """Return what each actor could take now."""
        left, amounts = self.free(), []
        for amount in self._amounts:
            amounts.append(min(amount, left))
            left -= amounts[-1]
        return [amount for amount in amounts if amount]


def _wait_for_group(ray: Any, offer: _Offer) -> Any:
    """Return a placement group of what is free. While it waits, it holds nothing."""
    wait, most = _whole_number(WAIT_VARIABLE, 0), _whole_number(ACTORS_VARIABLE, 1)
    wait = _DEFAULT_WAIT if wait is None else wait
    limit, started, notices = most, time.monotonic(), 0
    while True:
        if amounts := offer.free_amounts()[:limit]:
            group = ray.util.placement_group([{offer.resource: amount} for amount in amounts])
            with ExitStack() as unless_ready:
                unless_ready.callback(ray.util.remove_placement_group, group)
                if group.wait(_SECONDS_PER_TRY):
                    unless_ready.pop_all()
                    return group
            # Another run was quicker, or what is free lies in pieces too small.
            limit = len(amounts) * 3 // 4 or most
        waited = time.monotonic() - started
        if waited >= wait:
            raise CandorError(
                f"Other jobs still hold the Ray cluster's {offer} after {wait} s. Run it again "
                f"later, raise {WAIT_VARIABLE}, or use --engine local."
            )
        if waited >= notices * SECONDS_PER_NOTICE:
            notices += 1
            left = wait - waited
            logger.info("Other jobs hold the Ray cluster's %s. Waiting up to %d s.", offer, left)
        time.sleep(_SECONDS_PER_LOOK)


@contextmanager
def reserve(ray: Any, device: str) -> Iterator[list[Placement]]:
    """Yield a placement for each actor, on whatever is free, and give it all back afterwards."""
    from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

    offer = _Offer(ray, device)
    group, has_gpu = _wait_for_group(ray, offer), offer.resource == "GPU"
    try:
        amounts = [int(bundle[offer.resource]) for bundle in group.bundle_specs]
        logger.info("Taking %d of the Ray cluster's %s.", sum(amounts), offer)
        yield [
            Placement(
                has_gpu,
                offer.cores_per_gpu if has_gpu else amount,
                {
                    "num_gpus": int(has_gpu),
                    "num_cpus": 0 if has_gpu else amount,
                    "scheduling_strategy": PlacementGroupSchedulingStrategy(group, index),
                },
            )
            for index, amount in enumerate(amounts)
        ]
    finally:
        ray.util.remove_placement_group(group)
    # Ray's counts lag, and the next encoder would take only the part that is back by then.
    deadline = time.monotonic() + _SECONDS_PER_TRY
    while offer.free() < sum(amounts) and time.monotonic() < deadline:
        time.sleep(_SECONDS_PER_LOOK)
