"""Detect conflicts between new scores and the versions that already hold the same encoder."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from candor_registry.gate.decision import Decision
from candor_registry.gate.facts import open_readable
from candor_registry.gate.schema import facts
from candor_registry.gate.schema.names import PROMOTED_STAGES
from candor_registry.gate.schema.policy import Policy
from candor_registry.gate.schema.record import Record
from candor_registry.gate.stored import judge
from candor_registry.identity import EncoderIdentity
from candor_registry.notices import Notice
from candor_registry.registry.client import Registry, Version
from candor_registry.registry.versions.affected import affected_versions, unshared_blocks
from candor_registry.registry.versions.lookup import (
    VerifiedVersion,
    last_record,
    preview_decision,
    versions_holding,
)

logger = logging.getLogger(__name__)

_REPLACE = "Promote a passing version in its place."


@dataclass
class ConflictMonitor:
    """Finds blocks that other runs stored meanwhile, and promoted versions that are blocked now.

    It remembers the versions as they were before embedding, since MLflow may be gone afterwards.
    """

    registry: Registry
    model: str
    _before: dict[str, Version] = field(default_factory=dict)
    _seen: set[datetime] = field(default_factory=set)

    def remember(
        self, identity: EncoderIdentity, data: str | None, existing: VerifiedVersion | None
    ) -> None:
        """Note the present state of this encoder's versions, and of its scores on the data."""
        versions = versions_holding(self.registry, self.model, identity, existing)
        self._before.update((version.number, version) for version in versions)
        holders: Sequence[Version | None] = versions
        for version in holders or [None]:
            self._seen.update(
                each.scored_at for each in self.stored_scores(identity, data, version)
            )

    def stored_scores(
        self, identity: EncoderIdentity, data: str | None, version: Version | None
    ) -> list[Record]:
        """Return the encoder's trusted scores in any model's facts, and those of this version."""
        registry = self.registry
        if not registry.connection.exists:
            return []
        stored = registry.search().facts_under(facts.scores_tag(identity, data))
        found: list[object] = [*open_readable(stored, registry.trust)]
        if version:
            found += [version.record(registry.trust), *version.other_records(registry.trust)]
        return [each for each in found if isinstance(each, Record)]

    def concurrent_block(
        self,
        policy: Policy,
        record: Record,
        stored: Sequence[Record],
        existing: VerifiedVersion | None,
    ) -> Decision | None:
        """Return a block that another run stored since this one began, trusting no clock."""
        for other in stored:
            if other.scored_at not in self._seen:
                theirs = record.with_scores_of(other)
                decision = preview_decision(policy, theirs, existing, self.registry.trust)
                if not decision.passed and (decision.has_overlap or not decision.block_reason):
                    return decision
        return None

    def alarms(
        self, policy: Policy, record: Record, existing: VerifiedVersion | None, *, dry_run: bool
    ) -> list[Notice]:
        """Return the alarms by reading MLflow again, so that they hold whichever writes failed."""
        registry, found = self.registry, list[Notice]()
        try:
            with registry.connection.translate_errors():
                for version in versions_holding(registry, self.model, record.identity, existing):
                    found += self._read_back(policy, record, version, dry_run=dry_run)
                for version in self._promoted_relatives(record):
                    found += self._read_back(None, record, version, dry_run=dry_run)
                if not dry_run:
                    lacking = unshared_blocks(registry, self.model, record)
                    found += (_not_shared(self.model, target.name) for target, _ in lacking)
        except Exception as error:
            logger.debug("The cause:", exc_info=error)
            found = list(self._from_memory(policy, record, existing))
        return list(dict.fromkeys(found))

    def _promoted_relatives(self, record: Record) -> Iterator[Version]:
        """Yield the promoted versions in other models or with other settings that it bears on."""
        registry = self.registry
        for found, other in affected_versions(registry, record):
            if found.name != self.model or other.identity != record.identity:
                model = registry.model(found.name)
                aliases = model.aliases_of(found)
                if model.has_policy and (aliases or found.current_stage in PROMOTED_STAGES):
                    yield registry.located(found, aliases)

    def _from_memory(
        self, policy: Policy, record: Record, existing: VerifiedVersion | None
    ) -> Iterator[Notice]:
        """Yield an alarm for each remembered pass that the record blocks."""
        for version in self._before.values():
            last, stored = last_record(version.tags), judge(policy, version, self.registry.trust)
            is_own = existing and existing.version.number == version.number
            is_same = is_own or (last and record.identity.same_encoder(last.identity))
            if is_same and stored.passed and self._blocks(policy, record, version):
                yield _old_pass(version, stored, "may still hold")

    def _blocks(self, policy: Policy, record: Record, version: Version) -> bool:
        """Return whether the record would block this version, given the version's waivers."""
        stored = last_record(version.tags)
        existing = VerifiedVersion(version, stored.files) if stored and stored.files else None
        decision = preview_decision(policy, record, existing, self.registry.trust)
        # Under another model's policy, scores of other findings say nothing.
        is_stale = decision.block_reason is not None and decision.block_reason.kind == "stale"
        return not (decision.passed or is_stale)

    def _read_back(
        self, policy: Policy | None, record: Record, version: Version, *, dry_run: bool
    ) -> Iterator[Notice]:
        """Yield the version's alarm. Without a ``policy``, it is only a relative of the record."""
        stored = self.registry.judge(version)
        if policy is None and stored.record:
            record = stored.record.with_scores_of(record)
        policy = policy or stored.policy
        if not stored.passed:
            if held := version.promotions(stored):
                text = (
                    f"{version.uri} is blocked now, but still holds {', '.join(held)}. {_REPLACE}"
                )
                yield Notice("blocked_but_promoted", text, version.uri, holds=held)
        elif policy and self._blocks(policy, record, version):
            if not dry_run:
                yield _old_pass(version, stored, "still holds")
            elif held := version.promotions(stored):
                text = f"These scores would block {version.uri} ({', '.join(held)}). {_REPLACE}"
                yield Notice("would_block", text, version.uri, holds=held)


def _not_shared(model: str, other: str) -> Notice:
    text = (
        f"These scores block a version of {other}, but could not be stored there. If {model} is "
        f"deleted, that version passes again. Evaluate it with an account that may edit {other}."
    )
    return Notice("block_not_shared", text, other)


def _old_pass(version: Version, stored: Decision, holds: str) -> Notice:
    held = version.promotions(stored)
    subject = f"{version.uri} ({', '.join(held)})" if held else version.uri
    text = (
        f"These scores block {subject}, but MLflow {holds} its earlier pass, which can be "
        "promoted. Evaluate it again."
    )
    return Notice("old_pass_stored", text, version.uri, holds=held)
