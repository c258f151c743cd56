"""`compare`: rank result files and registered versions, without embedding again."""

from collections.abc import Sequence
from pathlib import Path

from candor_registry.comparison import ranking
from candor_registry.comparison.result_files import read_result_files
from candor_registry.errors import InputError


def compare(
    files: Sequence[Path], models: Sequence[str], baseline: str | None
) -> ranking.Comparison:
    """Rank the files' candidates and the models' versions. Files alone need no MLflow."""
    if not files and not models:
        raise InputError("There is nothing to compare. Give --model NAME, or result files.")
    found = read_result_files(files)
    if models:
        from candor_registry.registry.client import open_registry
        from candor_registry.registry.tracking.pairings import version_entries

        with open_registry() as registry:
            for name in dict.fromkeys(models):
                found += version_entries(registry, name)
    return ranking.compare(found, baseline)
