"""Tell a file or folder of ready vectors from an encoder, by its names alone."""

import os
from itertools import chain, islice
from pathlib import Path

from candor_registry._utils.addresses import is_url

_SUFFIXES = (".npy", ".npz", ".parquet", ".h5", ".hdf5")
_CONFIGS = ("config.json", "open_clip_config.json")
# Not .pt files in subfolders: those are what a training run leaves.
_BAGS = ("*.h5", "*.pt", "*/*.h5", "*/*/*.h5")


def is_plain_folder(name: str) -> bool:
    """Return whether this names a folder that holds no saved model."""
    folder = os.path.expanduser(name)  # noqa: PTH111
    has_config = any(os.path.exists(Path(folder, each)) for each in _CONFIGS)  # noqa: PTH110
    return os.path.isdir(folder) and not has_config  # noqa: PTH112


def names_vectors(name: str) -> bool:
    """Return whether this names a file of vectors, or a folder with a file for each case."""
    if name.lower().endswith(_SUFFIXES) or (is_url(name) and not name.startswith("http")):
        return True
    if not is_plain_folder(name):
        return False
    folder = Path(name).expanduser()
    # One such file alone is more likely a model's weights.
    bags = islice(chain.from_iterable(map(folder.glob, _BAGS)), 2)
    return any(folder.glob("manifest.csv")) or len(list(bags)) == 2
