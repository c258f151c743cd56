"""`validate`: check the data as `evaluate` would, and say how much of it each finding can use."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np

from candor_registry._utils.progress import ProgressTracker
from candor_registry.config import Config
from candor_registry.data.dataset import Dataset
from candor_registry.data.settings import NONE, DataSettings, IdSource
from candor_registry.embedding.source import check_vectors, source_type
from candor_registry.errors import InputError, format_list
from candor_registry.gate.schema import tags
from candor_registry.gate.schema.policy import Policy
from candor_registry.metric.discordance import counted_sites
from candor_registry.notices import Notice
from candor_registry.results import Coverage
from candor_registry.workflows.loading import OnChecked, load_data
from candor_registry.workflows.policy_draft import check_record_fits, complete_config, draft_policy
from candor_registry.workflows.request import makes_versions, why_unknown

logger = logging.getLogger(__name__)


def validate(
    config: Config,
    track: ProgressTracker,
    on_checked: OnChecked | None = None,
    *,
    labels_only: bool = False,
) -> tuple[Policy, Dataset]:
    """Decode every image, and return the policy that the data would give, with the data.

    With ``labels_only``, no image is looked for.
    """
    _check_candidates(config)
    config, notes = _without_images(config) if labels_only else (config, [])
    config = complete_config(config, None)
    needs_images = not labels_only and (
        not config.candidates or any(source_type(each).needs_images for each in config.candidates)
    )
    dataset = load_data(
        config, needs_images=needs_images, decode_all=True, track=track, on_checked=on_checked
    )
    for candidate in config.candidates:
        if candidate.kind == "precomputed":
            check_vectors(candidate, dataset, track)
    policy = draft_policy(config, dataset, None)
    if config.model and (not config.candidates or makes_versions(config)):
        check_record_fits(policy, None, dataset, tags.MAX_RECORD_LENGTH)
    return policy, replace(dataset, notes=[*dataset.notes, *notes])


def coverage_of(dataset: Dataset) -> dict[str, Coverage]:
    """Return how many patients and sites count for each finding."""
    coverage = {}
    for name, labels in dataset.labels.items():
        counted = counted_sites(labels, dataset.patients, dataset.sites)
        positive, negative = (
            len(np.unique(dataset.patients[counted[dataset.sites] & (labels == label)]))
            for label in (1, 0)
        )
        is_left_out = ~counted[dataset.sites[labels == 1]]
        left_out = float(is_left_out.mean()) if len(is_left_out) else 0.0
        coverage[name] = Coverage(positive, negative, int(counted.sum()), left_out)
    return coverage


def _check_candidates(config: Config) -> None:
    """Refuse a file that is no candidate. A missing folder may be one that training will write."""
    for candidate in config.candidates:
        if reason := why_unknown(candidate):
            path = Path(candidate.encoder)
            if path.suffix[1:2].isalpha() or path.is_file():
                raise InputError(reason)
            logger.warning("%s", reason)


def _without_images(config: Config) -> tuple[Config, list[Notice]]:
    """Return the config without the settings that need the images, and a notice that names them."""
    dropped = set[str]()

    def stripped(data: DataSettings) -> DataSettings:
        has_header = data.patient and data.patient.dicom
        update: dict[str, object] = {
            "patient": IdSource(column=NONE) if has_header else data.patient,
            "site": tuple(source for source in data.site if not source.dicom),
            "subgroups": {name: each for name, each in data.subgroups.items() if not each.dicom},
            "skip": tuple(reason for reason in data.skip if reason != "bad_image"),
        }
        dropped.update(
            f"data.{key}" for key, value in update.items() if value != getattr(data, key)
        )
        return data.model_copy(update=update)

    update: dict[str, object] = {
        "data": stripped(config.data),
        "test_sets": tuple(map(stripped, config.test_sets)),
    }
    if "data.subgroups" in dropped:  # their rules would now name nothing
        update["gate"] = config.gate.model_copy(update={"subgroups": {}, "deny": ()})
    text = "No image was read, so missing or damaged images and copies are not looked for."
    if dropped:
        text += (
            f" These counts lack the part of {format_list(sorted(dropped))} that needs the images."
        )
    return config.model_copy(update=update), [Notice("labels_only", text, settings=sorted(dropped))]
