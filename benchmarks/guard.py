"""What the gate adds to setting an alias. Target: at most twice the time of stock MLflow.

Usage: python -m benchmarks.guard
"""

import logging
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from tests.plugins import servers
from tests.plugins.team import ADMIN, CI, Team, write_trusted_keys

TARGET = 2.0
CALLS = 300
FINDINGS = {f"Finding {index}": {} for index in range(14)}


def median_seconds(database: str, folder: Path) -> tuple[float, float]:
    """Stock and guarded, on one database. The calls alternate, so both meet the same load."""
    keys = write_trusted_keys(folder / "trusted", ADMIN, CI)
    with ExitStack() as stack:
        stock, guarded = (
            Team(
                stack.enter_context(
                    servers.mlflow_server(
                        [*command, "--backend-store-uri", database],
                        folder,
                        CANDOR_TRUSTED_KEYS=keys,
                    )
                )
            )
            for command in (servers.PLAIN_SERVER, servers.CANDOR_SERVER)
        )
        name = guarded.model(findings=FINDINGS)
        numbers = [guarded.version(name, FINDINGS)[0] for _ in range(20)]
        timings: tuple[list[float], list[float]] = [], []
        for call in range(2 * CALLS):
            started = time.perf_counter()
            team = (stock, guarded)[call % 2]
            # A new connection each time: on a reused one, TCP's delayed ACK swamps both sides.
            body = {"name": name, "alias": "champion", "version": numbers[call % len(numbers)]}
            team.http("POST", "registered-models/alias", **body).raise_for_status()
            timings[call % 2].append(time.perf_counter() - started)
    return statistics.median(timings[0]), statistics.median(timings[1])


def main() -> int:
    logging.getLogger("mlflow").setLevel(logging.WARNING)
    ratios = []
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        databases = {"SQLite": f"sqlite:///{scratch}/mlflow.db"}
        if servers.postgres_programs():
            databases["PostgreSQL"] = stack.enter_context(servers.postgres())
        for label, database in databases.items():
            stock, guarded = median_seconds(database, Path(scratch))
            ratios.append(guarded / stock)
            print(f"| {label} | {stock * 1e3:.1f} ms | {guarded * 1e3:.1f} ms | {ratios[-1]:.2f} |")
    return int(max(ratios) > TARGET)


if __name__ == "__main__":
    sys.exit(main())
