import shutil
from contextlib import ExitStack

import pytest

from tests.plugins import servers
from tests.plugins.team import ADMIN, CI, Team, write_trusted_keys


@pytest.fixture(scope="session")
def keyed_servers(tmp_path_factory, empty_database):
    """Starts the server of a database when it is first asked for, and returns its address."""
    started = {}

    def address_of(database):
        if database == "postgresql" and servers.postgres_programs() is None:
            pytest.skip("needs PostgreSQL's server programs")
        if database not in started:
            folder = tmp_path_factory.mktemp(database)
            if database == "sqlite":
                shutil.copy(empty_database, folder / "mlflow.db")  # made by stock MLflow
                command = servers.CANDOR_SERVER
            else:
                uri = stack.enter_context(servers.postgres())
                command = [*servers.PLAIN_SERVER, "--backend-store-uri", uri]
                command += ["--registry-store-uri", f"candor+{uri}"]
            server = servers.mlflow_server(
                command,
                folder,
                CANDOR_TRUSTED_KEYS=write_trusted_keys(folder / "trusted", ADMIN, CI),
                CANDOR_PROTECTED_MODELS="prod-*, other",
            )
            started[database] = stack.enter_context(server)
        return started[database]

    with ExitStack() as stack:
        yield address_of


@pytest.fixture(
    params=[
        pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in ("sqlite", "postgresql")
    ]
)
def team(request, keyed_servers, monkeypatch):
    """Works against a real server that trusts the ADMIN and CI keys."""
    address = keyed_servers(request.param)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", address)
    return Team(address)
