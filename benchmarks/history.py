"""How `gate`, `audit` and the server's check grow with a model's history.

Target: each takes at most 1.5 times as long in a registry with ENTRIES entries as with a few.

Usage: python -m benchmarks.history [ENTRIES]
"""

import logging
import os
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from itertools import cycle
from pathlib import Path

from benchmarks.registry_size import model_with
from benchmarks.timing import holds, medians, seconds
from candor_registry.workflows.audit import audit
from candor_registry.workflows.gate import gate
from candor_registry.workflows.history import history
from tests.plugins.team import ADMIN, CI, Team, write_trusted_keys

ROUNDS = 20


def registry_with(entries: int, folder: Path) -> dict[str, Callable[[], object]]:
    """Return what to time, on a guarded registry whose champion has changed that often."""
    database = f"sqlite:///{folder}/{entries}.db"
    team = Team(database, f"candor+{database}")
    name, numbers = model_with(team, 2, folder, same_weights=False), cycle("12")

    def promote() -> None:
        team.client.set_registered_model_alias(name, "champion", next(numbers))

    def command(run: Callable[..., object], argument: object) -> None:
        os.environ["MLFLOW_TRACKING_URI"] = database
        run(argument)

    for _ in range(entries):
        promote()
    return {
        "gate": partial(command, gate, f"models:/{name}@champion"),
        "audit": partial(command, audit, []),
        "An alias": promote,
        "history": partial(command, history, name),
    }


def main(entries: int = 2000) -> int:
    logging.getLogger("mlflow").setLevel(logging.WARNING)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        os.environ["CANDOR_TRUSTED_KEYS"] = write_trusted_keys(folder / "trusted", ADMIN, CI)
        short, long = registry_with(1, folder), registry_with(entries, folder)
        print(f"history: {seconds(long.pop('history')):.1f} s for {entries:,} entries")
        met = []
        for what, work in long.items():
            few, many = medians(short[what], work, rounds=ROUNDS)
            figures = (
                f"{few * 1e3:.1f} ms beside a few entries, {many * 1e3:.1f} beside {entries:,}"
            )
            met.append(holds(what, figures, many / few, "at most", 1.5))
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
