import shutil
from contextlib import ExitStack

import pytest

from tests.plugins import servers
from tests.plugins.team import ADMIN, CI, Team, write_trusted_keys

PROTECTED = "prod-*, other"
DATABASES = ("sqlite", "postgresql", "mysql")


@pytest.fixture(scope="session")
def mysql():
    """The URI of a database on a real MySQL server."""
    if servers.mysql_program() is None:
        pytest.skip("needs MySQL's server program, mysqld")
    with servers.mysql() as uri:
        yield uri


@pytest.fixture(scope="session")
def keyed_servers(request, tmp_path_factory, empty_database):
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
            elif database == "mysql":
                uri = request.getfixturevalue("mysql")
                command = [*servers.CANDOR_SERVER, "--backend-store-uri", uri]
            else:
                uri = stack.enter_context(servers.postgres())
                command = [*servers.PLAIN_SERVER, "--backend-store-uri", uri]
                command += ["--registry-store-uri", f"candor+{uri}"]
            server = servers.mlflow_server(
                command,
                folder,
                CANDOR_TRUSTED_KEYS=write_trusted_keys(folder / "trusted", ADMIN, CI),
                CANDOR_PROTECTED_MODELS=PROTECTED,
            )
            started[database] = stack.enter_context(server)
        return started[database]

    with ExitStack() as stack:
        yield address_of


def keyed_team(database, folder, monkeypatch):
    """Return a team whose guarded store is in this process, and trusts the ADMIN and CI keys."""
    from mlflow.server import app, handlers

    uri = f"candor+{database}"
    monkeypatch.setenv("MLFLOW_REGISTRY_URI", uri)
    with monkeypatch.context() as server_only:
        keys = write_trusted_keys(folder / "trusted", ADMIN, CI)
        server_only.setenv("CANDOR_TRUSTED_KEYS", keys)
        server_only.setenv("CANDOR_PROTECTED_MODELS", PROTECTED)
        team = Team(database, uri, app=app)
        store = team.client._get_registry_client().store  # MLflow keeps it for later clients
    monkeypatch.setattr(handlers, "_model_registry_store", store)
    return team


@pytest.fixture
def keyed(client, tmp_path, monkeypatch):
    return keyed_team(client.tracking_uri, tmp_path, monkeypatch)


def on_server(database):
    return pytest.param(database, marks=[pytest.mark.slow, pytest.mark.xdist_group(database)])


@pytest.fixture(params=["in process", *map(on_server, DATABASES)])
def team(request, monkeypatch):
    """Works against each guarded store that trusts the ADMIN and CI keys."""
    if request.param == "in process":
        return request.getfixturevalue("keyed")
    address = request.getfixturevalue("keyed_servers")(request.param)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", address)
    return Team(address)
