"""Find and check every candidate of an evaluation, before any of them is embedded."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from candor_registry.config import Config
from candor_registry.data.dataset import Dataset
from candor_registry.data.validation.training_patients import count_training_overlap
from candor_registry.embedding.features.copies import join_copies
from candor_registry.embedding.precomputed import BY_POSITION
from candor_registry.embedding.source import (
    CheckpointSource,
    EmbeddingSource,
    FeatureSource,
    PrecomputedSource,
    source_type,
)
from candor_registry.encoders.settings import Candidate
from candor_registry.encoders.source import EncoderSource
from candor_registry.errors import InputError
from candor_registry.gate.schema.record import TrainingCheck, VersionEncoder
from candor_registry.identity import EncoderIdentity
from candor_registry.notices import Notice
from candor_registry.recorded_caveats import caveat_texts
from candor_registry.results import CandidateResult, Failure
from candor_registry.scoring import Scored
from candor_registry.workflows.request import Options, why_unknown
from candor_registry.workflows.training_lists import (
    TrainingList,
    lists_for,
    lists_of_absent,
    place_of,
)

if TYPE_CHECKING:
    from candor_registry.registry.session import RegistrySession
    from candor_registry.registry.versions.logged_models import LoggedFiles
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
    identity: EncoderIdentity | None = None
    weights_digest: str | None = None
    training: TrainingCheck | None = None
    failure: Failure | None = None
    cases: Dataset | None = None
    """The data to score it on, if its features join patients whom the run's data keeps apart."""
    notes: Sequence[Notice] = ()
    """What reading its file showed."""
    of: VersionEncoder | None = None
    """The encoder in ``existing``, if a file of vectors stands in for it."""
    logged: "LoggedFiles | None" = None
    """The files that it names, if it is a logged model."""

    @property
    def encoder(self) -> EncoderSource | None:
        """The encoder's files, if it has any that a version can hold."""
        return self.source.encoder if self.source else None

    @property
    def known_as(self) -> list[str]:
        """What identifies its weights: their digest, their revision, and where they are."""
        revision = self.identity.weights if self.identity else None
        held = self.existing or self.logged
        location = held.files.location if held else None
        names = (self.weights_digest, revision, self.of.revision if self.of else None)
        return list(filter(None, (*names, location, place_of(self.candidate))))

    def annotated(self, scored: Scored) -> Scored:
        """Return its scores with what was learnt of it before they were computed."""
        caveats = dict(scored.record.caveats or {})
        for code, text in caveat_texts(self.notes).items():
            caveats[code] = f"{caveats.get(code, '')} {text}".strip()
        update = {"weights_digest": self.weights_digest, "caveats": caveats, "of": self.of}
        notes = [*(note for note in self.notes if note.code not in caveats), *scored.notes]
        return replace(scored, record=scored.record.model_copy(update=update), notes=notes)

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
    config: Config,
    dataset: Dataset,
    session: "RegistrySession | None",
    options: Options,
) -> list[ResolvedCandidate]:
    """Fetch each candidate's files, and compare its training patients with the data."""

    def attempt(
        step: Callable[[ResolvedCandidate], ResolvedCandidate], entry: ResolvedCandidate
    ) -> ResolvedCandidate:
        try:
            return step(entry)
        except Exception as error:
            failure = Failure.of(error)
            # Say so now, not after hours of embedding the others, unless it has been said.
            if len(config.candidates) > 1 and not why_unknown(entry.candidate):
                logger.warning("%s will not be scored. %s", entry.candidate.label, failure.message)
            return replace(entry, source=None, failure=failure)

    def resolve(entry: ResolvedCandidate) -> ResolvedCandidate:
        if entry.candidate.of and not config.gate.accept_embeddings:
            raise InputError(
                f"{entry.candidate.label} has `of`, but the policy does not let a file give a "
                "version its record. `register` with `gate.accept_embeddings: true`, or "
                "remove `of`."
            )
        return _resolve(entry, dataset, session, options)

    entries = [attempt(resolve, ResolvedCandidate(*each)) for each in enumerate(config.candidates)]
    lists = [
        TrainingList(entry.candidate.training_list, entry.known_as)
        for entry in entries
        if entry.source and entry.candidate.training_patients
    ]
    failed = [entry.candidate for entry in entries if entry.failure]
    if len(failed) < len(entries):
        # Weights are slow to read, and only a version needs another entry's declaration.
        has_versions = any(entry.existing or entry.logged for entry in entries)
        absent = [e for e in (*config.absent_lists, *failed) if e.training_list or has_versions]
        lists += lists_of_absent(absent, session)
    entries = [_with_declaration(entry, lists, session) for entry in entries]
    return [attempt(lambda entry: _with_training(entry, lists, dataset), each) for each in entries]


def _with_declaration(
    entry: ResolvedCandidate, lists: Sequence[TrainingList], session: "RegistrySession | None"
) -> ResolvedCandidate:
    """Give a version the `training_patients: none` of its weights, or of its last scoring."""
    if entry.candidate.training_patients or not (session and (entry.existing or entry.logged)):
        return entry
    is_declared = any(each.file is None and each.is_for(entry.known_as) for each in lists)
    if not (
        is_declared or (entry.existing and session.declares_no_training_patients(entry.existing))
    ):
        return entry
    declared = entry.candidate.model_copy(update={"training_patients": "none"})
    return replace(entry, candidate=declared)


def _with_training(
    entry: ResolvedCandidate, lists: Sequence[TrainingList], dataset: Dataset
) -> ResolvedCandidate:
    """Compare every list for the entry's weights with the data, and keep the largest overlap."""
    files = lists_for(lists, entry.known_as, entry.source) if entry.source else []
    if not files:
        return entry
    overlap = max(count_training_overlap(file, dataset) for file in dict.fromkeys(files))
    return replace(entry, training=TrainingCheck(overlap=overlap, data=dataset.fingerprint))


def _resolve(
    entry: ResolvedCandidate, dataset: Dataset, session: "RegistrySession | None", options: Options
) -> ResolvedCandidate:
    candidate, existing = entry.candidate, None
    if reason := why_unknown(candidate):
        raise InputError(reason)
    source: EmbeddingSource
    if candidate.is_in_mlflow and session:
        if candidate.kind == "logged":
            encoder, logged, existing = session.open_logged(candidate, dataset)
            entry = replace(entry, logged=logged)
        else:
            encoder, existing = session.open_version(candidate, dataset)
        if options.store_weights and encoder.needs_hub:
            raise InputError(
                f"{candidate.encoder} holds no weights, and a version's files never change. For a "
                f"new one that does, evaluate {encoder.name}@{encoder.revision} with "
                "--store-weights."
            )
        source = CheckpointSource(encoder)
    else:
        source = source_type(candidate).find(candidate)
    if isinstance(source, FeatureSource):
        pooled = source.read(dataset, options.track)
        cases, notes = join_copies(source.identify()[0], pooled, dataset)
        entry = replace(entry, cases=cases, notes=notes)
    elif isinstance(source, PrecomputedSource):
        entry = replace(entry, notes=[BY_POSITION])
    entry = replace(entry, source=source, existing=existing, weights_digest=source.weights_digest())
    with suppress(OSError):  # reading the file of embeddings will say what is wrong with it
        entry = replace(entry, identity=source.identify()[1])
    if session and candidate.of:
        entry = _with_producer(entry, dataset, session)
    if session and entry.identity and (source.encoder or entry.existing):
        session.watch(entry.identity, dataset.fingerprint, entry.existing)
    return entry


def _with_producer(
    entry: ResolvedCandidate, dataset: Dataset, session: "RegistrySession"
) -> ResolvedCandidate:
    """Make feature files stand in for the version that they name, with that version's weights."""
    assert entry.identity is not None
    producer = session.open_producer(entry.candidate, str(entry.identity.weights), dataset)
    return replace(
        entry,
        existing=producer.existing,
        of=producer.encoder,
        weights_digest=producer.weights_digest,
        notes=[*entry.notes, *producer.notes],
    )
