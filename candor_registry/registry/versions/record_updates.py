"""Store new scores: as a fact first, so that a block holds at once, and then on their version."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import timedelta

from candor_registry.errors import InputError
from candor_registry.gate.decision import BlockReason, Decision
from candor_registry.gate.messages import reasons
from candor_registry.gate.schema import tags
from candor_registry.gate.schema.policy import Policy
from candor_registry.gate.schema.record import Record
from candor_registry.gate.signing.trust import Signer
from candor_registry.registry.client import Version
from candor_registry.registry.facts import write_fact
from candor_registry.registry.history.recording import keep_version
from candor_registry.registry.versions.conflicts import ConflictMonitor
from candor_registry.registry.versions.features_of import fact_for_stand_ins
from candor_registry.registry.versions.lookup import VerifiedVersion, last_record, preview_decision
from candor_registry.registry.versions.training import with_earlier_runs


def record_text(signer: Signer, record: Record) -> str:
    """Return the signed text of a record, which must fit in one tag."""
    text = signer.dump(record)
    if len(text) > tags.MAX_RECORD_LENGTH:
        raise InputError(
            f"The scores of {len(record.findings)} findings do not fit in one MLflow tag. "
            "Register fewer findings on this model."
        )
    return text


def overruled(decision: Decision, block: Decision) -> Decision:
    """Turn a pass into a block, because of what another run stored. The scores stay, to show."""
    reason = f"It passes here, but not by what another run stored meanwhile. {reasons(block)[0]}"
    return replace(decision, block_reason=BlockReason("superseded", reason))


def store_scores(
    monitor: ConflictMonitor,
    signer: Signer,
    policy: Policy,
    record: Record,
    existing: VerifiedVersion | None,
) -> tuple[Version | None, Decision]:
    """Store the scores, unless that would put a pass over a concurrent block."""
    # All is read at the last moment, since other runs may have written meanwhile.
    registry, version = monitor.registry, None
    if existing:
        version = registry.version(monitor.model, existing.version.number)
        existing = VerifiedVersion(version, existing.files)
    earlier = monitor.stored_scores(record.identity, record.data, version)
    record = _dated_after(record, [*earlier, last_record(version.tags) if version else None])
    record = with_earlier_runs(registry, monitor.model, record, version)
    decision = preview_decision(policy, record, existing, registry.trust)
    if decision.passed and (block := monitor.concurrent_block(policy, record, earlier, existing)):
        return version, overruled(decision, block)
    assert decision.record is not None
    text = record_text(signer, decision.record)
    write_fact(registry, signer, model := registry.model(monitor.model), record)
    if also := fact_for_stand_ins(registry, record):
        write_fact(registry, signer, model, also)
    if version is None:
        return None, decision
    keep_version(registry, model, version, [tags.RECORD])
    registry.client.set_model_version_tag(version.model, version.number, tags.RECORD, text)
    return replace(version, tags={**version.tags, tags.RECORD: text}), decision


def _dated_after(record: Record, earlier: Iterable[Record | None]) -> Record:
    """Date the record after all earlier ones, even if another machine's clock was ahead."""
    times = (each.scored_at + timedelta(milliseconds=1) for each in earlier if each)
    return record.model_copy(update={"scored_at": max([record.scored_at, *times])})
