"""Make an entry from a change, with the documents and the verdict that it rests on."""

from dataclasses import asdict, dataclass
from datetime import UTC, datetime

from candor_registry.gate.decision import Decision
from candor_registry.gate.history.changes import Change, policy_text
from candor_registry.gate.messages import reasons
from candor_registry.gate.schema import tags
from candor_registry.gate.schema.history import Entry, Via, document_digest
from candor_registry.gate.signing.trust import Trust
from candor_registry.gate.stored import StoredModel, StoredVersion, judge

# An entry must fit in one tag. The other reasons follow from its documents.
_REASONS_KEPT = 10
_TEXT_LENGTH = 600


@dataclass(frozen=True)
class Basis:
    """The stored texts that a change rests on, and their verdict."""

    policy: str | None = None
    record: str | None = None
    waivers: tuple[str, ...] = ()
    decision: Decision | None = None

    @classmethod
    def of(
        cls,
        model: StoredModel,
        version: StoredVersion | None,
        trust: Trust,
        decision: Decision | None = None,
    ) -> "Basis":
        """Judge the version, unless that is done. Without one, the basis is the policy alone."""
        policy = policy_text(model.tags)
        if version is None:
            return cls(policy)
        decision = decision or judge(model, version, trust)
        return cls(
            policy, version.tags.get(tags.RECORD), counted_waivers(version, decision), decision
        )


def counted_waivers(version: StoredVersion, decision: Decision) -> tuple[str, ...]:
    """Return the stored text of each waiver that was in force for the decision."""
    held = version.readable_waivers()
    return tuple(version.tags[key] for key in held if held[key] in decision.waivers)


def make_entry(
    history: str, model: str, change: Change, basis: Basis, via: Via, by: str | None
) -> tuple[Entry, list[str]]:
    """Return the entry, dated now, and the documents to store with it."""
    single = {"policy": basis.policy, "record": basis.record, "waiver": change.waiver}
    fields = asdict(change) | {
        name: document_digest(text) if text else None for name, text in single.items()
    }
    if decision := basis.decision:
        why = [] if decision.passed else reasons(decision)[:_REASONS_KEPT]
        fields |= {
            "verdict": decision.verdict,
            "reasons": [text[:_TEXT_LENGTH] for text in why],
            "caveats": {each.code: each.text[:_TEXT_LENGTH] for each in decision.caveats},
            "tries": decision.tries,
        }
    entry = Entry(
        history=history,
        model=model,
        at=datetime.now(UTC),
        via=via,
        by=by,
        waivers=tuple(map(document_digest, basis.waivers)),
        **fields,
    )
    return entry, [text for text in (*single.values(), *basis.waivers) if text]
