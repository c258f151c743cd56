"""Find and check every candidate, before any of them is embedded."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from candor_registry.data.dataset import Dataset
from candor_registry.data.validation.training_patients import count_training_overlap
from candor_registry.encoders.settings import Candidate
from candor_registry.encoders.source import EncoderSource, find_encoder
from candor_registry.errors import InputError, as_candor_error
from candor_registry.gate.schema.record import TrainingCheck
from candor_registry.results import Failure

if TYPE_CHECKING:
    from candor_registry.registry.session import RegistrySession
    from candor_registry.registry.versions.lookup import VerifiedVersion

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Entry:
    candidate: Candidate
    source: EncoderSource | None = None
    existing: "VerifiedVersion | None" = None
    training: TrainingCheck | None = None
    failure: Failure | None = None


def find_all(
    candidates: Sequence[Candidate],
    dataset: Dataset,
    session: "RegistrySession | None",
    store_weights: bool,
) -> list[Entry]:
    entries = []
    for candidate in candidates:
        try:
            entry = _find(candidate, dataset, session, store_weights)
            if session and entry.source:
                session.watch(entry.source, entry.existing)
            entries.append(entry)
        except Exception as error:
            failure = failure_of(error)
            entries.append(Entry(candidate, failure=failure))
            if len(candidates) > 1:  # say so now, not after hours of embedding the others
                logger.warning("%s will not be scored. %s", candidate.label, failure.message)
    # The same weights under other settings were trained on the same patients.
    checks = {e.source.revision: e.training for e in entries if e.source and e.training}
    return [
        replace(e, training=e.training or checks.get(e.source.revision)) if e.source else e
        for e in entries
    ]


def _find(
    candidate: Candidate, dataset: Dataset, session: "RegistrySession | None", store_weights: bool
) -> Entry:
    listed = candidate.training_patients
    training = (
        TrainingCheck(overlap=count_training_overlap(listed, dataset), data=dataset.fingerprint)
        if listed
        else None
    )
    if not candidate.can_be_version:
        return Entry(candidate, training=training)
    if not (candidate.is_version and session):
        source = find_encoder(candidate.encoder, candidate.settings)
        return Entry(candidate, source, training=training)
    source, existing = session.open_version(candidate, dataset)
    if store_weights and source.needs_hub:
        raise InputError(
            f"{candidate.encoder} holds no weights, and a version's files never change. For a new "
            f"one that does, evaluate {source.name}@{source.revision} with --store-weights."
        )
    return Entry(candidate, source, existing, training)


def failure_of(error: BaseException) -> Failure:
    logger.debug("The cause:", exc_info=error)
    return Failure.of(as_candor_error(error))
