"""The registry store's entry point. Every MLflow client imports it, so it imports late."""

from typing import Any

SCHEME_PREFIX = "candor+"


def guarded_store(store_uri: str) -> Any:
    """MLflow passes the URI by this name."""
    from candor_mlflow.store import build_store
    from candor_registry.environment import switch_off_telemetry

    switch_off_telemetry()
    return build_store(store_uri[len(SCHEME_PREFIX) :])
