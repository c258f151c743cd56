"""Find and compare the samples. Each folder holds what one release wrote first."""

import json
from pathlib import Path

import pytest

from candor_registry.gate.stored import StoredModel, StoredVersion

SAMPLES = Path(__file__).parent / "samples"
FIRST = SAMPLES / "first"
SECOND = SAMPLES / "second"


def stored_tags(file):
    """A registered model and its version, as the registry held them."""
    held = json.loads(file.read_bytes())
    return (
        StoredModel(held["model"], held["model_tags"]),
        StoredVersion(held["location"], held["version_tags"]),
    )


def assert_keeps(now, frozen, place=""):
    """Every frozen field is still there, with its value. Wording and new fields are free."""
    if isinstance(frozen, dict):
        for key in frozen.keys() - {"reasons", "next_steps", "notes", "reading"}:
            assert key in now, f"{place}.{key} is gone"
            assert_keeps(now[key], frozen[key], f"{place}.{key}")
    elif isinstance(frozen, list):
        for each, its in zip(now, frozen, strict=True):
            assert_keeps(each, its, place)
    else:
        assert now == pytest.approx(frozen, abs=1e-6), f"{place} is {now!r}, not {frozen!r}"
