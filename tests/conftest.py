import os

os.environ.update(MLFLOW_DISABLE_TELEMETRY="true", DO_NOT_TRACK="1", GX_ANALYTICS_ENABLED="false")
# No test may reach a real cloud, or look for the user's credentials.
os.environ.update(AWS_EC2_METADATA_DISABLED="true", AWS_DEFAULT_REGION="us-east-1")
os.environ.update(AWS_ACCESS_KEY_ID="dummy", AWS_SECRET_ACCESS_KEY="dummy")
os.environ.update(AWS_CONFIG_FILE=os.devnull, AWS_SHARED_CREDENTIALS_FILE=os.devnull)
os.environ["AWS_ENDPOINT_URL"] = "set-by-the-s3-fixture"  # no URL, so no client can be made
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # keeps Ray on the loopback address
# On GitHub, the commands under test would write to the job's own summary and outputs.
os.environ.update(GITHUB_ACTIONS="false", GITHUB_OUTPUT="", GITHUB_STEP_SUMMARY="")
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ["OMP_NUM_THREADS"] = "1"  # the workers already fill the cores

import gc
import json
import pickle
import shutil
import sqlite3
import sys
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec

import pytest
from packaging.version import Version
from PIL import Image
from sqlalchemy import Engine, event

from candor_registry.cli.main import run
from candor_registry.cli.output import Output
from candor_registry.data import dataset
from candor_registry.notices import Notice
from candor_registry.report import plots
from tests import samples

gc.set_threshold(200_000)  # with torch and MLflow loaded, a full collection is slow

# `make bench-gpu` runs its tests without MLflow too.
TOO_OLD_FOR_THE_GUARD = not find_spec("mlflow") or Version(version("mlflow")) < Version("3.13")
collect_ignore = ["plugins", "compatibility"] if TOO_OLD_FOR_THE_GUARD else []

_MODULES_PER_FREEZE = 200
_frozen_modules = 0
_sqlite_dialect = None
_compiled_sql = {}


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(call):
    """Under an MLflow that is too old for the guard, skip the tests that ask for the guard."""
    report = yield
    if TOO_OLD_FOR_THE_GUARD and report.failed and "needs MLflow 3.13" in str(call.excinfo.value):
        report.outcome, report.longrepr = "skipped", (__file__, 0, "the guard needs MLflow 3.13")
    return report


def pytest_runtest_setup():
    """Keep what libraries made on import out of the collection that precedes each model's load."""
    global _frozen_modules
    if len(sys.modules) > _frozen_modules + _MODULES_PER_FREEZE:
        _frozen_modules = len(sys.modules)
        gc.collect()
        gc.freeze()


@event.listens_for(Engine, "connect")
def _do_not_wait_for_the_disk(connection, _):
    if isinstance(connection, sqlite3.Connection):
        connection.execute("PRAGMA synchronous = OFF")


@event.listens_for(Engine, "engine_connect")
def _compile_each_query_once(connection):
    """Each test's registry has a new engine, which would compile MLflow's queries again."""
    global _sqlite_dialect
    if connection.dialect.name == "sqlite":
        # The dialect object is part of the cache's key.
        connection.dialect = _sqlite_dialect = _sqlite_dialect or connection.dialect
        connection.execution_options(compiled_cache=_compiled_sql)


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Every test works in its own folder, with its own cache and without the user's registry."""
    for name in list(os.environ):
        if (
            name.startswith(("CANDOR_", "MLFLOW_", "DATABRICKS_"))
            and name != "MLFLOW_DISABLE_TELEMETRY"
        ):
            monkeypatch.delenv(name)
    monkeypatch.setenv("CANDOR_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("CANDOR_DOWNLOAD_DIR", str(tmp_path / "downloads"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session", autouse=True)
def equal_checks_run_once():
    """Great Expectations takes 0.2 s for the smallest table, and most tests load the same one."""
    run_checks, passed = dataset.run_checks, {}

    def run_new_checks(checks):
        keys = [pickle.dumps((c.name, c.expectation, c.against, c.values)) for c in checks]
        new = {key: check for key, check in zip(keys, checks, strict=True) if key not in passed}
        results = dict(zip(new, run_checks(list(new.values())), strict=True))
        passed.update((key, each) for key, each in results.items() if not each.problem)
        return [passed.get(key) or results[key] for key in keys]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(dataset, "run_checks", run_new_checks)
        yield


@pytest.fixture(autouse=True)
def blank_plots(request, monkeypatch):
    """Drawing is a tenth of a small evaluation, so most tests leave it out."""
    folders = set(request.path.parts[-3:])
    is_slow = request.node.get_closest_marker("slow")
    shows_pages = is_slow and not folders & {"workflows", "registry", "faults", "history"}
    if "report" not in folders and not shows_pages:
        for name in ("forest", "subgroup_forest"):
            monkeypatch.setattr(plots, name, lambda *_: Image.new("RGB", (8, 8)))


@pytest.fixture(scope="session", autouse=True)
def without_mps():
    """The tolerances are the CPU's, and a virtual Mac may report a GPU that it cannot use."""
    with pytest.MonkeyPatch.context() as patch:
        if sys.platform == "darwin":
            patch.setattr("torch.backends.mps.is_available", lambda: False)
        yield


@dataclass
class Finished:
    """What one command gave. `notices` are its `Result`'s: the run's, then each candidate's."""

    code: int
    out: str
    err: str
    notices: list[Notice]

    @property
    def json(self):
        return json.loads(self.out)

    def notice(self, code):
        """Return the only notice with this code."""
        found = [each for each in self.notices if each.code == code]
        assert len(found) == 1, f"{len(found)} of {code} in {[n.code for n in self.notices]}"
        return found[0]


@pytest.fixture
def cli(capsys):
    """Runs the command line in this process. ``expect`` is the exit code that it must give."""

    def invoke(*arguments, expect=0):
        capsys.readouterr()
        notes, report = [], Output.report

        def record(output, result, *args, **kwargs):
            notes.extend(note for each in (result, *result.candidates) for note in each.notes)
            return report(output, result, *args, **kwargs)

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Output, "report", record)
            code = run([str(each) for each in arguments])
        notices = [note for note in notes if isinstance(note, Notice)]
        finished = Finished(code, *capsys.readouterr(), notices)
        assert finished.code == expect, finished.out + finished.err
        assert "Traceback" not in finished.err
        return finished

    return invoke


@pytest.fixture(scope="session")
def encoders(tmp_path_factory):
    return samples.write_encoders(tmp_path_factory.mktemp("encoders"))


@pytest.fixture
def study(tmp_path):
    """Images, labels.csv and a candor.yaml for the model `m`, in the working folder."""
    return samples.Study(tmp_path)


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    from mlflow.store.db import utils
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    # Every new store would load all of MLflow's migration scripts to learn this one name.
    utils._get_latest_schema_revision = cache(utils._get_latest_schema_revision)
    folder = tmp_path_factory.mktemp("empty")
    SqlAlchemyStore(f"sqlite:///{folder}/mlflow.db", str(folder / "artifacts")).engine.dispose()
    return folder / "mlflow.db"


@pytest.fixture
def client(tmp_path, empty_database, monkeypatch):
    """A client of a new SQLite registry. Copying one is much faster than migrating one."""
    from mlflow import MlflowClient

    shutil.copy(empty_database, tmp_path / "registry.db")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/registry.db")
    return MlflowClient()


@pytest.fixture
def s3(monkeypatch):
    """A new bucket on an S3 server on loopback, which every client in this process uses."""
    from tests.s3_server import s3_bucket

    with s3_bucket(monkeypatch) as bucket:
        yield bucket


@pytest.fixture
def keyless(client, monkeypatch):
    """Works against the guarded store in this process, without keys."""
    from tests.plugins.team import Team

    monkeypatch.setenv("MLFLOW_REGISTRY_URI", f"candor+{client.tracking_uri}")
    return Team(client.tracking_uri, f"candor+{client.tracking_uri}")
