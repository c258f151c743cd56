"""Which library a checkpoint is for, and which of its files are needed."""

import json
from collections.abc import Collection
from fnmatch import fnmatch
from pathlib import Path
from typing import Any, Literal

from candor_registry.errors import InputError, first_line

Library = Literal["timm", "transformers"]

CONFIG = "config.json"
_SETTINGS_FILES = (CONFIG, "preprocessor_config.json", "processor_config.json")
# In order of preference: safetensors first.
_WEIGHTS = (
    ("model.safetensors",),
    ("model.safetensors.index.json", "model-*-of-*.safetensors"),
    ("pytorch_model.bin",),
    ("pytorch_model.bin.index.json", "pytorch_model-*-of-*.bin"),
    ("model.pth",),
)


def needed_files(name: str, available: Collection[str]) -> list[str]:
    patterns = next((patterns for patterns in _WEIGHTS if patterns[0] in available), None)
    if CONFIG not in available or patterns is None:
        raise InputError(
            f"{name} is not a saved timm or transformers model: it needs {CONFIG} and "
            "model.safetensors or pytorch_model.bin."
        )
    wanted = (*_SETTINGS_FILES, *patterns)
    return sorted(file for file in available if any(fnmatch(file, each) for each in wanted))


def read_config(name: str, folder: Path) -> dict[str, Any]:
    try:
        config = json.loads((folder / CONFIG).read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"The {CONFIG} of {name} cannot be read: {first_line(error)}") from error
    return config if isinstance(config, dict) else {}


def library_of(name: str, folder: Path) -> Library:
    config = read_config(name, folder)
    if "architecture" in config:
        return "timm"
    if "model_type" in config:
        return "transformers"
    raise InputError(
        f"The {CONFIG} of {name} is neither timm's (`architecture`) nor transformers' "
        "(`model_type`). Save the model with one of those libraries."
    )
