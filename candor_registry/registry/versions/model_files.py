"""A version's files: writing an encoder as an MLflow model, and reading any version's back."""

import warnings
from importlib.metadata import version as installed_version
from pathlib import Path
from typing import Any

import mlflow
import yaml

from candor_registry.data.images.pixels import Decoding
from candor_registry.data.images.stored_decoding import read_decoding, write_decoding
from candor_registry.encoders.package import read_package, write_package
from candor_registry.encoders.source import EncoderSource
from candor_registry.registry.client import Version
from candor_registry.registry.scratch import download_model, folder_digest, scratch_folder

# Logged models name this module, so it can never move.
_LOADER = "candor_mlflow.encoder_model"
_PACKAGE = "data/encoder"


def save_model(
    source: EncoderSource,
    folder: Path,
    run_id: str,
    model_id: str | None,
    *,
    store_weights: bool = False,
) -> None:
    """Save the encoder as a pyfunc model, adding no code and no pickle to its checkpoint."""
    import numpy as np
    from mlflow.models import Model, ModelSignature
    from mlflow.types import ColSpec, Schema, TensorSpec
    from mlflow.types.schema import AnyType

    signature = ModelSignature(
        inputs=Schema([ColSpec("string", "path"), ColSpec(AnyType(), "case", required=False)]),
        outputs=Schema([TensorSpec(np.dtype(np.float32), (-1, -1))]),
    )
    requirements = [
        f"{name}=={installed_version(name).partition('+')[0]}"
        for name in ("candor-registry", "torch", "torchvision", "pillow", source.distribution)
    ]
    with scratch_folder() as scratch, warnings.catch_warnings():
        # An example would be a patient's image.
        warnings.filterwarnings("ignore", ".*An input example was not provided")
        package = scratch / Path(_PACKAGE).name
        write_package(source, package, store_weights=store_weights)
        mlflow.pyfunc.save_model(
            path=str(folder),
            loader_module=_LOADER,
            data_path=str(package),
            mlflow_model=Model(run_id=run_id, model_id=model_id),
            signature=signature,
            pip_requirements=requirements,
        )


def save_decoding(decoding: Decoding, folder: Path) -> None:
    write_decoding(decoding, folder / _PACKAGE)


def decoding_in(folder: Path) -> Decoding:
    return read_decoding(folder / _PACKAGE)


def download(version: Version, scratch: Path) -> Path:
    """Download the version's files, and return the folder that holds them."""
    return download_model(version.download_uri, scratch)


def current_digest(version: Version) -> str:
    with scratch_folder() as scratch:
        return folder_digest(download(version, scratch))


def _section_in(folder: Path, name: str) -> dict[str, Any]:
    try:
        return dict(yaml.safe_load((folder / "MLmodel").read_bytes())[name])
    except (OSError, yaml.YAMLError, KeyError, TypeError, ValueError):
        return {}


def flavours_in(folder: Path) -> dict[str, Any]:
    """Return the folder's MLflow flavours, which are none if it is not a model."""
    return _section_in(folder, "flavors")


def metadata_in(folder: Path) -> dict[str, Any]:
    """Return what the model was logged with as ``metadata``."""
    return _section_in(folder, "metadata")


def our_encoder_in(folder: Path) -> EncoderSource | None:
    """Return the encoder if we logged these files, and loading them runs no other code."""
    flavours = flavours_in(folder)
    pyfunc = flavours.get("python_function")
    if len(flavours) != 1 or not isinstance(pyfunc, dict) or pyfunc.get("code"):
        return None
    ours = (pyfunc.get("loader_module"), pyfunc.get("data")) == (_LOADER, _PACKAGE)
    return read_package(folder / _PACKAGE) if ours else None
