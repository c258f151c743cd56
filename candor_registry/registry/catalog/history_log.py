"""A model's history in Unity Catalog: each entry is a document of the run that holds its policy.

A param of that run names each entry. MLflow lets nobody change or delete a param, so of two
writers that want the same number, one is refused and takes the next.
"""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from mlflow.exceptions import MlflowException

from candor_registry.gate.schema import history
from candor_registry.gate.schema.history import StoredEntry
from candor_registry.registry.catalog.client import CatalogClient

_PARAM = "candor.entry."
_SUBJECTS = " about:"
_SUBJECT_LENGTH = 8


class _Listed(NamedTuple):
    number: int
    pointer: str
    subjects: str


class CatalogLog:
    """The `HistoryLog` of a model in Unity Catalog."""

    def __init__(self, client: CatalogClient, model: str, name: str, *, is_linked: bool) -> None:
        self._client, self._model, self._is_linked = client, model, is_linked
        self.name = name

    def _listed(self) -> list[_Listed]:
        """Return what the params say of each entry, newest first."""
        listed = (
            _Listed(int(number), *value.partition(_SUBJECTS)[::2])
            for key, value in self._client.params_of(self._model).items()
            if key.startswith(_PARAM) and (number := key.removeprefix(_PARAM)).isdecimal()
        )
        return sorted(listed, reverse=True)

    def _read(self, listed: _Listed) -> StoredEntry:
        text = self._client.documents.read(listed.pointer)
        with suppress(ValueError, AttributeError):
            return StoredEntry(listed.number, {k: str(v) for k, v in json.loads(text).items()})
        return StoredEntry(listed.number, {history.ENTRY: text})  # opening it says what is wrong

    def entries(self) -> list[StoredEntry]:
        return list(self.newest_first())[::-1]

    def newest_first(self) -> Iterator[StoredEntry]:
        return map(self._read, self._listed())

    def last_about(self, subject: str) -> StoredEntry | None:
        key = history.subject_key(subject)
        likely = (self._read(each) for each in self._listed() if _brief(key) in each.subjects)
        return next((each for each in likely if key in each.tags), None)

    def append(self, tags: Mapping[str, str]) -> None:
        run_id = self._client.run_to_write(self._model)
        pointer = self._client.documents.write(run_id, json.dumps(tags, ensure_ascii=False))
        subjects = ",".join(_brief(key) for key in tags if key.startswith(history.SUBJECT))
        number = self._next_number()
        while True:
            try:
                value = f"{pointer}{_SUBJECTS}{subjects}"
                self._client.log_param(run_id, f"{_PARAM}{number}", value, synchronous=True)
                break
            except MlflowException:
                refused, number = number, self._next_number()
                if number == refused:  # so no other writer took it
                    raise
        if not self._is_linked:
            self._client.set_registered_model_tag(self._model, history.LINK, self.name)
            self._is_linked = True

    def _next_number(self) -> int:
        return max((each.number for each in self._listed()), default=0) + 1


def _brief(subject_key: str) -> str:
    return subject_key[-_SUBJECT_LENGTH:]
