"""Log a scored candidate: its run and, for an encoder, its version."""

import logging
import re
from dataclasses import dataclass, replace
from datetime import timedelta

from mlflow.entities import LoggedModelOutput, Run

from candor_registry.data.dataset import Dataset
from candor_registry.encoders.source import EncoderSource
from candor_registry.errors import InputError, some
from candor_registry.gate import tags
from candor_registry.gate.decision import Decision, decide
from candor_registry.gate.policy import Policy
from candor_registry.gate.reasons import policy_notes
from candor_registry.gate.record import Files, Record
from candor_registry.gate.trust import Signer, Trust
from candor_registry.registry import runs
from candor_registry.registry.candidates import Existing, last_record, unaware_of_overlap
from candor_registry.registry.catalogue import Registry, Version
from candor_registry.registry.description import refresh_description
from candor_registry.registry.model_files import (
    folder_digest,
    save_decoding,
    save_model,
    scratch_folder,
)
from candor_registry.registry.version_tags import display_tags, refresh_display_tags
from candor_registry.result import CandidateResult, Outcome

logger = logging.getLogger(__name__)

_MAX_RECORD_LENGTH = 100_000


def preview(policy: Policy, record: Record, existing: Existing | None, trust: Trust) -> Decision:
    """The decision that logging this record leads to."""
    if existing is None:
        return decide(policy, record)
    waivers, notes = existing.version.waivers(trust)
    decision = decide(
        policy,
        record.model_copy(update={"files": existing.files}),
        waivers,
        location=existing.files.location,
    )
    return replace(decision, notes=(*notes, *decision.notes))


@dataclass(frozen=True)
class Publisher:
    registry: Registry
    signer: Signer
    model: str
    policy: Policy
    dataset: Dataset
    store_weights: bool = False

    def publish(
        self, record: Record, source: EncoderSource | None, existing: Existing | None
    ) -> Outcome:
        client = self.registry.client
        decision = preview(self.policy, record, existing, self.registry.trust)
        version = existing.version if existing else None
        admitted = decision.passed or self.policy.rule.admit == "any"
        with runs.candidate_run(client, self.model, record, version) as run:
            if version:
                runs.log_scores(client, run, decision, self.dataset, version.source)
                self._replace_record(version, decision)
            elif source and admitted:
                version = self._create_version(run, source, decision)
            else:
                runs.log_scores(client, run, decision, self.dataset, None)
            number = version.number if version else None
            result = CandidateResult.of(decision, self.model, number, run.info.run_id)
            result.notes.extend(self._notes(decision, source, version))
            if existing:
                result.notes.extend(self._comparison_notes(existing.version, run))
            if unaware := unaware_of_overlap(self.registry, self.model, record):
                result.notes.append(
                    f"WARNING: version {some(unaware)} has the same weights, but its record lacks "
                    "this overlap. Evaluate it again, so that it is blocked too."
                )
            runs.log_result(client, run, result, [*policy_notes(self.policy), *self.dataset.notes])
        return Outcome(result, decision)

    def _notes(
        self, decision: Decision, source: EncoderSource | None, version: Version | None
    ) -> list[str]:
        if source is None:
            return ["Logged as a run only: embeddings and modules in memory never become versions."]
        if version is None:
            return [f"Logged as a run only: {self.model} admits passing versions alone."]
        if not decision.passed and (held := version.promotions(decision)):
            alarm = (
                f"WARNING: {version.uri} is blocked now, but still holds {', '.join(held)}. "
                "Promote a passing version in its place."
            )
            logger.warning("%s", alarm.removeprefix("WARNING: "))
            return [alarm]
        return []

    def _comparison_notes(self, version: Version, run: Run) -> list[str]:
        """MLflow compares versions by the metrics of their source runs."""
        if version.run_id != run.info.run_id:
            return [
                f"{version.uri} has no source run, so MLflow's version comparison cannot show its "
                "scores. They are in its tags and in a run of their own."
            ]
        sharing = [
            str(other.version)
            for other in self.registry.search_versions(self.model)
            if other.run_id == version.run_id and str(other.version) != version.number
        ]
        if not sharing:
            return []
        return [
            f"{version.uri} shares its source run with version {some(sharing)}, so MLflow's "
            "version comparison shows the latest scores for all. Their tags hold their own."
        ]

    def _dump(self, record: Record) -> str:
        text = self.signer.dump(record)
        if len(text) > _MAX_RECORD_LENGTH:
            raise InputError(
                f"The scores of {len(record.findings)} findings do not fit in one MLflow tag. "
                "Register fewer findings on this model."
            )
        return text

    def _replace_record(self, version: Version, decision: Decision) -> None:
        record = decision.record
        assert record is not None
        earlier = [last_record(version.tags), *version.copy_records(self.registry.trust)]
        # Another machine's clock may be ahead. This record is the later one all the same.
        times = (each.scored_at + timedelta(milliseconds=1) for each in earlier if each)
        record = record.model_copy(update={"scored_at": max([record.scored_at, *times])})
        text = self._dump(record)
        refresh_display_tags(self.registry, version, decision)
        self.registry.client.set_model_version_tag(version.model, version.number, tags.RECORD, text)

    def _create_version(self, run: Run, source: EncoderSource, decision: Decision) -> Version:
        client, run_id, record = self.registry.client, run.info.run_id, decision.record
        assert record is not None
        logged = client.create_logged_model(
            run.info.experiment_id,
            name=re.sub(r"[^\w-]+", "_", source.name.rpartition("/")[2]) or "encoder",
            source_run_id=run_id,
            params=runs.params_of(record),
            model_type="encoder",
        )
        with scratch_folder() as scratch:
            folder = scratch / "model"
            save_model(source, folder, run_id, logged.model_id, store_weights=self.store_weights)
            save_decoding(self.dataset.settings.decoding, folder)
            digest = folder_digest(folder)
            client.log_model_artifacts(logged.model_id, str(folder))
        client.finalize_logged_model(logged.model_id, "READY")
        client.log_outputs(run_id, [LoggedModelOutput(logged.model_id, step=0)])
        runs.log_scores(client, run, decision, self.dataset, logged.model_uri)
        files = Files(location=logged.artifact_location, digest=digest)
        text = self._dump(record.model_copy(update={"files": files}))
        # One write makes the version with its record, so there is never half of one.
        created = client.create_model_version(
            self.model,
            logged.model_uri,
            run_id=run_id,
            model_id=logged.model_id,
            tags={**display_tags(decision), tags.RECORD: text},
        )
        version = self.registry.located(created, ())
        refresh_description(self.registry, version, decision)
        return version
