"""Make SQLite compare names as MySQL does, so that the fast tests reach what MySQL needs."""

import re
import sqlite3
import unicodedata
from contextlib import closing, contextmanager

from sqlalchemy import Engine, event


def _folded(text):
    letters = unicodedata.normalize("NFKD", text.casefold())
    return "".join(c for c in letters if unicodedata.category(c) not in ("Mn", "Cf")).rstrip(" ")


def _add_collation(connection, _):
    def compare(left, right):
        left, right = _folded(left), _folded(right)
        return (left > right) - (left < right)

    if isinstance(connection, sqlite3.Connection):
        connection.create_collation("loose", compare)


@contextmanager
def loose_names(file):
    """Ignore case, accents and trailing spaces in an empty registry's names, keys and aliases."""
    with closing(sqlite3.connect(file)) as database:
        database.execute("PRAGMA writable_schema = ON")
        tables = "name LIKE 'registered_model%' OR name LIKE 'model_version%'"
        for name, sql in database.execute(
            f"SELECT name, sql FROM sqlite_master WHERE type = 'table' AND ({tables})"
        ).fetchall():
            loose = re.sub(r'\b(name|key|alias)"? VARCHAR\(\d+\)', r"\g<0> COLLATE loose", sql)
            database.execute("UPDATE sqlite_master SET sql = ? WHERE name = ?", (loose, name))
        database.commit()
    event.listen(Engine, "connect", _add_collation)
    try:
        yield
    finally:
        event.remove(Engine, "connect", _add_collation)
