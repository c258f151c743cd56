"""Real MLflow, PostgreSQL and MySQL servers on loopback."""

import getpass
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pymysql
import requests

CANDOR_SERVER = [sys.executable, "-m", "candor_registry", "server"]
PLAIN_SERVER = [sys.executable, "-m", "mlflow", "server"]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def server_environment(**extra):
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("CANDOR_", "MLFLOW_", "PYTEST_"))
    }
    quiet = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    return {**inherited, **quiet, "DO_NOT_TRACK": "1", **extra}


@contextmanager
def mlflow_server(command, folder, port=None, **environment):
    """Yields the address."""
    port, log = port or free_port(), Path(folder, "server.log")
    with log.open("w") as output:
        process = subprocess.Popen(
            [*command, "--host", "127.0.0.1", "--port", str(port), "--workers", "1"],
            cwd=folder,
            env=server_environment(**environment),
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    address = f"http://127.0.0.1:{port}"
    try:
        deadline = time.monotonic() + 240
        while not _is_up(address):
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"The server did not start:\n{log.read_text()}")
            time.sleep(0.2)
        yield address
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _is_up(address):
    try:
        return requests.get(f"{address}/health", timeout=5).ok
    except requests.RequestException:
        return False


def mlflow_2_program():
    """The path of MLflow 2's command, or None. `.ci/run` installs it into the cache."""
    cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return shutil.which("mlflow", path=Path(cache, "candor-registry-ci-mlflow2/bin"))


def postgres_programs():
    """The folder of PostgreSQL's server programs, or None."""
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")), shutil.which("initdb")]
    return next((Path(each).resolve().parent for each in found if each), None)


@contextmanager
def postgres():
    """Yields the URI of an empty database in a cluster of its own."""
    programs, port = postgres_programs(), free_port()
    user = "postgres" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [programs / program, "-D", f"{folder}/data", *arguments]
            subprocess.run(command, check=True, user=user, cwd=folder, stdout=subprocess.DEVNULL)

        run("initdb", "-U", "candor", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        options = f"-h 127.0.0.1 -p {port} -k {folder} -F"
        run("pg_ctl", "-w", "-l", f"{folder}/log", "-o", options, "start")
        try:
            yield f"postgresql+psycopg2://candor@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "-w", "-m", "immediate", "stop")


def mysql_program():
    """The path of MySQL's server, or None. `.ci/run` installs it into the cache."""
    cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    installed = Path(cache, "candor-registry-ci-mysql/bin")
    return shutil.which("mysqld", path=installed) or shutil.which("mysqld")


@contextmanager
def mysql():
    """Yields the URI of an empty database on a server of its own, with the default collation."""
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log")
        command = [mysql_program(), "--no-defaults", f"--datadir={folder}/data"]
        command += [f"--log-error={log}", f"--user={getpass.getuser()}", "--skip-log-bin"]
        command += ["--innodb-flush-log-at-trx-commit=0", "--innodb-doublewrite=OFF"]
        command += ["--innodb-flush-method=nosync", "--performance-schema=OFF"]
        subprocess.run([*command, "--initialize-insecure"], check=True)
        command += ["--bind-address=127.0.0.1", f"--port={port}", f"--socket={folder}/socket"]
        process = subprocess.Popen([*command, "--mysqlx=OFF"])
        try:
            deadline = time.monotonic() + 120
            while not _create_database(port):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"MySQL did not start:\n{log.read_text()}")
                time.sleep(0.2)
            yield f"mysql+pymysql://root@127.0.0.1:{port}/mlflow"
        finally:
            process.kill()
            process.wait()


def _create_database(port):
    try:
        with pymysql.connect(host="127.0.0.1", port=port, user="root") as connection:
            connection.cursor().execute("CREATE DATABASE mlflow")
    except pymysql.OperationalError:
        return False
    return True
