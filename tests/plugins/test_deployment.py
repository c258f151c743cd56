"""Starting the server, and the places in which it has to work."""

import pkgutil
import shutil
import subprocess
import sys
import sysconfig
import venv
from importlib import import_module
from importlib.metadata import distribution, entry_points
from pathlib import Path

import pytest
import requests
from mlflow import MlflowClient
from mlflow.store.db.db_types import DATABASE_ENGINES
from mlflow.utils.workspace_context import WorkspaceContext
from packaging.requirements import Requirement

from candor_mlflow.entry import guarded_store
from tests.plugins import servers
from tests.plugins.team import ADMIN, FAILING, Team, refused
from tests.shared_data import ROOT


def test_every_sql_scheme_is_registered():
    schemes = set(DATABASE_ENGINES)
    for engine in DATABASE_ENGINES:
        package = import_module(f"sqlalchemy.dialects.{engine}")
        for found in pkgutil.iter_modules(package.__path__):
            dialect = getattr(import_module(f"{package.__name__}.{found.name}"), "dialect", None)
            if dialect and not dialect.is_async and found.name != "base":
                schemes.add(f"{engine}+{found.name}")

    registered = entry_points(group="mlflow.model_registry_store").names
    assert {f"candor+{scheme}" for scheme in schemes} - registered == set()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "cannot be read"),
        ("# nobody yet", "holds no key"),
        (ADMIN.key.text(), "Line 1 .* right kind"),
        (f"{ADMIN.key.public.text()}\n{ADMIN.key.public.text()[:-6]}", "Line 2"),
    ],
    ids=["missing", "empty", "private", "cut"],
)
def test_unreadable_keys_stop_the_server(cli, monkeypatch, content, message):
    if content:
        Path("trusted").write_text(content)
    monkeypatch.setenv("CANDOR_TRUSTED_KEYS", "trusted")
    monkeypatch.setattr("os.execv", lambda *_: pytest.fail("the server was started"))

    assert ADMIN.key.text()[-20:] not in cli("server", expect=2).err
    with pytest.raises(Exception, match=f"cannot start.*{message}"):
        guarded_store("candor+sqlite:///mlflow.db")


@pytest.mark.slow
def test_the_plain_command_does_not_start_with_empty_keys(client):
    uri = client.tracking_uri
    command = [*servers.PLAIN_SERVER, "--backend-store-uri", uri]
    command += ["--registry-store-uri", f"candor+{uri}"]

    with (
        pytest.raises(RuntimeError, match="CANDOR_TRUSTED_KEYS is set but empty"),
        servers.mlflow_server(command, ".", CANDOR_TRUSTED_KEYS=""),
    ):
        pass


@pytest.mark.parametrize("uri", ["./mlruns", "file:///tmp/mlruns", "postgres://127.0.0.1/db"])
def test_a_store_that_cannot_be_guarded_is_refused(cli, monkeypatch, uri):
    monkeypatch.setattr("os.execv", lambda *_: pytest.fail("the server was started"))

    assert "needs a SQL database" in cli("server", "--backend-store-uri", uri, expect=2).err


def test_stock_mlflow_opens_the_database_afterwards(keyless):
    name = keyless.model()
    keyless.assert_promotable(name, keyless.version(name)[0])

    stock = MlflowClient(keyless.address, keyless.address)

    assert int(stock.get_model_version_by_alias(name, "champion").version) == 1


def test_workspaces_keep_their_own_policies(client, monkeypatch):
    monkeypatch.setenv("MLFLOW_ENABLE_WORKSPACES", "true")
    team = Team(client.tracking_uri, f"candor+{client.tracking_uri}")

    with WorkspaceContext("gated"):
        name = team.model()
        team.assert_unpromotable(name, team.version(name, FAILING)[0])
    with WorkspaceContext("free"):
        team.client.create_registered_model(name)
        team.assert_promotable(name, team.version(name, FAILING)[0])


def link_with_requirements(requirement, site_packages, seen):
    """Links an installed distribution, and just what it requires, into another environment."""
    if str(requirement) in seen:
        return
    seen.add(str(requirement))
    installed = distribution(requirement.name)
    for top in {file.parts[0] for file in installed.files} - {"..", "__pycache__"}:
        if not (site_packages / top).exists():
            (site_packages / top).symlink_to(installed.locate_file(top))
    for needed in map(Requirement, installed.requires or ()):
        extras = ("", *requirement.extras)
        if not needed.marker or any(needed.marker.evaluate({"extra": each}) for each in extras):
            link_with_requirements(needed, site_packages, seen)


@pytest.mark.slow
def test_basic_auth_on_a_server_that_holds_only_mlflow(cli, tmp_path, empty_database, monkeypatch):
    home = tmp_path / "server"
    venv.create(home, symlinks=True)
    python = home / "bin/python"
    site_packages = Path(sysconfig.get_path("purelib", "venv", {"base": home}))
    link_with_requirements(Requirement("mlflow[auth]"), site_packages, set())
    pip = [sys.executable, "-m", "pip", "--python", python]
    subprocess.run([*pip, "install", "--quiet", "--no-deps", ROOT], check=True)
    assert not {"torch", "rich", "great_expectations"} & {p.name for p in site_packages.iterdir()}
    shutil.copy(empty_database, home / "mlflow.db")
    password = "a-password-for-this-test"
    command = [home / "bin/candor-registry", "server", "--app-name", "basic-auth"]
    secrets = {"MLFLOW_FLASK_SERVER_SECRET_KEY": "test", "MLFLOW_AUTH_ADMIN_PASSWORD": password}

    with servers.mlflow_server(command, home, PYTHONPATH="", **secrets) as address:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", address)
        assert requests.get(f"{address}/api/2.0/mlflow/registered-models/search").status_code == 401
        assert "denies access" in cli("gate", "models:/m/1", expect=3).err
        monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", "admin")
        monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", password)
        team = Team(address)
        name = team.model()

        team.assert_promotable(name, team.version(name)[0])
        with refused("A scores 0.610"):
            team.client.set_registered_model_alias(name, "champion", team.version(name, FAILING)[0])
        assert "without keys" in cli("doctor").out
