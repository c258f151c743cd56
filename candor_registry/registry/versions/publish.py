"""Log a scored candidate: its run and, for an encoder, its version."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from mlflow.entities import Run

from candor_registry.data.dataset import Dataset
from candor_registry.data.images.corrections import model_decoding
from candor_registry.encoders.source import EncoderSource
from candor_registry.errors import format_list
from candor_registry.gate.decision import Decision
from candor_registry.gate.history.changes import Change, document_set
from candor_registry.gate.history.entries import Basis, counted_waivers
from candor_registry.gate.messages import policy_notices
from candor_registry.gate.schema import tags
from candor_registry.gate.schema.policy import Policy
from candor_registry.gate.schema.record import Record
from candor_registry.gate.signing.trust import Signer
from candor_registry.notices import Notice
from candor_registry.registry.client import Registry, Version
from candor_registry.registry.facts import tried_twice
from candor_registry.registry.history import recording
from candor_registry.registry.pages.client import refresh_pages
from candor_registry.registry.pages.run_display import MODEL_TAG
from candor_registry.registry.tracking import runs
from candor_registry.registry.tracking.evaluation_files import folder_of, keep_earlier_files
from candor_registry.registry.versions.affected import affected_versions, share_blocks
from candor_registry.registry.versions.conflicts import ConflictMonitor
from candor_registry.registry.versions.creation import create_version, log_encoder
from candor_registry.registry.versions.logged_models import LoggedFiles
from candor_registry.registry.versions.lookup import VerifiedVersion, preview_decision
from candor_registry.registry.versions.record_updates import (
    overruled,
    store_scores,
)
from candor_registry.registry.versions.training import with_earlier_runs
from candor_registry.results import CandidateResult
from candor_registry.scoring import Scored


@dataclass(frozen=True)
class Publisher:
    """Writes scores to MLflow, in an order that leaves no wrong pass if it is cut off."""

    registry: Registry
    signer: Signer
    model: str
    policy: Policy
    dataset: Dataset
    monitor: ConflictMonitor
    policy_text: str | None
    """The stored policy that the run has last checked its own against."""
    store_weights: bool = False

    def publish(
        self,
        scored: Scored,
        source: EncoderSource | None,
        existing: VerifiedVersion | None,
        notices: Sequence[Notice],
        logged: LoggedFiles | None = None,
    ) -> tuple[CandidateResult, Decision]:
        """Update the existing version, or create one, or else log only a run.

        The ``notices`` are added to the result, and so logged with it. A new version is made
        from the ``logged`` files, or else from an upload of the ``source``.
        """
        client, record, version = self.registry.client, scored.record, None
        if source or existing:
            store = partial(store_scores, self.monitor, self.signer, self.policy, record, existing)
            version, decision = tried_twice(self.registry, store)
            if decision.block_reason and decision.block_reason.kind == "superseded":
                number = version.number if version else None
                self._add_to_history(decision)
                return CandidateResult.of(decision, self.model, number), decision
        else:
            known = with_earlier_runs(self.registry, self.model, record, None)
            decision = preview_decision(self.policy, known, None, self.registry.trust)
        assert decision.record is not None
        self._tell_relatives(decision.record)
        admitted = decision.passed or self.policy.rule.admit == "any"
        if logged and admitted and not version:
            # Before the run is opened, so that the scores go to the run that trained it.
            version = create_version(self.registry, self.signer, self.model, logged, decision)
        with runs.candidate_run(client, self.model, record, version) as run:
            keep_earlier_files(client, run)
            if version:
                runs.log_scores(
                    self.registry, run, self.model, decision, self.dataset, version.source
                )
            elif source and admitted:
                version = self._create_version(run, source, decision)
            else:
                runs.log_scores(self.registry, run, self.model, decision, self.dataset, None)
            if version:
                decision = self._judge_stored(version, decision)
            self._add_to_history(decision, version, run)
            number = version.number if version else None
            result = CandidateResult.of(decision, self.model, number, run.info.run_id)
            added = [*notices, *self._notices(source, version, run)]
            result = replace(result, notes=[*result.notes, *added])
            notes = [*policy_notices(self.policy), *self.dataset.notes, *scored.notes]
            assert decision.record is not None
            runs.log_result(client, run, result, notes, decision.record)
        # The run may have shown another model's verdict until now, which can be a block.
        if (earlier := run.data.tags.get(MODEL_TAG, self.model)) != self.model:
            refresh_pages(self.registry, earlier)
        return result, decision

    def _add_to_history(
        self, decision: Decision, version: Version | None = None, run: Run | None = None
    ) -> None:
        """Record the evaluation with this run's own documents, whatever others stored since."""
        assert decision.record is not None
        if version:
            text = version.tags[tags.RECORD]
            change = document_set(version.number, tags.RECORD, text)
        else:
            text, change = Signer().dump(decision.record), Change("evaluation")
        if run:
            change = replace(change, run_id=run.info.run_id, folder=folder_of(decision.record))
        waivers = counted_waivers(version, decision) if version else ()
        basis = Basis(self.policy_text, text, waivers, decision)
        recording.record(self.registry, self.model, change, basis)

    def _tell_relatives(self, record: Record) -> None:
        """Store a block on the models with copies, and show the verdict on all its versions."""
        registry = self.registry
        affected = [found for found, _ in affected_versions(registry, record)]
        if any(found.name != self.model for found in affected):
            share_blocks(registry, self.model, record)
        for name in dict.fromkeys(found.name for found in affected):
            numbers = {str(found.version) for found in affected if found.name == name}
            # This model's ranked table waits for the end of the run.
            refresh_pages(registry, name, numbers if name == self.model else None)

    def _judge_stored(self, version: Version, decision: Decision) -> Decision:
        """Judge again from MLflow: another run may have stored a block, or changed the policy."""
        if decision.passed:
            version = self.registry.version(self.model, version.number)
            if not (stored := self.registry.judge(version)).passed:
                return overruled(decision, stored)
        return decision

    def _notices(
        self, source: EncoderSource | None, version: Version | None, run: Run
    ) -> list[Notice]:
        """Explain why MLflow's version comparison, which reads source runs, lacks these scores."""
        if version is None:
            never = "embeddings and modules in memory never become versions"
            why = f"{self.model} admits passing versions alone" if source else never
            return [Notice("run_only", f"Logged as a run only: {why}.")]
        if version.run_id != run.info.run_id:
            text = (
                f"{version.uri} has no source run, so MLflow's version comparison cannot show its "
                "scores. They are in its tags and in a run of their own."
            )
            return [Notice("no_source_run", text, version.uri)]
        sharing = [
            str(other.version)
            for other in self.registry.search_versions(self.model)
            if other.run_id == version.run_id and str(other.version) != version.number
        ]
        text = (
            f"{version.uri} shares its source run with version {format_list(sharing)}, so MLflow's "
            "version comparison shows the latest scores for all. Their tags hold their own."
        )
        return [Notice("shared_run", text, version.uri, versions=sharing)] if sharing else []

    def _create_version(self, run: Run, source: EncoderSource, decision: Decision) -> Version:
        assert decision.record is not None
        logged = log_encoder(
            self.registry,
            run,
            source,
            decision.record,
            model_decoding(self.dataset),
            store_weights=self.store_weights,
        )
        runs.log_scores(
            self.registry, run, self.model, decision, self.dataset, logged.origin.source
        )
        return create_version(self.registry, self.signer, self.model, logged, decision)
