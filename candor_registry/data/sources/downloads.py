"""Local copies of the label and feature files at addresses, renewed only when those change."""

import os
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import BinaryIO, cast

import platformdirs

from candor_registry._utils.addresses import address_text, is_address
from candor_registry._utils.digests import digest_of
from candor_registry.data.sources.object_store import StoredObject, download, list_objects
from candor_registry.errors import CandorError, DataError

DOWNLOAD_DIR = "CANDOR_DOWNLOAD_DIR"
_FORMAT = "v1"
_THREADS = 8


def download_folder() -> Path:
    """Return the folder of copies. They name patients, so it is apart from the shareable cache."""
    chosen = os.environ.get(DOWNLOAD_DIR)
    default = platformdirs.user_cache_path("candor-registry-downloads")
    return (Path(chosen).expanduser() if chosen else default).absolute() / _FORMAT


def private_folder(*key: str) -> Path:
    """Create the folder for what this key stands for, which only the user can read."""
    folder = download_folder() / digest_of(key)[:24]
    try:
        download_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.mkdir(exist_ok=True)
    except OSError as error:
        raise CandorError(
            f"{download_folder()} cannot be written ({error.strerror}). Set {DOWNLOAD_DIR}."
        ) from error
    return folder


def local_copy(path: Path) -> Path:
    """Return a local path as it is, and for an address, a current copy of its file or folder."""
    if not is_address(path):
        return path
    if not (objects := list_objects(path)):
        raise DataError(f"There is nothing at {address_text(path)}. Check the address.")
    folder = private_folder("address", address_text(path))
    # Each object is kept under its stamp, and a tree of links shows one listing of them. So a run
    # never reads a mix of two states, and one changed object is one download.
    kept = {each: folder / "objects" / _name_of(each, objects[each]) for each in objects}
    tree = folder / "trees" / digest_of(sorted(each.name for each in kept.values()))[:24]
    if not tree.is_dir():
        with ThreadPoolExecutor(_THREADS) as pool:
            list(pool.map(_fetch, objects, objects.values(), kept.values()))
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            for each, file in kept.items():
                link = Path(scratch, "tree", each.relative_to(path.parent))
                link.parent.mkdir(parents=True, exist_ok=True)
                link.hardlink_to(file)
            publish_folder(Path(scratch, "tree"), tree)
        for old in {*(folder / "objects").glob("*.object")} - {*kept.values()}:
            old.unlink(missing_ok=True)
    return tree / path.name


def _name_of(path: Path, stored: StoredObject) -> str:
    return f"{digest_of([str(path), stored.stamp or os.urandom(16).hex()])[:32]}.object"


def _fetch(path: Path, stored: StoredObject, file: Path) -> None:
    if file.exists():
        return
    file.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=file.parent) as scratch:
        with Path(scratch, "part").open("wb") as target:
            download(path, stored, cast(BinaryIO, target))
        Path(scratch, "part").chmod(0o400)  # an edit here would pass for the object's content
        Path(scratch, "part").replace(file)


def publish_folder(made: Path, target: Path) -> None:
    """Put a finished folder in place in one step, and remove the earlier ones beside it."""
    target.parent.mkdir(exist_ok=True)
    try:
        made.rename(target)
    except OSError:
        if not target.is_dir():  # otherwise another run has just made the same
            raise
    for old in set(target.parent.iterdir()) - {target}:
        shutil.rmtree(old, ignore_errors=True)
