"""Word the caveats that only an evaluation can see, for the record of its scores.

The texts are logged, so they hold no path and no patient id.
"""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from candor_registry.data.dataset import Dataset
from candor_registry.errors import format_list, pluralise
from candor_registry.gate.caveats import RECORDED, bag_size_key, sites_key
from candor_registry.metric.bag_size import size_could_explain
from candor_registry.metric.discordance import counted_sites
from candor_registry.metric.inputs import Floats, Integers
from candor_registry.metric.score import Score
from candor_registry.notices import Notice

PRECOMPUTED = Notice(
    "precomputed",
    "The vectors were computed elsewhere, so nothing ties them to these images or to an encoder.",
)
TRAINING_UNCHECKED = Notice(
    "training_unchecked",
    "Training data unchecked: it has no `training_patients`, so it may have seen these patients.",
)

# A site with fewer patients may be named after one of them.
_PATIENTS_TO_NAME_A_SITE = 3
_SITES_NAMED = 4
_NAME_LENGTH = 40


def caveat_texts(notices: Iterable[Notice]) -> dict[str, str]:
    """Return the text of the notices that a record keeps, by code."""
    texts: dict[str, list[str]] = {}
    for notice in notices:
        if notice.code in (*RECORDED, "probably_logits"):
            texts.setdefault(notice.code, []).append(notice.message)
    return {code: " ".join(messages) for code, messages in texts.items()}


def logits_notices(outputs: int, findings: int) -> list[Notice]:
    """Return a notice if a team's model seems to give its head's output, and not features."""
    text = (
        f"It gives {pluralise(outputs, 'output')} for {pluralise(findings, 'finding')}, so these "
        "are probably logits. To score the encoder, return the features before its head."
    )
    return [Notice("probably_logits", text, outputs=outputs)] if outputs == findings else []


def bag_size_scores(
    scores: Mapping[str, Score], sizes: Integers, dataset: Dataset
) -> dict[str, str]:
    """Give the score of the cases' ``sizes`` alone, for each finding where it could explain one."""
    measures = [sizes]
    if dataset.case_images and sizes.max() > 1:
        # Padding with blank or repeated tiles evens out the sizes, but not their trace.
        distinct = [len({image.digest for image in images}) for images in dataset.case_images]
        measures += [] if distinct == sizes.tolist() else [np.array(distinct)]
    texts, groups = {}, (dataset.patients, dataset.sites)
    for name, labels in dataset.labels.items():
        by_size = (size_could_explain(scores[name], each, labels, *groups) for each in measures)
        if found := [score for score in by_size if score is not None]:
            texts[bag_size_key(name)] = f"{min(found):.3f}"
    return texts


def sites_left_out(
    labels: Mapping[str, Floats],
    patients: Integers,
    sites: Integers,
    names: Sequence[str],
    rows: Integers,
) -> dict[str, str]:
    """Name the sites that do not count for each finding, those with most positives first.

    ``names`` go by site code. A tiny site is named by its first row, from ``rows``.
    """
    if len(names) == 1:
        return {}
    patient_count = int(patients.max()) + 1
    sizes = np.bincount(np.unique(sites * patient_count + patients) // patient_count)
    first_rows = rows[np.unique(sites, return_index=True)[1]]
    shown = [
        name[:_NAME_LENGTH] if size >= _PATIENTS_TO_NAME_A_SITE else f"that of row {row}"
        for name, size, row in zip(names, sizes, first_rows, strict=True)
    ]
    texts = {}
    for finding, values in labels.items():
        lost = np.flatnonzero(~counted_sites(values, patients, sites))
        positives = np.bincount(sites[values == 1], minlength=len(names))
        ordered = [shown[site] for site in lost[np.argsort(-positives[lost], kind="stable")]]
        if ordered:
            texts[sites_key(finding)] = format_list(ordered, _SITES_NAMED)
    return texts
