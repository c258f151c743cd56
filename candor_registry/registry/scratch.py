"""Temporary folders for what is downloaded from MLflow, and the digest of a model in one."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import mlflow

from candor_registry._utils.digests import files_digest, files_under


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="candor-") as folder:
        yield Path(folder)


def download_model(uri: str, scratch: Path) -> Path:
    """Download a model's files into ``scratch``, and return the folder that holds them."""
    found = Path(mlflow.artifacts.download_artifacts(artifact_uri=uri, dst_path=str(scratch)))
    return found if found.is_dir() else scratch


def folder_digest(folder: Path) -> str:
    # Loading a model from a local store leaves these beside its files.
    return files_digest(
        folder,
        (
            name
            for name in files_under(folder)
            if name != "registered_model_meta" and "__pycache__" not in name.split("/")
        ),
    )
