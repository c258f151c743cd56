"""Deleting a workspace does not take a protected model along."""

import shutil

import pytest
import requests
from mlflow.entities.workspace import Workspace, WorkspaceDeletionMode
from mlflow.server.constants import REGISTRY_STORE_URI_ENV_VAR
from mlflow.store.workspace.sqlalchemy_store import SqlAlchemyStore
from mlflow.utils.workspace_context import WorkspaceContext

from candor_mlflow import entry
from tests.plugins import servers
from tests.plugins.team import Team, refused

MODES = ("CASCADE", "SET_DEFAULT")


@pytest.fixture
def worker(monkeypatch):
    """Does what a server's worker does when it imports the plugin."""
    monkeypatch.setattr(SqlAlchemyStore, "delete_workspace", SqlAlchemyStore.delete_workspace)

    def start(uri, workspaces="true"):
        monkeypatch.setenv("CANDOR_PROTECTED_MODELS", "prod-*")
        monkeypatch.setenv("MLFLOW_ENABLE_WORKSPACES", workspaces)
        monkeypatch.setenv(REGISTRY_STORE_URI_ENV_VAR, uri)
        entry.guard_this_server()

    return start


def test_only_a_workspace_without_protected_models_can_be_deleted(client, worker):
    worker(f"candor+{client.tracking_uri}")
    workspaces = SqlAlchemyStore(client.tracking_uri)
    team = Team(client.tracking_uri, f"candor+{client.tracking_uri}")
    for workspace, prefix in {"live": "prod", "scratch": "m"}.items():
        workspaces.create_workspace(Workspace(workspace))
        with WorkspaceContext(workspace):
            team.model(prefix)

    for mode in MODES:
        with refused("prod-.* is protected and cannot be removed with its workspace"):
            workspaces.delete_workspace("live", mode=WorkspaceDeletionMode(mode))
    workspaces.delete_workspace("scratch", mode=WorkspaceDeletionMode.CASCADE)

    assert [each.name for each in workspaces.list_workspaces()] == ["default", "live"]


@pytest.mark.parametrize(("prefix", "workspaces"), [("", "true"), ("candor+", "false")])
def test_other_servers_are_left_as_they_are(worker, prefix, workspaces):
    stock = SqlAlchemyStore.delete_workspace

    worker(f"{prefix}sqlite:///mlflow.db", workspaces)

    assert SqlAlchemyStore.delete_workspace is stock


@pytest.mark.slow
def test_as_the_first_request_to_a_real_server(empty_database, tmp_path, monkeypatch):
    uri = f"sqlite:///{shutil.copy(empty_database, tmp_path / 'mlflow.db')}"
    monkeypatch.setenv("MLFLOW_ENABLE_WORKSPACES", "true")
    SqlAlchemyStore(uri).create_workspace(Workspace("live"))
    stock = Team(uri)
    with WorkspaceContext("live"):
        name = stock.model("prod")
    command = [*servers.CANDOR_SERVER, "--enable-workspaces"]

    with servers.mlflow_server(command, ".", CANDOR_PROTECTED_MODELS="prod-*") as address:
        for mode in MODES:
            answer = requests.delete(f"{address}/api/3.0/mlflow/workspaces/live?mode={mode}")
            assert answer.status_code == 400
            assert f"{name} is protected" in answer.json()["message"]

    with WorkspaceContext("live"):
        assert stock.client.get_registered_model(name).name == name
