"""Infer where a table's images are, how they are scaled, and how their rows merge."""

from pathlib import Path

from candor_registry._utils.addresses import shown
from candor_registry.data.autoconfig.draft import Draft
from candor_registry.data.autoconfig.volumes import series_columns, volume_columns
from candor_registry.data.images.data_set_scale import propose_scale
from candor_registry.data.labels import headers
from candor_registry.data.labels.columns import path_columns
from candor_registry.data.sources.local import as_written
from candor_registry.data.sources.remote import RemoteFolder
from candor_registry.data.sources.storage import folder_at
from candor_registry.errors import format_list


def find_images(draft: Draft) -> None:
    """Propose `path`, and `images` if the paths start from a folder above the table."""
    columns = draft.table.matching(draft.data.pop("path", "")) or path_columns(draft.table)
    columns = columns or volume_columns(draft)
    if not columns:  # ids in place of paths; a column of few values could be labels
        columns = [
            name
            for name in draft.usable_columns()
            if draft.table.cells[name].nunique() > min(20, len(draft.table) / 2)
            and _leads_to_files(draft, name)
        ]
    columns = columns or series_columns(draft)
    if len(columns) != 1:
        draft.warn(
            f"Several columns name images: {format_list(columns)}. Set data.path to the right one."
            if columns
            else f"No column names images under {shown(draft.folder)}. "
            "Set data.path and data.images, unless you only score feature files."
        )
        return
    draft.data["path"] = path = draft.table.column(columns[0], "the images")
    if draft.table.path_column or path in draft.table.embedded:
        return
    names = draft.sample(path)
    if isinstance(storage := folder_at(draft.folder, names), RemoteFolder):
        found = storage.find(names)
        if sum(map(bool, found.values())) <= len(found) / 2:
            draft.warn(f"The images are not under {shown(draft.folder)}. Set data.images.")
        return
    above = draft.folder.resolve().parents
    for folder in [draft.folder] if "images" in draft.data else [draft.folder, *above[:2]]:
        if sum(Path(as_written(name, folder)).exists() for name in names) > len(names) / 2:
            if folder != draft.folder:
                draft.data["images"] = folder
            return
    if not _leads_to_files(draft, path):
        folder = draft.folder.resolve()
        draft.warn(f"The images are not under {folder}. Set data.images to their folder.")


def _leads_to_files(draft: Draft, column: str) -> bool:
    names = draft.sample(column)
    return sum(bool(draft.index.matches(name)) for name in names) > len(names) / 2


def find_scale(draft: Draft) -> None:
    """Propose `bits` or `window` if a sample of the images needs one."""
    if "slices" in draft.data:
        return
    names = draft.table.cells[draft.data["path"]].tolist() if "path" in draft.data else []
    for key, value in propose_scale(names, draft.folder).items():
        draft.data[key] = value
        draft.warn(f"The images need a scale, so data.{key} is proposed from their values.")


def find_merge(draft: Draft) -> None:
    """Propose `merge` and `reader` if an image has several rows."""
    if "path" not in draft.data or draft.table.cells[draft.data["path"]].is_unique:
        return
    if readers := draft.columns_for(headers.READER):
        draft.data.update(merge="majority", reader=readers[0])
    elif draft.columns_for(headers.BOX):
        draft.data["merge"] = "any"
    else:
        draft.warn("Some images have several rows. Remove them, or set data.merge.")
