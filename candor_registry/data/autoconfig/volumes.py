"""Recognise volumes and clips, and propose their `slices` and their scale."""

import re
from collections.abc import Callable
from pathlib import Path

from candor_registry.data.autoconfig.draft import Draft
from candor_registry.data.images.data_set_scale import scale_needed
from candor_registry.data.images.image_files import READABLE
from candor_registry.data.images.signatures import SLIDE_SUFFIXES, VOLUME_SUFFIXES, WHOLE_SLIDE
from candor_registry.data.images.volumes.checks import CT_WINDOWS, WIDE_CT_WINDOW, ct_without_window
from candor_registry.data.sources.class_folders import is_image
from candor_registry.data.sources.local import LocalFolder, as_written
from candor_registry.errors import DataError

_SLICES = 16
_DRAWN = re.compile(r"mask|seg|label|roi", re.IGNORECASE)


def _mostly(draft: Draft, column: str, test: Callable[[str], bool]) -> bool:
    names = draft.sample(column)
    return sum(map(test, names)) > len(names) / 2


def volume_columns(draft: Draft) -> list[str]:
    """Return the columns that hold the names of volumes, clips or slides, but not of masks."""
    suffixes = VOLUME_SUFFIXES + SLIDE_SUFFIXES
    columns = (name for name in draft.usable_columns() if not _DRAWN.search(name))
    return [c for c in columns if _mostly(draft, c, lambda name: name.lower().endswith(suffixes))]


def series_columns(draft: Draft) -> list[str]:
    """Return the columns that give each row a folder of its own, with images in it."""

    def is_series(name: str) -> bool:
        files = LocalFolder(draft.folder).files_in(Path(as_written(name, draft.folder)))
        return any(map(is_image, files))

    cells = draft.table.cells
    columns = (c for c in draft.usable_columns() if cells[c].nunique() > min(20, len(cells) / 2))
    return [column for column in columns if _mostly(draft, column, is_series)]


def find_slices(draft: Draft) -> None:
    """Propose `slices`, and any `window` or `bits`, if a sample of the rows has volumes."""
    if not (column := draft.data.get("path")):
        return
    if slides := [name for name in draft.sample(column) if name.lower().endswith(SLIDE_SUFFIXES)]:
        draft.warn(f"{slides[0]} {WHOLE_SLIDE}.")
        return
    draft.data["slices"] = _SLICES
    is_named_so = column in volume_columns(draft) or column in series_columns(draft)
    try:
        files = draft.sampled_files(column)
    except DataError as error:
        files = []
        if is_named_so:
            draft.warn(str(error))
    if not (is_named_so or any(file.volume for file in files)):
        del draft.data["slices"]
        return
    draft.warn(
        f"The rows name volumes or clips, so {_SLICES} evenly spaced slices of each are scored. "
        "A small finding can lie between them: raise data.slices, or set it to `all`."
    )
    for file in [file for file in files if file.state != READABLE][:1]:
        draft.warn(f"{file.name} {file.state}.")
    if ct_without_window(files):
        draft.data["window"] = list(WIDE_CT_WINDOW)
        draft.warn(f"Set data.window to where your findings show in CT: {CT_WINDOWS}.")
    elif setting := scale_needed(files):
        draft.data.update(setting)
        draft.warn(f"They need a scale, so data.{min(setting)} is proposed from their values.")
