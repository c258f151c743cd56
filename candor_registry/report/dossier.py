"""The evidence for one version, and the parts of it that the dossier's page shows."""

from dataclasses import dataclass
from itertools import groupby

from candor_registry.encoders.settings import display_name
from candor_registry.evaluation_context import EvaluationContext
from candor_registry.gate.decision import Decision
from candor_registry.gate.history.events import Event, History
from candor_registry.gate.messages import reasons
from candor_registry.gate.schema.record import Record
from candor_registry.gate.schema.waiver import Waiver
from candor_registry.gate.scoped_reasons import grouped_reasons
from candor_registry.results import CandidateResult, Result, ranking_score


@dataclass(frozen=True)
class OtherCandidate:
    """Another encoder's latest evaluation, with the verdict of that day."""

    label: str
    event: Event
    mean_score: float
    """Over the findings that were gated then. Infinite if it is undefined."""
    blocking: list[str]
    on_same_data: bool


@dataclass(frozen=True)
class Dossier:
    """All that the registry knows of one version.

    Attributes:
        result: Today's verdict, as `gate` words it.
        decision: What that verdict rests on.
        holds: The guarded aliases and the stage that the version has now.
        history: Its model's whole history.
        evaluations: Those of its model, and for a copy those of the model that it came from.
        context: How its record came about. None if that was not logged, or is gone.
    """

    result: Result
    decision: Decision
    holds: list[str]
    history: History
    evaluations: list[Event]
    context: EvaluationContext | None

    @property
    def candidate(self) -> CandidateResult:
        return self.result.candidates[0]

    @property
    def waived_reasons(self) -> list[str]:
        """What would block a passing version without its waivers."""
        bare = self.decision.without_waivers
        return grouped_reasons(bare.findings, reasons(bare)) if self.decision.passed else []

    @property
    def promotions(self) -> list[Event]:
        """The events in which this version was promoted, oldest first."""
        number = self.candidate.version
        return [e for e in self.history.events if e.is_promotion and e.entry.version == number]

    @property
    def events(self) -> list[Event]:
        """The events of this version and of the model as a whole, and any that is damaged."""
        own = {id(event) for event in self.history.of_version(str(self.candidate.version))}
        return [
            event
            for event in self.history.events
            if id(event) in own or event.entry.action == "policy" or event.is_damaged
        ]

    @property
    def history_rows(self) -> list[tuple[Event, list[str]]]:
        """The `events`. Of waivers issued together the last stands for all, with their subjects."""

        def occasion(event: Event) -> object:
            is_sound = event.entry.action == "waiver" and not event.is_damaged
            return _grant(event.waiver) if event.waiver and is_sound else id(event)

        groups = (list(group) for _, group in groupby(self.events, occasion))
        return [(last, [e.waiver.subject for e in rest if e.waiver]) for *rest, last in groups]

    @property
    def waivers(self) -> list[tuple[Waiver, list[str]]]:
        """One waiver in force for each time that any were issued, with the subjects of all."""
        grants: dict[object, tuple[Waiver, list[str]]] = {}
        for waiver in self.decision.waivers:
            grants.setdefault(_grant(waiver), (waiver, []))[1].append(waiver.subject)
        return list(grants.values())

    def rests_on_todays_evidence(self, event: Event) -> bool:
        """Return whether an event's policy, scores and waivers are those that count today."""
        decision = self.decision
        documents = (decision.policy, decision.record, decision.waivers)
        return bool(decision.results) and (event.policy, event.record, event.waivers) == documents

    @property
    def other_candidates(self) -> list[OtherCandidate]:
        """Each other encoder that was tried: first those on this version's data, best first."""
        own, policy = self.decision.record, self.decision.policy
        data = own.data if own else policy.data.fingerprint if policy else None
        latest: dict[str, OtherCandidate] = {}
        for event in self.evaluations:
            record, decision = event.record, event.decision
            if record is None or (own and record.identity.same_encoder(own.identity)):
                continue
            findings = decision.findings if decision else {}
            other = OtherCandidate(
                label=display_name(record.encoder, record.settings, record.name),
                event=event,
                mean_score=ranking_score(findings),
                blocking=decision.blocking if decision and findings else [],
                on_same_data=record.data in (data, None),
            )
            earlier = latest.get(_key(record))
            if other.on_same_data or not (earlier and earlier.on_same_data):
                latest[_key(record)] = other
        return sorted(latest.values(), key=lambda each: (not each.on_same_data, each.mean_score))


def _grant(waiver: Waiver) -> object:
    return waiver.issued_at, waiver.by, waiver.reason, waiver.until


def _key(record: Record) -> str:
    return repr((record.revision or record.encoder, sorted(record.settings.items())))
