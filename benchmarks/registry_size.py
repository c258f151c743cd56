"""How `audit` and the server's check grow with the registry.

Targets: `audit` makes no more calls beside 600 checkpoints of one run than beside 60, and an alias
call beside 3,000 versions of the same weights takes at most 3 times as long as beside 30.

Usage: python -m benchmarks.registry_size
"""

import logging
import os
import sys
import tempfile
import uuid
from contextlib import ExitStack
from datetime import timedelta
from functools import partial
from pathlib import Path
from unittest import mock

from mlflow.tracking._model_registry.client import ModelRegistryClient

from benchmarks.timing import holds, medians
from candor_registry._utils.digests import files_digest
from candor_registry.gate.schema import facts, tags
from candor_registry.gate.schema.record import Files
from candor_registry.workflows.audit import audit
from tests.gate import builders
from tests.plugins import servers
from tests.plugins.team import ADMIN, CI, Team, write_trusted_keys

FINDINGS = {f"Finding {index}": {} for index in range(14)}
SETTINGS = 10


def model_with(team: Team, count: int, folder: Path, *, same_weights: bool) -> str:
    """Make a model as `evaluate` leaves it, with ``count`` passing versions from one run."""
    name, run_id = team.model(findings=FINDINGS), uuid.uuid4().hex
    for index in range(count):
        weights = run_id if same_weights else uuid.uuid4().hex
        location = folder / name / str(index)
        location.mkdir(parents=True)
        (location / "weights").write_text(weights)
        place = index % SETTINGS + 1 if same_weights else index + 1
        record = builders.record(
            FINDINGS,
            revision=weights,
            weights_digest=weights,
            settings={"image_size": 224 + index % SETTINGS},
            files=Files(location=str(location), digest=files_digest(location, ["weights"])),
            scored_at=builders.NOON + timedelta(seconds=index),
            tries={"number": place, "total": place},
        )
        scores = record.model_copy(update={"files": None})
        if not same_weights or index >= count - SETTINGS:  # later ones would replace the others
            team.client.set_registered_model_tag(name, facts.tag_of(scores), CI.dump(scores))
            tried = facts.try_tag(record.identity, record.data)
            team.client.set_registered_model_tag(name, tried, str(place))
        version_tags = {tags.RECORD: CI.dump(record)}
        team.client.create_model_version(name, str(location), run_id, version_tags)
    return name


def audit_calls(team: Team, name: str, promoted: int) -> int:
    for number in range(1, promoted + 1):
        team.client.set_registered_model_alias(name, f"alias-{number}", str(number))
    with ExitStack() as stack:
        spies = [
            stack.enter_context(
                mock.patch.object(ModelRegistryClient, method, autospec=True, side_effect=function)
            )
            for method, function in list(vars(ModelRegistryClient).items())
            if method.startswith(("get_", "search_"))
        ]
        result = audit([name]).result
    assert (result.verdict, len(result.candidates)) == ("pass", promoted)
    return sum(spy.call_count for spy in spies)


def audit_holds(folder: Path) -> bool:
    os.environ["MLFLOW_TRACKING_URI"] = database = f"sqlite:///{folder}/audit.db"
    team = Team(database)
    small, large = (model_with(team, count, folder, same_weights=False) for count in (60, 600))
    few, many, more_promoted = (
        audit_calls(team, name, promoted) for name, promoted in ((small, 1), (large, 1), (large, 5))
    )
    figures = f"{few} calls beside 60, {many} beside 600, {more_promoted} with 5 of those promoted"
    return holds("audit", figures, many / few, "at most", 1)


def alias_holds(label: str, database: str, folder: Path) -> bool:
    """Time the guarded store in this process, where no HTTP hides its share."""
    stock = Team(database)
    names = [model_with(stock, count, folder, same_weights=True) for count in (30, 3000)]
    guarded = Team(database, f"candor+{database}").client
    calls = (partial(guarded.set_registered_model_alias, name, "champion", "1") for name in names)
    few, many = medians(*calls, rounds=100)
    figures = f"{few * 1e3:.1f} ms beside 30 versions, {many * 1e3:.1f} ms beside 3,000"
    return holds(f"An alias on {label}", figures, many / few, "at most", 3)


def main() -> int:
    logging.getLogger("mlflow").setLevel(logging.WARNING)
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        folder = Path(scratch)
        os.environ["CANDOR_TRUSTED_KEYS"] = write_trusted_keys(folder / "trusted", ADMIN, CI)
        met = [audit_holds(folder), alias_holds("SQLite", f"sqlite:///{folder}/alias.db", folder)]
        if servers.postgres_programs():
            met.append(alias_holds("PostgreSQL", stack.enter_context(servers.postgres()), folder))
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
