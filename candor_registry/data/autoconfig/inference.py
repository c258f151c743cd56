"""Look at a label file and propose its settings, for `init` to write and the user to check."""

from pathlib import Path

from candor_registry.data.autoconfig.cases import find_case
from candor_registry.data.autoconfig.draft import Draft, InferredConfig
from candor_registry.data.autoconfig.findings import find_findings, find_separator, report_the_rest
from candor_registry.data.autoconfig.images import find_images, find_merge, find_scale
from candor_registry.data.autoconfig.layouts import Layout, recognise
from candor_registry.data.autoconfig.patients import find_patient, find_sites
from candor_registry.data.autoconfig.volumes import find_slices
from candor_registry.data.labels.values import token
from candor_registry.data.settings import DataSettings, Join
from candor_registry.data.tables.row_selection import filtered, joined
from candor_registry.data.tables.table import read_table
from candor_registry.errors import DataError, format_list


def infer_config(
    labels: Path, images: Path | None = None, sheet: str | None = None
) -> InferredConfig:
    """Return the config that is proposed for a label file, with what the user must check."""
    table = read_table(labels, sheet)
    layout = recognise(table)
    given = {"labels": labels, "sheet": sheet, "images": images}
    config = InferredConfig(
        len(table), layout.name if layout else None, {k: v for k, v in given.items() if v}
    )
    if labels.is_dir() and (tables := sorted(each.name for each in labels.glob("*.csv*"))):
        config.doubts.append(
            f"The folders' names are taken as the labels. If those are in {format_list(tables)}, "
            "give that file to `init`."
        )
    draft = Draft(table, config)
    if layout:
        _apply_layout(draft, layout)
    find_images(draft)
    find_slices(draft)
    find_scale(draft)
    find_merge(draft)
    find_patient(draft)
    find_sites(draft)
    find_separator(draft)
    find_findings(draft)
    find_case(draft)
    report_the_rest(draft)
    return config


def _apply_layout(draft: Draft, layout: Layout) -> None:
    """Take the settings of a known layout, and join and filter the table as they say."""
    if layout.companion:
        pattern, key = layout.companion
        files = sorted(draft.table.folder.glob(pattern))
        if files and not draft.table.matching(layout.settings["path"]):
            draft.data["join"] = {"table": files[0], "on": key}
            draft.table = joined(draft.table, Join(table=files[0], on=key), skip_unmatched=False)
        elif not draft.table.matching(layout.settings["path"]):
            raise DataError(
                f"{draft.table.file} has the layout of {layout.name}, which lists its images "
                f"in a second table. Put that table ({pattern}) beside it."
            )
    draft.data.update(layout.settings)
    where = {}
    for name, values in draft.data.pop("where", {}).items():
        for column in draft.table.matching(name)[:1]:
            present = set(map(token, draft.table.cells[draft.table.column(column, "it")]))
            where[column] = [value for value in values if token(value) in present]
    if where := {column: values for column, values in where.items() if values}:
        draft.data["where"] = where
        draft.table = filtered(draft.table, DataSettings(where=where))
