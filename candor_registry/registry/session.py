"""Everything that one evaluation reads from and writes to its registered model."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from PIL.Image import Image

from candor_registry.data.dataset import Dataset
from candor_registry.encoders.settings import Candidate
from candor_registry.encoders.source import EncoderSource
from candor_registry.errors import BlockedError, CandorError, InputError
from candor_registry.evaluation_context import EvaluationContext
from candor_registry.gate.caveats import declares_no_training_patients
from candor_registry.gate.decision import Decision
from candor_registry.gate.history.changes import policy_text
from candor_registry.gate.policy_diff import changes
from candor_registry.gate.schema.documents import BadDocumentError, NewerFormatError
from candor_registry.gate.schema.policy import Policy
from candor_registry.gate.schema.record import Files, Record
from candor_registry.gate.signing.trust import Signer
from candor_registry.gate.tries import TryCounter
from candor_registry.identity import EncoderIdentity
from candor_registry.notices import Notice
from candor_registry.registry.client import Registry, open_registry
from candor_registry.registry.pages.client import refresh_pages
from candor_registry.registry.policies import write_policy
from candor_registry.registry.scratch import scratch_folder
from candor_registry.registry.tracking.contexts import log_context
from candor_registry.registry.tracking.evaluation_files import REPORT, paths_of
from candor_registry.registry.tracking.experiments import find_experiment
from candor_registry.registry.tracking.pairings import keep_pairing
from candor_registry.registry.tracking.runs import log_plots
from candor_registry.registry.tries import read_tries, store_tries
from candor_registry.registry.versions.conflicts import ConflictMonitor
from candor_registry.registry.versions.feature_overlap import pass_on_overlap
from candor_registry.registry.versions.features_of import Producer, open_producer
from candor_registry.registry.versions.logged_models import (
    LoggedFiles,
    fetch_logged,
    version_made_from,
)
from candor_registry.registry.versions.lookup import (
    VerifiedVersion,
    encoder_in,
    find_existing,
    last_record,
    open_version,
    preview_decision,
)
from candor_registry.registry.versions.promotion import promote_best
from candor_registry.registry.versions.publish import Publisher
from candor_registry.registry.versions.succession import Succession, choose_successor
from candor_registry.registry.versions.training import (
    replaced_overlap,
    store_training,
    with_earlier_runs,
)
from candor_registry.results import CandidateResult, Promotion
from candor_registry.scoring import Scored


class RegistrySession:
    """An evaluation's access to MLflow. In a dry run it reads, and writes nothing.

    ``policy`` is the model's stored policy, or None while it has none.
    """

    def __init__(self, registry: Registry, model: str, scratch: Path, *, dry_run: bool) -> None:
        self._registry = registry
        self._translate_errors = registry.connection.translate_errors
        self._name = model
        self._scratch = scratch
        self._dry_run = dry_run
        self._signer = Signer() if dry_run else Signer.from_environment()
        self._model = registry.find_model(model)
        self._set_policy = False
        self._policy_text: str | None = None
        self._logged: dict[str, Record] = {}
        self._monitor = ConflictMonitor(registry, model)
        try:
            self.policy = self._model.policy(registry.trust) if self._model else None
        except NewerFormatError:
            raise
        except BadDocumentError as error:
            raise BadDocumentError(
                f"{model} cannot be evaluated. {error} `candor-registry register` sets a new one."
            ) from error

    def check_ready(self, *, require_policy: bool, makes_versions: bool, alias: str | None) -> None:
        """Check the policy, the signing key and what MLflow can do, before the long work."""
        if self.policy is None and require_policy:
            raise InputError(
                f"{self._name!r} has no policy at {self._registry.connection.address}. "
                f"{self._registry.connection.advice} `candor-registry register` sets a policy."
            )
        if makes_versions and not self._dry_run:
            self._signer.check(Record.kind if self.policy else Policy.kind, self._registry.trust)
        if alias:
            self._registry.abilities.check_alias(alias)
        if not self._dry_run:
            self._registry.connection.check_tracking(lambda c: find_experiment(c, self._name))

    @property
    def tag_length(self) -> int:
        """The most characters that a version's record may have."""
        return self._registry.abilities.version_tag_length

    def check_artifact_store(self) -> None:
        """Check that the run's files can be stored."""
        if not self._dry_run:
            with self._translate_errors():
                self._registry.abilities.check_artifact_store(self._name)

    def open_logged(
        self, candidate: Candidate, dataset: Dataset
    ) -> tuple[EncoderSource, LoggedFiles, VerifiedVersion | None]:
        """Download a logged model, read its encoder, and find any version that holds it."""
        with self._translate_errors():
            scratch, uri = Path(tempfile.mkdtemp(dir=self._scratch)), candidate.encoder
            folder, logged = fetch_logged(self._registry, uri, scratch)
            source = encoder_in(folder, uri, logged.files.digest, candidate, dataset)
            existing = version_made_from(self._registry, self._name, logged, source.identity)
            return source, logged, existing

    def logged_files(self, uri: str) -> Files:
        """Download a logged model, and return what identifies its files."""
        with self._translate_errors(), scratch_folder() as scratch:
            return fetch_logged(self._registry, uri, scratch)[1].files

    def open_version(
        self, candidate: Candidate, dataset: Dataset
    ) -> tuple[EncoderSource, VerifiedVersion]:
        """Download the version that the candidate names, and read the encoder in it."""
        with self._translate_errors():
            folder = Path(tempfile.mkdtemp(dir=self._scratch))
            version = self._registry.resolve(candidate.encoder)
            return open_version(version, folder, candidate, dataset)

    def open_producer(self, candidate: Candidate, digest: str, dataset: Dataset) -> Producer:
        """Identify the version that a file of vectors with this digest names in `of`."""
        with self._translate_errors():
            folder, uri = Path(tempfile.mkdtemp(dir=self._scratch)), str(candidate.of)
            has_list = candidate.training_list is not None
            return open_producer(
                self._registry, uri, folder, digest, dataset.fingerprint, has_list=has_list
            )

    def weights_in(self, uri: str) -> frozenset[str]:
        """Return a version's location and what its record calls its weights, fetching no file."""
        with self._translate_errors():
            version = self._registry.resolve(uri)
        record = last_record(version.tags)
        named = (record.weights, record.version_encoder.revision) if record else ()
        return frozenset(filter(None, (*named, version.location)))

    def declares_no_training_patients(self, existing: VerifiedVersion) -> bool:
        """Return whether a trusted record says so of the very files that the version holds."""
        record = existing.version.record(self._registry.trust)
        if not isinstance(record, Record) or record.files != existing.files:
            return False
        return declares_no_training_patients(record)

    def read_tries(self, counter: TryCounter) -> None:
        """Give the counter the model's tries, with the versions from before tries were counted."""
        if self._model:
            store = self.policy is not None and not self._dry_run
            with self._translate_errors():
                read_tries(self._registry, self._model, counter, store=store)

    def watch(
        self, identity: EncoderIdentity, data: str | None, existing: VerifiedVersion | None
    ) -> None:
        """Note this encoder's versions before it is embedded, to see later what has changed."""
        with self._translate_errors():
            self._monitor.remember(identity, data, existing)

    def alarms(
        self, policy: Policy, decision: Decision, existing: VerifiedVersion | None
    ) -> list[Notice]:
        """Return the alarms that new scores raise. It never fails, even if MLflow does."""
        is_clear = decision.passed and not decision.waivers  # a duplicate shares no waiver
        if is_clear or decision.record is None:
            return []
        return self._monitor.alarms(policy, decision.record, existing, dry_run=self._dry_run)

    def log(
        self,
        policy: Policy,
        dataset: Dataset,
        scored: Scored,
        source: EncoderSource | None,
        existing: VerifiedVersion | None,
        store_weights: bool,
        counter: TryCounter,
        logged: LoggedFiles | None = None,
    ) -> tuple[CandidateResult, Decision]:
        """Store the scores, on the version of ``source`` or ``existing``, and judge them there."""
        registry, record = self._registry, scored.record
        with self._translate_errors():
            self._check_policy_still_holds()
            if source and not (existing or logged):
                existing = find_existing(registry, self._name, source, dataset, store_weights)
            version = existing.version if existing else None
            notes = replaced_overlap(registry, self._name, record)
            if self._dry_run:
                record = with_earlier_runs(registry, self._name, record, version)
                decision = preview_decision(policy, record, existing, registry.trust)
                number = version.number if version else None
                result = CandidateResult.of(decision, self._name, number)
                return replace(result, notes=[*result.notes, *notes]), decision
            # Only now, so that a run with nothing to register leaves nothing behind.
            for_version = bool(source or existing)
            if for_version and self.policy is None:
                write_policy(registry, self._signer, policy, self._model)
                self.policy, self._set_policy = policy, True
                self._policy_text = self._signer.dump(policy)
            if self.policy:
                # The training check comes first, as an overlap blocks most widely.
                store_training(
                    registry, self._signer, self._name, record, version, needs_key=for_version
                )
                if not for_version:
                    notes += pass_on_overlap(registry, self._signer, self._name, record)
                store_tries(registry, self._name, counter)
                scored = replace(scored, record=counter.numbered(record))
            publisher = Publisher(
                registry,
                self._signer,
                self._name,
                policy,
                dataset,
                self._monitor,
                self._policy_text,
                store_weights,
            )
            result, decision = publisher.publish(scored, source, existing, notes, logged)
            if result.run_id and decision.record:
                self._logged[result.run_id] = decision.record
            return result, decision

    def log_report(self, run_id: str, page: str) -> None:
        """Log the report of the scores that were last logged to this run."""
        with self._translate_errors():
            for path in paths_of(REPORT, self._logged[run_id]):
                self._registry.client.log_text(run_id, page, path)

    def log_plots(self, run_id: str, plots: Mapping[str, Image]) -> None:
        with self._translate_errors():
            log_plots(self._registry.client, run_id, plots)

    def _check_policy_still_holds(self) -> None:
        """Stop if the policy was replaced while this run embedded: the old one may be looser."""
        if self.policy is not None:
            model = self._registry.model(self._name)
            current, self._policy_text = model.policy(self._registry.trust), policy_text(model.tags)
            if current is None or changes(current, self.policy):
                raise CandorError(
                    f"The policy of {self._name} changed during the run. Run it again."
                )

    def log_context(self, run_id: str, record: Record, context: EvaluationContext) -> None:
        with self._translate_errors():
            log_context(self._registry, run_id, record, context)

    def log_pairing(self, result: CandidateResult, decision: Decision) -> None:
        with self._translate_errors():
            keep_pairing(self._registry, result, decision.record)

    def choose_successor(self, alias: str, passing: Sequence[CandidateResult]) -> Succession:
        with self._translate_errors():
            return choose_successor(self._registry, self._name, alias, passing)

    def promote(self, alias: str, succession: Succession) -> Promotion:
        """Carry out the succession, or raise `BlockedError` if it is refused."""
        if succession.refusal:
            raise BlockedError(succession.refusal)
        if succession.kept_by:
            return Promotion(alias, self._name, *succession.kept_by, "kept")
        with self._translate_errors():
            best = succession.best
            return promote_best(self._registry, self._name, alias, best, dry_run=self._dry_run)

    def refresh_pages(self) -> None:
        """Bring the model's pages up to date with all that this run has stored."""
        if self.policy and not self._dry_run:
            refresh_pages(self._registry, self._name)

    def policy_notices(self, dataset: Dataset) -> list[Notice]:
        """Return a notice unless a stored policy was applied, and compared in full."""
        name = self._name
        if self._set_policy:
            return [Notice("policy_set", f"{name} had no policy, so this run set one.", name)]
        if self.policy is None:
            text = f"{name} has no policy, so this config's rule was applied."
            return [Notice("no_policy", text, name)]
        text = "No image was read, so only the data's counts were compared with the policy."
        return [Notice("counts_only", text, name)] if dataset.fingerprint is None else []


@contextmanager
def open_session(model: str, *, dry_run: bool) -> Iterator[RegistrySession]:
    with open_registry() as registry, scratch_folder() as scratch:
        yield RegistrySession(registry, model, scratch, dry_run=dry_run)
