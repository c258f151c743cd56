"""Find and check every candidate of an evaluation, before any of them is embedded."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from candor_registry.data.dataset import Dataset
from candor_registry.data.validation.training_patients import count_training_overlap
from candor_registry.embedding.source import CheckpointSource, EmbeddingSource, source_type
from candor_registry.encoders.settings import Candidate
from candor_registry.encoders.source import EncoderSource
from candor_registry.errors import InputError
from candor_registry.gate.schema.record import TrainingCheck
from candor_registry.results import CandidateResult, Failure
from candor_registry.workflows.request import Options, why_unknown

if TYPE_CHECKING:
    from candor_registry.registry.session import RegistrySession
    from candor_registry.registry.versions.lookup import VerifiedVersion

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ResolvedCandidate:
    """An entry of the config's ``candidates``, with its source or with why it has none."""

    index: int
    candidate: Candidate
    source: EmbeddingSource | None = None
    existing: "VerifiedVersion | None" = None
    """The version that it names, if it is scored in place."""
    training: TrainingCheck | None = None
    failure: Failure | None = None

    @property
    def encoder(self) -> EncoderSource | None:
        """The encoder's files, if it has any that a version can hold."""
        return self.source.encoder if self.source else None

    def failed_result(self) -> CandidateResult:
        """Return the result of a candidate that was not scored."""
        given, failure = self.candidate, self.failure
        return CandidateResult(
            given.encoder, settings=given.changed(), error=failure, name=given.name
        )


def unknown_result(candidate: Candidate) -> CandidateResult:
    """Return the result of a candidate that names nothing, which needs no data."""
    failure = Failure.of(InputError(why_unknown(candidate)))
    return ResolvedCandidate(0, candidate, failure=failure).failed_result()


def resolve_candidates(
    candidates: Sequence[Candidate],
    dataset: Dataset,
    session: "RegistrySession | None",
    options: Options,
) -> list[ResolvedCandidate]:
    """Fetch each candidate's files, and compare its training patients with the data."""
    entries = []
    for index, candidate in enumerate(candidates):
        entry = ResolvedCandidate(index, candidate)
        try:
            entries.append(_resolve(entry, dataset, session, options))
        except Exception as error:
            entries.append(replace(entry, failure=(failure := Failure.of(error))))
            # Say so now, not after hours of embedding the others, unless it has been said.
            if len(candidates) > 1 and not why_unknown(candidate):
                logger.warning("%s will not be scored. %s", candidate.label, failure.message)
    # The same weights under other settings were trained on the same patients.
    known = {e.encoder.identity.weights: e.training for e in entries if e.encoder and e.training}
    return [
        replace(e, training=e.training or known.get(e.encoder.identity.weights)) if e.encoder else e
        for e in entries
    ]


def _resolve(
    entry: ResolvedCandidate, dataset: Dataset, session: "RegistrySession | None", options: Options
) -> ResolvedCandidate:
    candidate = entry.candidate
    if reason := why_unknown(candidate):
        raise InputError(reason)
    if candidate.training_list:
        overlap = count_training_overlap(candidate.training_list, dataset)
        entry = replace(entry, training=TrainingCheck(overlap=overlap, data=dataset.fingerprint))
    if candidate.kind == "version" and session:
        encoder, existing = session.open_version(candidate, dataset)
        if options.store_weights and encoder.needs_hub:
            raise InputError(
                f"{candidate.encoder} holds no weights, and a version's files never change. For a "
                f"new one that does, evaluate {encoder.name}@{encoder.revision} with "
                "--store-weights."
            )
        entry = replace(entry, source=CheckpointSource(encoder), existing=existing)
    else:
        entry = replace(entry, source=source_type(candidate).find(candidate))
    if session and entry.encoder:
        session.watch(entry.encoder.identity, entry.existing)
    return entry
