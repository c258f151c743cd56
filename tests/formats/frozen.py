"""Where the samples lie. Each folder holds what one release wrote first."""

import json
from pathlib import Path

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
