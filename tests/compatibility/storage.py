"""Save a built project as small files, and put it back in any folder.

The registry is saved as rows, since an MLflow release opens only databases of its own schema.
Weights are left out, and written again from their seed.
"""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from tests.compatibility import project

RELEASES = sorted(path for path in Path(__file__).with_name("releases").iterdir() if path.is_dir())

_FOLDERS = ("store", "cache/embeddings", "results")
_FILES = (project.TRUSTED_KEYS, "candor.yaml")
# Plots and pages are never read back.
_LEFT_OUT = shutil.ignore_patterns("*.safetensors", "images", "*.html")
# A new database has rows of its own here, as it has for the experiment 0.
_MLFLOWS_OWN = ("alembic_version", "workspaces")


def read_json(file):
    return json.loads(file.read_bytes())


def write_json(file, content):
    file.write_text(json.dumps(content, indent=1) + "\n")


def save(release):
    """Copy what the commands wrote in the working folder to a release's folder."""
    for folder in _FOLDERS:
        shutil.copytree(folder, release / "files" / folder, ignore=_LEFT_OUT)
    for file in _FILES:
        shutil.copy(file, release / "files")
    with (release / "registry.jsonl").open("w") as file:
        for table, row in _rows():
            if table not in _MLFLOWS_OWN and row.get("experiment_id") != 0:
                print(json.dumps([table, row]), file=file)


def _rows():
    with closing(sqlite3.connect(project.DATABASE)) as database:
        database.row_factory = sqlite3.Row
        for (table,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'"):
            for row in map(dict, database.execute(f'SELECT * FROM "{table}"')):
                yield table, {column: value for column, value in row.items() if value is not None}


def restore(release, empty_database):
    """Put a release's project into the working folder, in the installed MLflow's schema."""
    project.write_inputs()
    shutil.copytree(release / "files", ".", dirs_exist_ok=True)
    for file in Path("store").rglob("encoder.json"):
        shutil.copy(Path(read_json(file)["encoder"], "model.safetensors"), file.parent / "weights")
    shutil.copy(empty_database, project.DATABASE)
    with closing(sqlite3.connect(project.DATABASE)) as database, database:
        for table, row in map(json.loads, (release / "registry.jsonl").read_bytes().splitlines()):
            _insert(database, table, row)


def _insert(database, table, row):
    """Insert a row, without the tables and columns that the installed MLflow does not have."""
    known = database.execute("SELECT name FROM pragma_table_info(?)", [table])
    if kept := {column: row[column] for (column,) in known if column in row}:
        columns, marks = '", "'.join(kept), ", ".join("?" * len(kept))
        database.execute(f'INSERT INTO "{table}" ("{columns}") VALUES ({marks})', [*kept.values()])
