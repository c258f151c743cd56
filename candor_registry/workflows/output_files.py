"""Check a file that a command is to write, before the long work and without harming any other."""

import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from candor_registry.config import Config
from candor_registry.errors import InputError


def check_output(
    flag: str, file: Path, suffix: str, config: Config, is_ours: Callable[[Path], bool]
) -> None:
    """Raise unless the file can be written, and is new or an earlier output that is no input."""
    if file.suffix.lower() != suffix:
        raise InputError(f"{flag} needs a file whose name ends in {suffix}, not {file}.")
    try:
        if file.exists():
            if any(os.path.exists(each) and file.samefile(each) for each in _inputs(config)):  # noqa: PTH110
                raise InputError(f"{flag} would overwrite {file}, which is an input. Name another.")
            file.open("ab").close()
            if file.stat().st_size and not is_ours(file):
                raise InputError(
                    f"{flag} would overwrite {file}, which it did not write. Name another file, "
                    "or remove that one."
                )
        file.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=file.resolve().parent).close()
    except OSError as error:
        raise InputError(f"{flag} cannot write {file}: {error.strerror}.") from error


def _inputs(config: Config) -> Iterator[Path]:
    for data in config.test_sets or [config.data]:
        yield from filter(None, (data.labels, data.boxes, *(join.table for join in data.join)))
    for candidate in (*config.candidates, *config.absent_lists):
        yield Path(os.path.expanduser(candidate.encoder))  # noqa: PTH111
        yield from filter(None, [candidate.training_list])
