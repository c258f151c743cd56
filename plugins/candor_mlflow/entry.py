"""The registry store's entry point. Every MLflow client imports it, so it imports late."""

from typing import Any

SCHEME_PREFIX = "candor+"


def guarded_store(store_uri: str) -> Any:
    """Build the store for a ``candor+`` URI, which MLflow passes by this parameter's name."""
    from mlflow.telemetry import set_telemetry_client

    from candor_mlflow.store import build_store
    from candor_registry._utils.environment import switch_off_telemetry

    switch_off_telemetry()
    set_telemetry_client()  # drops the one with which a plain `mlflow server` reports its start
    return build_store(store_uri[len(SCHEME_PREFIX) :])
