"""Use a version that a team logged itself as an encoder. Its code runs only when it embeds."""

import importlib
import shutil
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import mlflow
from pydantic import ValidationError

from candor_registry.encoders.checkpoint import PROCESSOR_CONFIGS
from candor_registry.encoders.settings import EncoderSettings
from candor_registry.encoders.source import EncoderSource, check_settings, from_folder, from_hub
from candor_registry.errors import InputError
from candor_registry.registry.versions.model_files import metadata_in

_FROM_METADATA = ("image_size", "mean", "std")


def foreign_encoder(
    uri: str, folder: Path, flavours: dict[str, Any], digest: str, settings: EncoderSettings
) -> EncoderSource:
    """Return the encoder in ``folder``, a scratch copy of a version's files with that digest."""
    if "transformers" in flavours:
        return _transformers_source(uri, folder, flavours["transformers"], settings)
    if "pytorch" in flavours:
        library, load = "pytorch", _load_module
        settings = _with_metadata(uri, folder, settings)
    elif "python_function" in flavours:
        library, load = "pyfunc", _load_pyfunc
    else:
        raise InputError(
            f"{uri} cannot be scored in place: its files hold no MLflow model of the pytorch, "
            "transformers or pyfunc flavour. Log it as one of those."
        )
    check_settings(uri, library, settings)
    restore = partial(_load_with_own_code, load, folder, flavours)
    return EncoderSource(uri, digest, False, folder, (), library, settings, restore=restore)


def _with_metadata(uri: str, folder: Path, settings: EncoderSettings) -> EncoderSettings:
    """Return the settings, with the model's own size, mean and std where none is given."""
    stated = {key: value for key, value in metadata_in(folder).items() if key in _FROM_METADATA}
    try:
        return EncoderSettings.model_validate(stated | settings.changed())
    except ValidationError as error:
        problem = error.errors()[0]
        key, why = problem["loc"][0], problem["msg"].removeprefix("Value error, ")
        raise InputError(
            f"The {key} in the metadata of {uri} cannot be used ({why}). "
            f"Give this candidate its {key}, in candor.yaml or by the flag."
        ) from None


def _transformers_source(
    uri: str, folder: Path, flavour: dict[str, Any], settings: EncoderSettings
) -> EncoderSource:
    """Return the flavour's checkpoint, since its pipeline would give a head's output."""
    if "peft_adaptor" in flavour:
        raise InputError(
            f"{uri} is a PEFT adapter. Merge it with `merge_and_unload()`, and log the result."
        )
    if "model_binary" not in flavour:
        repository = flavour.get("source_model_name")
        revision = flavour.get("source_model_revision")
        if not revision or flavour.get("image_processor_name", repository) != repository:
            raise InputError(f"{uri} holds no weights. Log it with save_pretrained=True.")
        return from_hub(str(repository), revision, settings)
    checkpoint = folder / "model"
    for component in ("feature_extractor", "processor", "image_processor"):
        saved = folder / "components" / component
        for file in [*(saved / name for name in PROCESSOR_CONFIGS), *saved.glob("*.py")]:
            if file.is_file():
                shutil.copyfile(file, checkpoint / file.name)
    return from_folder(uri, checkpoint, settings)


def _load_module(folder: Path) -> Any:
    import torch

    # A module saved on a GPU must load on a machine without one.
    return mlflow.pytorch.load_model(str(folder), map_location=torch.device("cpu"))


def _load_pyfunc(folder: Path) -> Any:
    return mlflow.pyfunc.load_model(str(folder))


def _load_with_own_code(load: Callable[[Path], Any], folder: Path, flavours: dict[str, Any]) -> Any:
    """Load a model, first forgetting any modules of the same names from another version's code."""
    names = {
        path.stem
        for flavour in flavours.values()
        if isinstance(flavour, dict) and flavour.get("code")
        for path in (folder / flavour["code"]).glob("*")
    }
    for module in [name for name in sys.modules if name.partition(".")[0] in names]:
        del sys.modules[module]
    importlib.invalidate_caches()
    return load(folder)
