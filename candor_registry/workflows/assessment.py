"""Score, judge and log each candidate in turn. A failure loses none of the scores so far."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from candor_registry.comparison.residual_sketch import pairing_of
from candor_registry.data.dataset import Dataset
from candor_registry.embedding.embedder import Embedder
from candor_registry.encoders.settings import ModuleCandidate
from candor_registry.errors import DataError
from candor_registry.gate.decision import decide
from candor_registry.gate.schema.policy import Policy
from candor_registry.results import ALARM, CandidateResult, Failure, Outcome
from candor_registry.scoring import Scored
from candor_registry.workflows.candidate_scoring import score_encoder, score_file, score_module
from candor_registry.workflows.reporting import Reporter
from candor_registry.workflows.resolve import Entry, failure_of

if TYPE_CHECKING:
    from candor_registry.registry.session import RegistrySession

logger = logging.getLogger(__name__)

OnScored = Callable[[Entry, Scored, Embedder], None]


@dataclass(frozen=True)
class CandidateEvaluator:
    dataset: Dataset
    embedder: Embedder
    policy: Policy
    session: "RegistrySession | None"
    reporter: Reporter
    on_scored: OnScored
    store_weights: bool

    def assess_all(self, entries: Sequence[Entry]) -> list[Outcome]:
        outcomes: list[Outcome] = []
        try:
            for entry in entries:
                outcomes.append(self._assess(entry))
        except DataError as error:
            if not any(each.result.findings for each in outcomes):
                raise
            # An image changed just now. The scores so far are of the data as it was read.
            rest = entries[len(outcomes) :]
            outcomes += [_unscored(each, each.failure or failure_of(error)) for each in rest]
        return outcomes

    def review_alarms(self, entries: Sequence[Entry], outcomes: Sequence[Outcome]) -> None:
        """After a promotion, which may have taken the alias from a version that is blocked now."""
        for entry, outcome in zip(entries, outcomes, strict=True):
            notes = outcome.result.notes
            if len(kept := [note for note in notes if not note.startswith(ALARM)]) < len(notes):
                notes[:] = [*kept, *self._alarms(entry, outcome)]

    def _assess(self, entry: Entry) -> Outcome:
        outcome = _unscored(entry, entry.failure)
        if entry.failure:
            return outcome
        try:
            scored = self._score(entry)
            self.on_scored(entry, scored, self.embedder)
            decision = decide(self.policy, scored.record)
            outcome = Outcome(CandidateResult.of(decision), decision)
            pairing = pairing_of(scored, self.dataset)
            outcome = outcome.with_pairing(pairing)
            if self.session is None:
                return self.reporter.add(entry.candidate, scored, outcome)
            try:
                outcome = self.session.log(
                    self.policy,
                    self.dataset,
                    scored,
                    entry.source,
                    entry.existing,
                    store_weights=self.store_weights,
                ).with_pairing(pairing)
            finally:
                # Said at once too, since Ctrl-C or a kill may keep the result from being printed.
                for alarm in self._alarms(entry, outcome):
                    logger.warning("%s", alarm.removeprefix(ALARM))
                    outcome.result.notes.append(alarm)
            return self.session.keep_pairing(self.reporter.add(entry.candidate, scored, outcome))
        except DataError:
            raise
        except (Exception, SystemExit) as error:
            return Outcome(replace(outcome.result, verdict="error", error=failure_of(error)))

    def _score(self, entry: Entry) -> Scored:
        candidate = entry.candidate
        if entry.source:
            scored = score_encoder(entry.source, self.dataset, self.embedder)
        elif isinstance(candidate, ModuleCandidate):
            scored = score_module(candidate, self.dataset, self.embedder)
        else:
            scored = score_file(Path(candidate.encoder), self.dataset, self.embedder.device)
        return scored.noting(name=candidate.name, training=entry.training)

    def _alarms(self, entry: Entry, outcome: Outcome) -> list[str]:
        decision = outcome.decision
        is_clear = decision.passed and not decision.waivers  # a duplicate shares no waiver
        if is_clear or not (self.session and entry.source and decision.record):
            return []
        return self.session.alarms(self.policy, decision.record, entry.existing)


def _unscored(entry: Entry, failure: Failure | None) -> Outcome:
    candidate = entry.candidate
    settings = candidate.changed()
    return Outcome(
        CandidateResult(candidate.encoder, settings=settings, error=failure, name=candidate.name)
    )
