"""What it takes to repeat a run. It holds no folder and no cell, as either can name a patient."""

import platform
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import yaml

from candor_registry.config import Config
from candor_registry.data.set_settings import SetSettings
from candor_registry.data.settings import NONE, DataSettings
from candor_registry.encoders.settings import Candidate
from candor_registry.results import CandidateResult

_LIBRARIES = ("candor-registry", "torch", "timm", "transformers", "open-clip-torch", "pillow")


@cache
def software() -> str:
    """Return the versions of Python and of the libraries that can change a score."""
    found = []
    for name in (*_LIBRARIES, "pydicom", "numpy"):
        with suppress(PackageNotFoundError):
            found.append(f"{name} {version(name)}")
    return ", ".join([*found, f"Python {platform.python_version()} on {platform.system()}"])


def _data(settings: DataSettings) -> dict[str, Any]:
    data = settings.model_dump(mode="json", exclude_defaults=True)
    for section in (data, *data.get("join", ())):
        for key in section.keys() & {"labels", "images", "suite", "table", "boxes"}:
            section[key] = Path(section[key]).name or "."
    if settings.images and settings.labels and settings.images == settings.labels.parent:
        del data["images"]
    if settings.where:
        data["where"] = dict.fromkeys(settings.where, "WITHHELD")
    return data


def _test_set(settings: SetSettings) -> dict[str, Any]:
    findings = {
        name: source.model_dump(mode="json", exclude_none=True) if source else NONE
        for name, source in settings.findings.items()
    }
    return {"name": settings.name, **_data(settings), "findings": findings}


def _candidate(given: Candidate, result: CandidateResult) -> dict[str, Any]:
    encoder = str(result.encoder)
    if given.is_in_mlflow and result.version:
        encoder = f"models:/{result.model}/{result.version}"
    elif not result.revision:  # it failed, so this is what the user typed
        encoder = Path(encoder).name if Path(encoder).is_absolute() else encoder
    elif "/" in encoder:  # of a folder or a file, a record keeps the name alone
        encoder = f"{encoder}@{result.revision}"
    patients = given.training_list.name if given.training_list else given.training_patients
    extras = {"name": given.name, "training_patients": patients}
    return {"encoder": encoder, **given.changed(), **{k: v for k, v in extras.items() if v}}


def config_text(config: Config, candidates: Sequence[tuple[Candidate, CandidateResult]]) -> str:
    """Return a candor.yaml with the rule spelled out and each Hub encoder pinned to its commit."""
    content = {
        **({"model": config.model} if config.model else {}),
        "data": [_test_set(each) for each in config.test_sets] or _data(config.data),
        "findings": {
            name: each.model_dump(mode="json", exclude_none=True)
            for name, each in config.findings.items()
        },
        "candidates": [_candidate(*each) for each in candidates],
        "gate": config.gate.model_dump(mode="json", exclude_none=True),
    }
    return yaml.safe_dump(
        content, sort_keys=False, allow_unicode=True, default_flow_style=None, width=100
    )
