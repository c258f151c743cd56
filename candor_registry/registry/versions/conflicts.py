"""What new scores mean for the versions that already hold the same encoder."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime

from candor_registry.errors import format_list
from candor_registry.gate.decision import Decision
from candor_registry.gate.schema.policy import Policy
from candor_registry.gate.schema.record import Record
from candor_registry.gate.stored import judge
from candor_registry.registry.client import Registry, Version
from candor_registry.registry.versions.lookup import (
    VerifiedVersion,
    last_record,
    preview_decision,
    unaware_of_overlap,
    versions_holding,
)
from candor_registry.results import ALARM

logger = logging.getLogger(__name__)

_REPLACE = "Promote a passing version in its place."


@dataclass
class ConflictMonitor:
    """Remembers the versions as they were before embedding: MLflow may be gone afterwards."""

    registry: Registry
    model: str
    _before: dict[str, Version] = field(default_factory=dict)
    _seen: set[datetime] = field(default_factory=set)

    def remember(self, versions: list[Version]) -> None:
        for version in versions:
            self._before[version.number] = version
            self._seen.update(record.scored_at for record in self._records(version))

    def _records(self, version: Version) -> list[Record]:
        own = version.record(self.registry.trust)
        others = version.copy_records(self.registry.trust)
        return [own, *others] if isinstance(own, Record) else others

    def rival_block(self, policy: Policy, existing: VerifiedVersion) -> Decision | None:
        """A block that another run stored since this one began. No clock is trusted for that."""
        for record in self._records(existing.version):
            if record.scored_at not in self._seen:
                decision = preview_decision(policy, record, existing, self.registry.trust)
                counts = decision.block_reason is None or decision.block_reason.kind == "overlap"
                if counts and not decision.passed:
                    return decision
        return None

    def alarms(
        self, policy: Policy, record: Record, existing: VerifiedVersion | None, *, dry_run: bool
    ) -> list[str]:
        """Read back from MLflow, so that they hold whichever writes failed."""
        own = [existing.version.number] if existing else []
        try:
            with self.registry.connection.translate_errors():
                versions = versions_holding(
                    self.registry, self.model, record.revision, record.settings, own
                )
                found = [
                    alarm
                    for version in versions
                    for alarm in self._read_back(policy, record, version, dry_run=dry_run)
                ]
                if unaware := unaware_of_overlap(self.registry, self.model, record):
                    found.append(
                        f"version {format_list(unaware)} has the same weights, but its record "
                        "lacks this overlap. Evaluate it again, so that it is blocked too."
                    )
        except Exception as error:
            logger.debug("The cause:", exc_info=error)
            found = [
                f"These scores block {_with_holdings(version, stored)}, but MLflow may still "
                "hold its earlier pass, which can be promoted. Evaluate it again."
                for version in self._before.values()
                if (
                    version.number in own
                    or (
                        (last := last_record(version.tags))
                        and record.identity.same_encoder(last.identity)
                    )
                )
                and (stored := judge(policy, version, self.registry.trust)).passed
                and self._blocks(policy, record, version)
            ]
        return [ALARM + alarm for alarm in dict.fromkeys(found)]

    def _blocks(self, policy: Policy, record: Record, version: Version) -> bool:
        """With the version's waivers."""
        stored = last_record(version.tags)
        existing = VerifiedVersion(version, stored.files) if stored and stored.files else None
        return not preview_decision(policy, record, existing, self.registry.trust).passed

    def _read_back(
        self, policy: Policy, record: Record, version: Version, *, dry_run: bool
    ) -> Iterator[str]:
        stored = self.registry.judge(version)
        if not stored.passed:
            for each in (version, *self.registry.copies(version)):
                decision = stored if each is version else self.registry.judge(each)
                if not decision.passed and (held := each.promotions(decision)):
                    holds = ", ".join(held)
                    yield f"{each.uri} is blocked now, but still holds {holds}. {_REPLACE}"
        elif self._blocks(policy, record, version):
            subject = _with_holdings(version, stored)
            if not dry_run:
                yield (
                    f"These scores block {subject}, but MLflow still holds its earlier pass, "
                    "which can be promoted. Evaluate it again."
                )
            elif version.promotions(stored):
                yield f"These scores would block {subject}. {_REPLACE}"


def _with_holdings(version: Version, decision: Decision) -> str:
    held = version.promotions(decision)
    return f"{version.uri} ({', '.join(held)})" if held else version.uri
