"""Load the data for a policy that is fixed either to the images, or to the cases' ids.

A team may hold feature files and labels, and no image. Its data is fingerprinted by ids. A policy
that was set from images never falls back to that: it would leave every block on them behind.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from candor_registry._utils.digests import digest_of
from candor_registry._utils.progress import ProgressTracker
from candor_registry.config import Config
from candor_registry.data.dataset import Dataset
from candor_registry.data.fingerprint import digest_subgroups, fingerprint_cases
from candor_registry.embedding.features.keys import RowKeys, parts_of
from candor_registry.errors import DataError, InputError
from candor_registry.gate.schema.policy import BY_IDS, Policy
from candor_registry.workflows.loading import load_data
from candor_registry.workflows.request import needs_images


def load_for_policy(config: Config, stored: Policy | None, track: ProgressTracker) -> Dataset:
    """Return the data with its fingerprint, by which a policy is set or a version is scored."""
    if columns := _id_columns(config, stored):
        return with_id_fingerprint(load_data(config, needs_images=False, track=track), columns)
    try:
        return load_data(config, track=track)
    except DataError as error:
        if needs_images(config) or not config.gate.accept_embeddings:
            raise
        raise DataError(f"{error}\n{_why_images_are_read(config, stored)}") from error


def load_for_scoring(config: Config, stored: Policy | None, track: ProgressTracker) -> Dataset:
    """Return the data for a run's candidates. It has a fingerprint wherever a record needs one."""
    by_ids = bool(_id_columns(config, stored))
    if stored and by_ids and needs_images(config):
        raise InputError(
            f"The policy of {stored.model} was set from ids, with no images, so only feature files "
            "can be scored for it. To move it to the images, set `data.path` and `register`."
        )
    # An overlap is stored under the data's fingerprint, where a version's record can meet it.
    stored_for = any(each.of or (stored and each.training_list) for each in config.candidates)
    if by_ids or (config.gate.accept_embeddings and stored_for):
        return load_for_policy(config, stored, track)
    return load_data(config, needs_images=needs_images(config), track=track)


def _names_images(config: Config) -> bool:
    return any(data.path or data.images for data in config.test_sets or [config.data])


def _id_columns(config: Config, stored: Policy | None) -> list[str]:
    """Return the columns that may identify the cases, best first. Empty if images do."""
    cases = [data.case for data in config.test_sets or [config.data]]
    named = list(filter(None, (*(each.key for each in config.candidates), *cases)))
    if _names_images(config):
        return []
    if stored:
        return [stored.data.settings[BY_IDS], *named] if BY_IDS in stored.data.settings else []
    return named if config.gate.accept_embeddings and not needs_images(config) else []


def _why_images_are_read(config: Config, stored: Policy | None) -> str:
    if stored and BY_IDS not in stored.data.settings:
        return (
            f"The policy of {stored.model} was set from the images, so they are read for a file "
            "with `of` or `training_patients` too."
        )
    if _names_images(config):
        return "If you hold feature files and no images, remove `data.path` and `data.images`."
    return "If you hold feature files and no images, list one in `candidates`, with its `key`."


def with_id_fingerprint(dataset: Dataset, columns: Sequence[str]) -> Dataset:
    """Fingerprint the data as usual, with each case's ids in place of its images' content."""

    def column_in(part: Dataset) -> str:
        return next(filter(part.table.matching, columns), columns[0])

    keys, ids = RowKeys.read(dataset, column_in), defaultdict(set)
    column = column_in(next(iter(parts_of(dataset).values())))
    if blank := [code for code, (text, _) in enumerate(keys.ids) if not text]:
        raise DataError(f"`{column}` is empty in {keys.locate(blank)}. Fill it in.")
    for case, code in zip(keys.cases.tolist(), keys.codes.tolist(), strict=True):
        ids[case].add(keys.ids[code][0])
    digests = [digest_of(["ids", *sorted(ids[case])]) for case in range(len(dataset))]
    fingerprint, labels = fingerprint_cases(
        digests, dataset.patients, dataset.sites, dataset.labels
    )
    subgroups = {
        name: replace(each, digest=digest_subgroups(digests, each.values))
        for name, each in dataset.subgroups.items()
    }
    return replace(
        dataset,
        fingerprint=fingerprint,
        label_digests=labels,
        case_digests=digests,
        subgroups=subgroups,
        id_column=column,
    )
