"""Inspect a checkpoint without loading it: its library, files, own code and licence."""

import json
import re
from collections.abc import Collection, Sequence
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import yaml

from candor_registry.encoders.backends import BACKENDS, CONFIG, OPEN_CLIP_CONFIG
from candor_registry.errors import InputError, first_line, format_list

PROCESSOR_CONFIGS = ("preprocessor_config.json", "processor_config.json")
MODEL_CARD = "README.md"
_SHARDS = {
    "model.safetensors.index.json": "model-*-of-*.safetensors",
    "pytorch_model.bin.index.json": "pytorch_model-*-of-*.bin",
}


def needed_files(name: str, available: Collection[str], *, code: bool = False) -> list[str]:
    """Choose the files to load: a config, one form of the weights, and any code if ``code``."""
    layouts = ((b.config, w) for b in BACKENDS.values() if b.config for w in b.weights)
    layout = next((each for each in layouts if set(each) <= set(available)), None)
    if layout is None:
        raise InputError(
            f"{name} is not a saved timm, transformers or open_clip model: it needs {CONFIG} with "
            f"model.safetensors or pytorch_model.bin, or {OPEN_CLIP_CONFIG} with its weights."
        )
    if "adapter_config.json" in available:
        raise InputError(
            f"{name} holds a PEFT adapter beside its weights. Merge the two with "
            "`merge_and_unload()`, and save the result to a new folder."
        )
    wanted = [*layout, *(_SHARDS[file] for file in layout if file in _SHARDS)]
    if CONFIG in layout:
        wanted += [*PROCESSOR_CONFIGS, "*.py"] if code else PROCESSOR_CONFIGS
    return sorted(
        file for file in available if "/" not in file and any(fnmatch(file, w) for w in wanted)
    )


def weights_file(files: Collection[str]) -> str:
    """Return the file that holds the weights, or the first of their shards."""
    return next(file for file in sorted(files) if not file.endswith((".json", ".py")))


def read_config(name: str, folder: Path, file: str = CONFIG) -> dict[str, Any]:
    try:
        config = json.loads((folder / file).read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"The {file} of {name} cannot be read: {first_line(error)}") from error
    return config if isinstance(config, dict) else {}


def check_shards(name: str, folder: Path, files: Collection[str]) -> None:
    for index in (file for file in files if file.endswith(".index.json")):
        shards = set(read_config(name, folder, index).get("weight_map", {}).values())
        if absent := sorted(shards - set(files)):
            raise InputError(f"{name} lacks {format_list(absent, 3)}. Use a complete checkpoint.")


def missing_weights(name: str, keys: Sequence[str], fix: str = "") -> InputError:
    """Build the error for a checkpoint that lacks these weights."""
    return InputError(
        f"The checkpoint of {name} lacks weights that its embedding needs: {format_list(keys, 3)}. "
        f"They would be random. Use a complete checkpoint{fix}."
    )


def library_of(name: str, folder: Path, files: Collection[str]) -> str:
    """Return the key in `BACKENDS` of the library that saved the checkpoint."""
    for library, backend in BACKENDS.items():
        config, key = backend.config or "", backend.config_key
        if config in files and (key is None or key in read_config(name, folder, config)):
            return library
    raise InputError(
        f"The {CONFIG} of {name} is neither timm's (`architecture`) nor transformers' "
        "(`model_type`). Save the model with one of those libraries."
    )


def remote_code_classes(name: str, folder: Path, files: Collection[str]) -> list[str]:
    """Return the classes that a transformers checkpoint wants loaded from its own code."""
    maps = [
        read_config(name, folder, file).get("auto_map") or {}
        for file in (CONFIG, *PROCESSOR_CONFIGS)
        if file in files
    ]
    loaded = ("AutoConfig", "AutoModel", "AutoImageProcessor", "AutoFeatureExtractor")
    return [str(each[auto]) for each in maps for auto in loaded if auto in each]


def read_licence(folder: Path) -> str | None:
    """Return the licence that the model card declares, if any."""
    try:
        card = (folder / MODEL_CARD).read_text(encoding="utf-8-sig", errors="replace")
        header = re.match(r"\s*---\s*\n(.*?)\n---", card, re.S)
        fields = yaml.load(header[1], yaml.BaseLoader) if header else None
    except (OSError, yaml.YAMLError):
        return None
    if not isinstance(fields, dict):
        return None
    declared = fields.get("license_name") or fields.get("license")
    names = declared if isinstance(declared, list) else [declared]
    return ", ".join(each for each in names if isinstance(each, str))[:200] or None
