"""Give an existing version its new record. It is the first write, so that a block holds at once."""

from dataclasses import replace
from datetime import timedelta

from candor_registry.errors import CandorError, InputError
from candor_registry.gate.decision import BlockReason, Decision
from candor_registry.gate.messages import reasons
from candor_registry.gate.schema import tags
from candor_registry.gate.schema.policy import Policy
from candor_registry.gate.schema.record import Record
from candor_registry.gate.signing.trust import Signer
from candor_registry.registry.client import Registry, Version
from candor_registry.registry.versions.conflicts import ConflictMonitor
from candor_registry.registry.versions.lookup import (
    VerifiedVersion,
    last_record,
    preview_decision,
    with_history,
)

_ATTEMPTS = 2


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


def renew_record(
    monitor: ConflictMonitor,
    signer: Signer,
    policy: Policy,
    record: Record,
    existing: VerifiedVersion,
) -> tuple[Version, Decision]:
    """Write the record to the version, unless that would put a pass over a concurrent block."""
    registry, attempts = monitor.registry, _ATTEMPTS
    while True:
        # Read at the last moment, and again after a write that failed or lost a race.
        version = registry.version(monitor.model, existing.version.number)
        existing = VerifiedVersion(version, existing.files)
        known = with_history(registry, monitor.model, record, existing)
        decision = preview_decision(policy, known, existing, registry.trust)
        if decision.passed and (block := monitor.concurrent_block(policy, existing)):
            return version, overruled(decision, block)
        assert decision.record is not None
        text = record_text(signer, _as_latest(registry, version, decision.record))
        try:
            with registry.connection.translate_errors():
                registry.client.set_model_version_tag(
                    version.model, version.number, tags.RECORD, text
                )
            return replace(version, tags={**version.tags, tags.RECORD: text}), decision
        except CandorError:
            if not (attempts := attempts - 1):
                raise


def _as_latest(registry: Registry, version: Version, record: Record) -> Record:
    """Date the record after all earlier ones, even if another machine's clock was ahead."""
    earlier = [last_record(version.tags), *version.copy_records(registry.trust)]
    times = (each.scored_at + timedelta(milliseconds=1) for each in earlier if each)
    return record.model_copy(update={"scored_at": max([record.scored_at, *times])})
