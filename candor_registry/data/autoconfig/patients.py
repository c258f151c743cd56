"""Infer where a table names its patients and sites."""

from contextlib import suppress

from candor_registry.data.autoconfig.draft import Draft
from candor_registry.data.labels import headers
from candor_registry.data.labels.discovery import discover_findings
from candor_registry.data.labels.patients import paths_name_patients, repeated_ids
from candor_registry.data.settings import NONE, IdSource
from candor_registry.data.sources.listing import PATIENT_HEADER
from candor_registry.errors import DataError, format_list, quote

_MAX_SITES = 200


def find_patient(draft: Draft) -> None:
    """Propose `patient`: a column, a part of the paths, a DICOM header, or `none`."""
    if "patient" in draft.data:
        return
    path = draft.data.get("path")
    filled = [name for name in draft.columns_for(headers.PATIENT) if draft.sample(name)]
    # A column that ties no two images together says less than one that does.
    images = _distinct_count(draft, path) if path else len(draft.table)
    is_tying = any(_distinct_count(draft, name) < images for name in filled)
    in_paths = not filled and path and paths_name_patients(draft.table, path)
    in_headers = not filled and path and not in_paths and _headers_name_patients(draft, path)
    shared = [] if is_tying or in_paths or in_headers else _shared_ids(draft, path)
    if whole := [str(each.column) for each in shared if not each.pattern]:
        filled = _keeping_groups_whole(draft, whole)
        draft.warn(f"Images share the ids in {format_list(filled)}, so those stand for patients.")
    if filled:
        # An id that joins too many images costs power; one that joins too few leaks.
        draft.data["patient"] = min(filled, key=lambda name: _distinct_count(draft, name))
        if len(filled) > 1:
            draft.warn(f"{format_list(filled)} all look like patient ids. Check which.")
        if (draft.table.cells[draft.data["patient"]] == "").any():
            draft.warn(
                "Some rows name no patient. Fill them in, or set `skip: no_patient` under data."
            )
    elif in_paths:
        draft.data["patient"] = {"column": path, "pattern": headers.PATIENT_IN_PATH}
    elif in_headers:
        draft.data["patient"] = {"dicom": PATIENT_HEADER}
    elif shared:
        draft.data["patient"] = shared[0].model_dump(exclude_none=True)
        draft.warn("Images share a part of their name, so that part stands for the patient.")
    else:
        draft.data["patient"] = NONE
        draft.warn(
            "No patient id was found. If a patient can have several images, set data.patient: "
            "without it, useless encoders pass."
        )


def _shared_ids(draft: Draft, path: str | None) -> list[IdSource]:
    found = discover_findings(draft.table, draft.settings)
    taken = {draft.data.get("reader"), *(each.column or name for name, each in found.items())}
    return repeated_ids(draft.table, path, taken)


def _keeping_groups_whole(draft: Draft, columns: list[str]) -> list[str]:
    """Return the ids that keep each lesion, study or slide together, as a patient's id would."""
    groups = [name for name in columns if headers.reads_as(headers.GROUP, name)]
    if not groups:
        return columns
    smallest, cells = max(groups, key=lambda name: _distinct_count(draft, name)), draft.table.cells
    cells = cells[cells[smallest] != ""]
    keys = cells[smallest].to_numpy()
    return [name for name in columns if cells[name].groupby(keys).nunique().max() == 1]


def _distinct_count(draft: Draft, column: str) -> float:
    """Count a column's values. A single one names nobody, so it counts as infinity."""
    count = len(set(draft.table.cells[column]) - {""})
    return count if count > 1 else float("inf")


def _headers_name_patients(draft: Draft, path: str) -> bool:
    with suppress(DataError):
        files = draft.sampled_files(path)
        return len({file.headers[PATIENT_HEADER] for file in files if file.headers} - {""}) > 1
    return False


def find_sites(draft: Draft) -> None:
    """Propose as `site` each column whose header names one, unless it has empty cells."""
    for name in draft.columns_for(headers.SITE):
        if _distinct_count(draft, name) > _MAX_SITES:
            continue
        if (draft.table.cells[name] == "").any():
            draft.warn(
                f"Column {quote(name)} looks like a site, but has empty cells. "
                "To use it, add it to data.site and set `skip: no_site`."
            )
        else:
            draft.data.setdefault("site", []).append(name)
