"""Faults at MLflow's writes, and what the registry holds afterwards."""

import inspect
import shutil
import sqlite3
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

import pytest
from mlflow import MlflowClient

from candor_registry.registry.client import open_registry

# Whatever else the client can do counts as a write, so a new one is covered without a change here.
_READS = ("_", "get_", "search_", "list_", "download_")


@contextmanager
def writes_through(hook):
    """``hook(name, arguments, write)`` stands in for each write. Its own writes are plain."""
    inside = []

    def wrapped(name, method):
        def call(client, *arguments, **options):
            if inside:
                return method(client, *arguments, **options)
            inside.append(name)
            try:
                return hook(name, arguments, lambda: method(client, *arguments, **options))
            finally:
                inside.clear()

        return call

    with pytest.MonkeyPatch.context() as patch:
        for name, method in list(vars(MlflowClient).items()):
            if inspect.isfunction(method) and not name.startswith(_READS):
                patch.setattr(MlflowClient, name, wrapped(name, method))
        yield


@contextmanager
def just_before(write_name, action, key=None):
    """Runs ``action`` once, when that write (of that tag) is about to be made."""
    pending = [action]

    def hook(name, arguments, write):
        if pending and name == write_name and key in (None, *arguments):
            pending.pop()()
        return write()

    with writes_through(hook):
        yield
    assert not pending


class Snapshot:
    """The registry of the `client` fixture, and its artifacts."""

    def __init__(self):
        self._database = sqlite3.connect(":memory:")
        with closing(sqlite3.connect("registry.db")) as live:
            live.backup(self._database)
        Path("mlruns").mkdir(exist_ok=True)
        shutil.copytree("mlruns", "mlruns-before")

    def restore(self):
        with closing(sqlite3.connect("registry.db")) as live:
            self._database.backup(live)
        shutil.rmtree("mlruns")
        shutil.copytree("mlruns-before", "mlruns")


def with_record(scored, **fields):
    """The same scores, with these fields of their record changed."""
    return replace(scored, record=scored.record.model_copy(update=fields))


def verdicts(name="m"):
    """What `gate` says of each version."""
    with open_registry() as registry:
        model = registry.find_model(name)
        return [registry.judge(each).verdict for each in registry.versions(model)] if model else []


def champion(name="m"):
    with open_registry() as registry:
        model = registry.find_model(name)
        return model.aliases.get("champion") if model else None


def trained_on_the_data(encoder):
    """The same candidate, with what makes it fail under the same policy."""
    Path("train.txt").write_text("secret003\n")
    return {"encoder": str(encoder), "training_patients": "train.txt"}
