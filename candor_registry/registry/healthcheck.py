"""Find out soon whether a store answers. MLflow itself would wait for minutes."""

import contextvars
import os
import re
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path

from mlflow.exceptions import MlflowException

from candor_registry.registry.rate_limits import PatientRetry

_DATABASE = re.compile(r"(?:candor\+)?((?:sqlite|postgresql|mysql|mssql)[\w+]*://.*)", re.S)


def is_server(uri: str) -> bool:
    return uri.lower().startswith(("http://", "https://"))


def is_database(uri: str) -> bool:
    return _DATABASE.fullmatch(uri) is not None


def absent_database(uri: str) -> Path | None:
    """Return the SQLite file that the URI names, if it does not exist yet."""
    match = re.fullmatch(r"[\w+]*sqlite[\w+]*:///(?!:memory:|file:)([^?]+).*", uri)
    return Path(match[1]) if match and not Path(match[1]).exists() else None


def call_with_timeout(seconds: float, ask: Callable[[], object]) -> None:
    """Call ``ask`` in a thread that can be left behind, since not every driver has a timeout."""
    answer: Future[object] = Future()

    def work() -> None:
        try:
            answer.set_result(ask())
        except Exception as error:
            answer.set_exception(error)

    thread = threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=True)
    thread.start()
    thread.join(seconds)
    # A server that asks for patience has answered.
    while thread.is_alive() and (left := PatientRetry.resumes_at + seconds - time.monotonic()) > 0:
        thread.join(left)
    if not answer.done():
        raise MlflowException(f"It timed out after {seconds:g} seconds.")
    answer.result()


def ping_database(uri: str, seconds: float) -> None:
    """Check that a database accepts a connection. MLflow's own first call may be a migration."""
    if (match := _DATABASE.fullmatch(uri)) is None:
        return
    if (file := absent_database(uri)) and "pysqlcipher" not in uri:
        _create_database(file.resolve())
    from mlflow.store.db.utils import create_sqlalchemy_engine

    engine = create_sqlalchemy_engine(match[1])
    try:
        call_with_timeout(seconds, lambda: engine.connect().close())
    finally:
        engine.dispose()


def _create_database(file: Path) -> None:
    """Create a SQLite database atomically: MLflow cannot open one that was left half made."""
    from mlflow.store.model_registry.sqlalchemy_store import SqlAlchemyStore

    file.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(".partial", f".{file.name}-", file.parent) as folder:
        draft = Path(folder, "mlflow.db")
        SqlAlchemyStore(f"sqlite:///{draft}").engine.dispose()
        try:
            os.link(draft, file)  # unlike a rename, it never replaces another run's
        except OSError:
            if not file.exists():
                draft.rename(file)
