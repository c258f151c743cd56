"""Infer whether a table's labels belong to studies or slides, and not to single images."""

import re

from candor_registry.data.autoconfig.draft import Draft
from candor_registry.data.labels import headers
from candor_registry.data.labels.values import is_missing_mark
from candor_registry.errors import quote

_CASE = re.compile(r"study|series|exam|accession|case|slide|wsi|scan|volume|video|clip", re.I)
_MIN_CASES = 6
"""A finding needs 3 patients of each label."""


def find_case(draft: Draft) -> None:
    """Propose as `case` a study's or slide's id whose images agree on all that is scored."""
    path, patient = draft.data.get("path"), draft.data.get("patient")
    # Only a whole column of patients shows here that ids do not start again for each patient.
    if draft.config.layout or not (path and draft.config.findings and isinstance(patient, str)):
        return
    table = draft.table
    labels = [table.column(f.column or name, name) for name, f in draft.config.findings.items()]
    shared = {*labels, *table.matching(patient), *draft.data.get("site", ())}
    cells, counts = table.cells, {}
    for name in filter(_CASE.search, draft.columns_for(headers.GROUP)):
        ids = cells[name].unique()
        is_id = "" not in ids and not any(map(is_missing_mark, ids))
        if is_id and _MIN_CASES <= len(ids) < cells[path].nunique():
            by_case = cells[list(shared)].groupby(cells[name].to_numpy())
            by_image = cells[name].groupby(cells[path].to_numpy())
            if (by_case.nunique() == 1).all(axis=None) and by_image.nunique().max() == 1:
                counts[name] = len(ids)
    if counts:
        # Labels that agree in a study agree in its series too, but were given to the study.
        draft.data["case"] = column = min(counts, key=counts.__getitem__)
        draft.warn(
            f"The images of each {quote(column)} have the same labels, so they are scored as one "
            "case. If each image shows its own label, remove data.case."
        )
