"""The versions that a model's pages show a verdict for."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from mlflow.entities.model_registry import ModelVersion

from candor_registry.gate.decision import Decision
from candor_registry.gate.schema import tags
from candor_registry.gate.schema.names import is_copy


def run_of(version: ModelVersion) -> str | None:
    """Return the id of the run that holds a version's scores."""
    return version.tags.get(tags.RUN) or version.run_id or None


def has_gate_tags(version_tags: Iterable[str]) -> bool:
    """Return whether it was ever scored or waived. Other versions' own pages are left alone."""
    return any(
        k in (tags.RECORD, tags.VERDICT) or tags.is_under(k, tags.WAIVER) for k in version_tags
    )


def chosen(
    versions: Sequence[ModelVersion], aliases: Mapping[str, str], numbers: Collection[str] | None
) -> list[ModelVersion]:
    """Return those to judge: all that are scored or in use, or these and their runs' sharers."""
    scored = [each for each in versions if has_gate_tags(each.tags)]
    if numbers is None:
        in_use = set(aliases.values())
        return [
            each for each in versions if has_gate_tags(each.tags) or str(each.version) in in_use
        ]
    runs = {run_of(each) for each in scored if str(each.version) in numbers} - {None}
    return [each for each in scored if str(each.version) in numbers or run_of(each) in runs]


@dataclass(frozen=True)
class JudgedVersion:
    """A version as MLflow shows it now, with today's decision."""

    number: str
    decision: Decision
    tags: Mapping[str, str]
    description: str | None
    source: str
    run_id: str | None
    aliases: Sequence[str]
    inherits_record: bool
    """Whether it is a copy that has not been scored itself, so that its run is its original's."""

    @classmethod
    def of(cls, found: ModelVersion, aliases: Mapping[str, str], decision: Decision) -> Self:
        number, source, record = str(found.version), str(found.source), decision.record
        is_rescored = record and record.scored_at.timestamp() * 1000 > found.creation_timestamp
        return cls(
            number,
            decision,
            found.tags,
            found.description,
            source,
            run_of(found),
            sorted(alias for alias, holder in aliases.items() if holder == number),
            inherits_record=is_copy(source) and not is_rescored,
        )
