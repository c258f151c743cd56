"""Detect conflicts between new scores and the versions that already hold the same encoder."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime

from candor_registry.errors import format_list
from candor_registry.gate.decision import Decision
from candor_registry.gate.schema.policy import Policy
from candor_registry.gate.schema.record import Record
from candor_registry.gate.stored import judge
from candor_registry.identity import EncoderIdentity
from candor_registry.notices import Notice
from candor_registry.registry.client import Registry, Version
from candor_registry.registry.versions.lookup import (
    VerifiedVersion,
    last_record,
    preview_decision,
    unaware_of_overlap,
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

    def remember(self, identity: EncoderIdentity, existing: VerifiedVersion | None) -> None:
        """Note the present state of this encoder's versions."""
        for version in versions_holding(self.registry, self.model, identity, existing):
            self._before[version.number] = version
            self._seen.update(record.scored_at for record in self._records(version))

    def _records(self, version: Version) -> list[Record]:
        own = version.record(self.registry.trust)
        others = version.copy_records(self.registry.trust)
        return [own, *others] if isinstance(own, Record) else others

    def concurrent_block(self, policy: Policy, existing: VerifiedVersion) -> Decision | None:
        """Return a block that another run stored since this one began, trusting no clock."""
        for record in self._records(existing.version):
            if record.scored_at not in self._seen:
                decision = preview_decision(policy, record, existing, self.registry.trust)
                counts = decision.block_reason is None or decision.block_reason.kind == "overlap"
                if counts and not decision.passed:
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
                if unaware := unaware_of_overlap(registry, self.model, record):
                    text = (
                        f"version {format_list(unaware)} has the same weights, but its record "
                        "lacks this overlap. Evaluate it again, so that it is blocked too."
                    )
                    found.append(Notice("overlap_missing", text, versions=unaware))
        except Exception as error:
            logger.debug("The cause:", exc_info=error)
            found = list(self._from_memory(policy, record, existing))
        return list(dict.fromkeys(found))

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
        return not preview_decision(policy, record, existing, self.registry.trust).passed

    def _read_back(
        self, policy: Policy, record: Record, version: Version, *, dry_run: bool
    ) -> Iterator[Notice]:
        stored = self.registry.judge(version)
        if not stored.passed:
            for each in (version, *self.registry.copies(version)):
                decision = stored if each is version else self.registry.judge(each)
                if not decision.passed and (held := each.promotions(decision)):
                    text = f"{each.uri} is blocked now, but still holds {', '.join(held)}."
                    yield Notice("blocked_but_promoted", f"{text} {_REPLACE}", each.uri, holds=held)
        elif self._blocks(policy, record, version):
            if not dry_run:
                yield _old_pass(version, stored, "still holds")
            elif held := version.promotions(stored):
                text = f"These scores would block {version.uri} ({', '.join(held)}). {_REPLACE}"
                yield Notice("would_block", text, version.uri, holds=held)


def _old_pass(version: Version, stored: Decision, holds: str) -> Notice:
    held = version.promotions(stored)
    subject = f"{version.uri} ({', '.join(held)})" if held else version.uri
    text = (
        f"These scores block {subject}, but MLflow {holds} its earlier pass, which can be "
        "promoted. Evaluate it again."
    )
    return Notice("old_pass_stored", text, version.uri, holds=held)
