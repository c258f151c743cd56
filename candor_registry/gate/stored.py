"""From the tags that a registry holds to the decision."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date

from candor_registry.gate import tags
from candor_registry.gate.decision import Decision, Obstacle, decide
from candor_registry.gate.documents import BadDocumentError
from candor_registry.gate.policy import Policy
from candor_registry.gate.record import Record
from candor_registry.gate.trust import Trust
from candor_registry.gate.waiver import Waiver


@dataclass(frozen=True)
class StoredModel:
    name: str
    tags: Mapping[str, str]

    @property
    def has_policy(self) -> bool:
        return tags.POLICY in self.tags

    def is_governed(self, trust: Trust) -> bool:
        """Whether the gate has a say. Other models behave as in stock MLflow."""
        return self.has_policy or trust.protects(self.name)

    def policy(self, trust: Trust) -> Policy | None:
        """The policy in force. Raises `BadDocumentError` if there is one that cannot be used."""
        text = tags.policy_text(self.tags)
        if text is None:
            return None
        policy = trust.open(Policy, text)
        if trust.keys and policy.model != self.name:
            raise BadDocumentError(f"The policy was signed for another model, {policy.model!r}.")
        return policy


@dataclass(frozen=True)
class StoredVersion:
    location: str
    """Where the files are stored: the resolved location, not the ``source`` text."""
    tags: Mapping[str, str]

    def record(self, trust: Trust) -> Record | Obstacle:
        if tags.RECORD not in self.tags:
            return Obstacle("unscored", "It has not been scored.")
        try:
            return trust.open(Record, self.tags[tags.RECORD])
        except BadDocumentError as error:
            return Obstacle("bad_record", str(error))

    def waivers(self, trust: Trust) -> tuple[list[Waiver], list[str]]:
        """The readable waivers, and a note on each other one."""
        waivers, notes = [], []
        for key in sorted(key for key in self.tags if tags.is_under(key, tags.WAIVER)):
            try:
                waivers.append(trust.open(Waiver, self.tags[key]))
            except BadDocumentError as error:
                notes.append(f"{error} Its tag, {key}, is ignored.")
        return waivers, notes


def judge(
    model: StoredModel | Policy,
    version: StoredVersion,
    trust: Trust,
    *,
    files_digest: str | None = None,
    today: date | None = None,
) -> Decision:
    """A version's verdict under a model's stored policy, or under a given one."""
    try:
        policy = model if isinstance(model, Policy) else model.policy(trust)
    except BadDocumentError as error:
        return Decision(None, obstacle=Obstacle("bad_policy", str(error)))
    if policy is None:
        return Decision(None, obstacle=Obstacle("no_policy", "The model has no policy."))
    waivers, notes = version.waivers(trust)
    decision = decide(
        policy,
        version.record(trust),
        waivers,
        location=version.location,
        files_digest=files_digest,
        today=today,
    )
    return replace(decision, notes=(*notes, *decision.notes))
