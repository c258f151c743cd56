"""Settings that dependencies read from the environment."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

_NO_TELEMETRY = {
    "GX_ANALYTICS_ENABLED": "false",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    # Otherwise the server downloads a list of language models' prices.
    "MLFLOW_MODEL_CATALOG_URI": "",
    "RAY_USAGE_STATS_ENABLED": "0",
    # Otherwise transformers asks a conversion service for safetensors of pickled checkpoints.
    "DISABLE_SAFETENSORS_CONVERSION": "true",
}


def switch_off_telemetry() -> None:
    """Keep dependencies from calling home. Call it early: some read these only on import."""
    for name, value in _NO_TELEMETRY.items():
        os.environ.setdefault(name, value)
    # In a user's own program, timm or transformers may have imported the Hub client already.
    hub: Any = sys.modules.get("huggingface_hub.constants")
    if hub and os.environ["HF_HUB_DISABLE_TELEMETRY"] == "1":
        hub.HF_HUB_DISABLE_TELEMETRY = True


def _apply(values: Mapping[str, str | None]) -> None:
    for name, value in values.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


@contextmanager
def temporary_env(values: Mapping[str, str | None]) -> Iterator[None]:
    """Set environment variables for the length of a block. None unsets one."""
    before = {name: os.environ.get(name) for name in values}
    _apply(values)
    try:
        yield
    finally:
        _apply(before)
