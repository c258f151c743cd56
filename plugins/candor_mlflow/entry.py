"""The registry store's entry point. Every MLflow client imports it, so it imports late."""

import os
from typing import Any

SCHEME_PREFIX = "candor+"
# `mlflow server` sets this for its workers.
SERVER_REGISTRY_URI = "_MLFLOW_SERVER_REGISTRY_STORE"


def check_mlflow_release() -> None:
    """Refuse an MLflow that will do for the commands, but whose store cannot carry the guard."""
    from importlib.metadata import version

    from candor_registry.errors import InputError

    installed = version("mlflow")
    if tuple(map(int, installed.split(".")[:2])) < (3, 13):
        raise InputError(
            f"The gate inside the server needs MLflow 3.13 or later, and this is {installed}. "
            "Upgrade it, or run the server from an environment of its own."
        )


def guarded_store(store_uri: str) -> Any:
    """Build the store for a ``candor+`` URI, which MLflow passes by this parameter's name."""
    from mlflow.telemetry import set_telemetry_client

    from candor_registry._utils.environment import switch_off_telemetry

    switch_off_telemetry()
    set_telemetry_client()  # drops the one with which a plain `mlflow server` reports its start
    check_mlflow_release()
    from candor_mlflow.store import build_store

    return build_store(store_uri[len(SCHEME_PREFIX) :])


def guard_this_server() -> None:
    """In a worker of a guarded server, guard the route that goes around the registry store."""
    uri = os.environ.get(SERVER_REGISTRY_URI, "")
    if uri.startswith(SCHEME_PREFIX):
        check_mlflow_release()
        from mlflow.environment_variables import MLFLOW_ENABLE_WORKSPACES

        if MLFLOW_ENABLE_WORKSPACES.get():
            from candor_mlflow.workspaces import guard_workspace_deletion

            guard_workspace_deletion(uri[len(SCHEME_PREFIX) :])


# On import, since a worker builds its store only for its first request to the registry.
guard_this_server()
