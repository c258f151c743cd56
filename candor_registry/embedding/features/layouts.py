"""Open feature files in whichever layout they have, and choose the column to match them by."""

from pathlib import Path

from candor_registry.data.dataset import Dataset
from candor_registry.data.labels.columns import path_columns
from candor_registry.embedding.features.base import FeatureFile
from candor_registry.embedding.features.folders import SLIDE_SUFFIXES, TILE_FIRST, open_folder
from candor_registry.errors import InputError

FORMS = (
    "Give vectors as a .parquet, .npz or .npy file, or as a folder with a .h5 or .pt file for "
    "each id. Give an encoder as its folder."
)


def why_unreadable(path: Path) -> str | None:
    """Return why a file that exists is no file of vectors, by its name alone."""
    if path.suffix.lower() in SLIDE_SUFFIXES:
        return TILE_FIRST
    return None if path.suffix.lower() in (".npy", ".npz", ".parquet") else FORMS


def open_features(path: Path, key: str) -> FeatureFile:
    """List the ids in a file or folder. ``key`` is the name that their column may have."""
    from candor_registry.embedding.features.npz import open_npz
    from candor_registry.embedding.features.parquet import open_parquet

    if path.is_dir():
        return open_folder(path, key)
    return open_npz(path, key) if path.suffix.lower() == ".npz" else open_parquet(path, key)


def default_key(path: Path, dataset: Dataset) -> str:
    """Return the column that names the cases, or the images, or the only one that both have."""
    from candor_registry.embedding.features.parquet import parquet_columns

    table, settings = dataset.table, dataset.settings
    paths = [settings.path] if settings.path else path_columns(table)
    names = [name for name in (settings.case, *paths[: len(paths) == 1]) if name]
    if path.suffix.lower() == ".parquet" and path.is_file():
        shared = [each for name in parquet_columns(path) for each in table.matching(name)]
        # The images' own vectors, if it has a row for each, and otherwise the cases'.
        in_file = [name for name in reversed(names) if set(table.matching(name)) & set(shared)]
        names = in_file or (shared if len(shared) == 1 and not names else names)
    if not names:
        raise InputError(
            f"{path} is matched to the labels by id. Name the label table's column of ids with "
            "--key, or with `key` in its entry of `candidates`."
        )
    return names[0]
