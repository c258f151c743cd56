"""Find out soon whether a store answers. MLflow itself would wait for minutes."""

import contextvars
import os
import re
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path

from mlflow.exceptions import MlflowException

_DATABASE = re.compile(r"(?:candor\+)?((?:sqlite|postgresql|mysql|mssql)[\w+]*://.*)", re.S)


def is_server(uri: str) -> bool:
    return uri.lower().startswith(("http://", "https://"))


def absent_database(uri: str) -> Path | None:
    """The SQLite file that merely connecting would create."""
    match = re.fullmatch(r"[\w+]*sqlite[\w+]*:///(?!:memory:|file:)([^?]+).*", uri)
    return Path(match[1]) if match and not Path(match[1]).exists() else None


def call_with_timeout(seconds: float, ask: Callable[[], object]) -> None:
    """In a thread that can be left behind, since not every driver or name look-up has a timeout."""
    answer: Future[object] = Future()

    def work() -> None:
        try:
            answer.set_result(ask())
        except Exception as error:
            answer.set_exception(error)

    thread = threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=True)
    thread.start()
    thread.join(seconds)
    if not answer.done():
        raise MlflowException(f"It timed out after {seconds:g} seconds.")
    answer.result()


def ping_database(uri: str, seconds: float) -> None:
    """Only connects: MLflow's own first call may migrate, which must not be cut off."""
    if (match := _DATABASE.fullmatch(uri)) is None:
        return
    if (file := absent_database(uri)) and "pysqlcipher" not in uri:
        _create_whole(file.resolve())
    from mlflow.store.db.utils import create_sqlalchemy_engine

    engine = create_sqlalchemy_engine(match[1])
    try:
        call_with_timeout(seconds, lambda: engine.connect().close())
    finally:
        engine.dispose()


def _create_whole(file: Path) -> None:
    """MLflow makes its tables in many steps, and cannot open a database that was left half-way."""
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
