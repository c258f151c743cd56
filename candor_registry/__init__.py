"""Score frozen image encoders with CANDOR and gate their promotion in MLflow.

The names in ``__all__`` are the whole public Python API. Submodules are internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from candor_registry.errors import CandorError, InputError

if TYPE_CHECKING:
    from candor_registry.config import Config
    from candor_registry.encoders.in_memory import module_candidate
    from candor_registry.metric.api import candor_samples, candor_score, candor_scores
    from candor_registry.metric.score import Score
    from candor_registry.results import Result
    from candor_registry.workflows.evaluate import evaluate

__all__ = [
    "CandorError",
    "Config",
    "InputError",
    "Result",
    "Score",
    "candor_samples",
    "candor_score",
    "candor_scores",
    "evaluate",
    "module_candidate",
]

# Imported on first use, so that `--help` and an MLflow server pay for none of it.
_HOMES = {
    "Config": "config",
    "Result": "results",
    "Score": "metric.score",
    "candor_samples": "metric.api",
    "candor_score": "metric.api",
    "candor_scores": "metric.api",
    "evaluate": "workflows.evaluate",
    "module_candidate": "encoders.in_memory",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
