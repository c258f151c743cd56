"""What the store takes from inside MLflow. These fail, by name, when a release moves it."""

import ast
import inspect
from pathlib import Path

import pytest
import urllib3
from mlflow.store.model_registry.sqlalchemy_store import SqlAlchemyStore
from mlflow.utils import request_utils

from candor_mlflow import entry, history_rows, store, transaction
from candor_registry import InputError

PRIVATE_METHODS = {
    "_get_active_workspace": [],
    "_get_query": ["session", "model"],
    "_get_registered_model": ["session", "name"],
    "_get_sql_model_version": ["session", "name", "version"],
}


def parameters(method):
    """Return the names of its parameters after ``self``, without ``*args`` and ``**kwargs``."""
    listed = list(inspect.signature(method).parameters.values())[1:]
    return [each.name for each in listed if each.kind is each.POSITIONAL_OR_KEYWORD]


def private_names_of_mlflow(file):
    names = set()
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "mlflow":
            names.update(alias.name for alias in node.names)
        elif isinstance(node, ast.Attribute) and hasattr(SqlAlchemyStore, node.attr):
            names.add(node.attr)
    return {name for name in names if name.startswith("_") and not name.startswith("__")}


def test_only_one_module_uses_private_names():
    files = Path(store.__file__).parent.glob("*.py")

    used = {file.name: names for file in files if (names := private_names_of_mlflow(file))}

    assert used == {"transaction.py": {*PRIVATE_METHODS, "_parse_model_uri", "_get_tracking_store"}}


@pytest.mark.parametrize(("name", "passed"), PRIVATE_METHODS.items())
def test_the_private_methods_take_what_we_pass(name, passed):
    assert parameters(getattr(SqlAlchemyStore, name))[: len(passed)] == passed


OVERRIDES = {each for each in vars(store.GuardedStore) if each[0] != "_"}


@pytest.mark.parametrize("name", sorted(OVERRIDES - {"check_workspace_removal"}))
def test_each_guarded_method_overrides_one_of_mlflows(name):
    """If MLflow renamed one, its writes would go unguarded without any error."""
    ours = parameters(getattr(store.GuardedStore, name))

    assert parameters(getattr(SqlAlchemyStore, name))[: len(ours)] == ours


def test_our_own_methods_override_none_by_accident():
    ours = [*vars(transaction.TransactionalStore), *vars(history_rows.HistoryStore)]
    added = [name for name in ours if not name.startswith("__")]

    assert [name for name in added if hasattr(SqlAlchemyStore, name)] == []


@pytest.mark.parametrize(
    ("source", "original"),
    [("models:/m/2", ("m", "2")), ("models:/m-0a1b", None), ("s3://bucket/m/2", None)],
)
def test_a_copy_is_told_by_its_source(source, original):
    assert transaction.copied_from(source) == original


def test_an_mlflow_that_is_too_old_for_the_guard_is_refused(monkeypatch):
    monkeypatch.setattr("importlib.metadata.version", lambda _: "3.12.1")

    with pytest.raises(InputError, match=r"needs MLflow 3\.13 or later, and this is 3\.12\.1"):
        entry.guarded_store("candor+sqlite://")


def test_the_private_names_that_the_commands_use(client):
    assert request_utils.Retry is urllib3.Retry
    assert callable(request_utils._cached_get_request_session.cache_clear)
    assert client._get_registry_client().store.search_registered_models(max_results=1) == []
