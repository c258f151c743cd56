"""`compare`: rank result files and registered versions, without embedding again."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from candor_registry.comparison import ranking
from candor_registry.comparison.entry import ComparisonEntry
from candor_registry.comparison.result_files import read_result_files
from candor_registry.errors import InputError
from candor_registry.gate.stored import judge
from candor_registry.notices import Notice

if TYPE_CHECKING:
    from candor_registry.registry.client import Registry


def compare(
    files: Sequence[Path], models: Sequence[str], baseline: str | None
) -> ranking.Comparison:
    """Rank the files' candidates and the models' versions. Files alone need no MLflow."""
    if not files and not models:
        raise InputError("There is nothing to compare. Give --model NAME, or result files.")
    found = read_result_files(files)
    if models:
        from candor_registry.registry.client import open_registry

        with open_registry() as registry:
            for name in dict.fromkeys(models):
                found += _judged_versions(registry, name)
    return ranking.compare(found, baseline)


def _judged_versions(registry: "Registry", name: str) -> list[ComparisonEntry | Notice]:
    """Return a model's entries, each with today's verdict and what explains it."""
    from candor_registry.registry.tracking.pairings import version_entries

    found, model = version_entries(registry, name), registry.model(name)
    versions = {each.uri: each for each in registry.versions(model)}
    return [
        each.with_decision(judge(model, versions[each.source], registry.trust))
        if isinstance(each, ComparisonEntry)
        else each
        for each in found
        if isinstance(each, Notice) or each.source in versions  # not deleted just now
    ]
