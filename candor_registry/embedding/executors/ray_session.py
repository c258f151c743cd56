"""Join the Ray cluster at RAY_ADDRESS, or start a private one that talks to nothing else."""

import logging
import os
import signal
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

from candor_registry._utils.environment import temporary_env
from candor_registry._utils.machine import usable_cores
from candor_registry.errors import CandorError, first_line

_QUIET: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
# Despite its name, this keeps a new cluster on the loopback address on every system.
_LOOPBACK = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"

# All of Ray's private names that we rely on. If one moves, patching fails and nothing starts.
CLUSTER_SWITCH = "ray._private.ray_constants.ENABLE_RAY_CLUSTER"
"""Holds what that variable said when Ray was imported."""
API_SERVER = "ray._private.node.Node.start_api_server"
"""Starts a server that asks the clouds' metadata addresses where it runs. No setting stops it."""


@contextmanager
def ray_session() -> Iterator[Any]:
    """Yield the ``ray`` module, connected. A connection that the caller made is left open."""
    import ray

    if ray.is_initialized():
        yield ray
        return
    address = os.environ.get("RAY_ADDRESS", "").strip() or "local"
    on_sigterm = signal.getsignal(signal.SIGTERM)
    try:
        if address == "local":
            start_private_cluster(num_cpus=usable_cores())
        else:
            _check_reachable(address)
            ray.init(address, **_QUIET)
    except Exception as error:
        ray.shutdown()
        problem = "cannot start" if address == "local" else "cannot be reached at RAY_ADDRESS"
        raise CandorError(
            f"Ray {problem} ({first_line(error)}). Check the cluster, or use --engine local."
        ) from error
    try:
        # Ray's own handler calls sys.exit, which would pass for one candidate's failure.
        if on_sigterm is not None and signal.getsignal(signal.SIGTERM) is not on_sigterm:
            signal.signal(signal.SIGTERM, on_sigterm)
        yield ray
    finally:
        ray.shutdown()


def _check_reachable(address: str) -> None:
    """Fail at once on a wrong address, which Ray itself would go on trying for minutes."""
    parts = urlsplit(address if "//" in address else f"//{address}")
    if parts.hostname and parts.port:
        socket.create_connection((parts.hostname, parts.port), timeout=10).close()


def start_private_cluster(**resources: Any) -> Any:
    """Start a cluster on loopback, with no dashboard and no usage statistics, and connect."""
    import ray

    environment = {_LOOPBACK: "0", "RAY_USAGE_STATS_ENABLED": "0"}
    with temporary_env(environment), patch(CLUSTER_SWITCH, False), patch(API_SERVER):
        return ray.init("local", include_dashboard=False, **_QUIET, **resources)
