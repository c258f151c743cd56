"""Search MLflow's registry, also for all that bears on a version's verdict."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import Any

from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException

from candor_registry.gate.facts import StoredFact
from candor_registry.gate.schema import tags
from candor_registry.gate.schema.names import is_copy
from candor_registry.gate.schema.record import Record
from candor_registry.gate.schema.waiver import VersionName, Waiver
from candor_registry.gate.signing.trust import Trust
from candor_registry.gate.stored import StoredVersion
from candor_registry.registry.errors import is_missing
from candor_registry.registry.spelling import Spellings


@dataclass(frozen=True)
class SearchedVersion(StoredVersion):
    """A version with its source run, by which its copies can be found."""

    run_id: str | None


def all_pages(search: Callable[..., Any]) -> Iterator[Any]:
    token = None
    while True:
        page = search(page_token=token)
        yield from page
        if not (token := page.token):
            return


def like_pattern(text: str) -> str:
    """Return a pattern that matches the text, and perhaps more: a filter cannot escape quotes."""
    return re.sub(r"[^\w .-]", "_", text)


def origin_of(found: ModelVersion) -> dict[str, Any]:
    """Return the fields of a `StoredVersion` that tell its own waivers from inherited ones."""
    return {
        "name": VersionName(model=found.name, number=str(found.version)),
        "created_at": datetime.fromtimestamp(found.creation_timestamp / 1000, UTC),
        "is_copy": is_copy(str(found.source)),
    }


class Search:
    """The client's `RegistryLookup`. It repeats no search, so make a new one after a write."""

    def __init__(self, client: MlflowClient, spellings: Spellings) -> None:
        self._client, self._spellings = client, spellings
        self._versions: dict[str, list[ModelVersion]] = {}
        self._model_tags: dict[str, dict[str, str]] = {}

    def versions(self, query: str) -> list[ModelVersion]:
        """Return the versions of all models that match a filter. They come without aliases."""
        if query not in self._versions:
            search = partial(self._client.search_model_versions, query)
            self._versions[query] = list(self._spellings.corrected(all_pages(search)))
        return self._versions[query]

    def mentioning(self, text: str, key: str = tags.RECORD) -> list[ModelVersion]:
        """Return the versions of all models whose tag ``key`` contains the text."""
        found = self.versions(f"tags.`{key}` LIKE '%{like_pattern(text)}%'")
        return [each for each in found if text in each.tags.get(key, "")]

    def facts_under(self, key: str) -> list[StoredFact]:
        search = partial(self._client.search_registered_models, f"tags.`{key}` LIKE '%'")
        found = {each.name: each.tags for each in all_pages(search) if key in each.tags}
        self._model_tags.update(found)
        return [StoredFact(name, key, held) for name, held in found.items()]

    def count_model_tags(self, model: str, prefix: str) -> int:
        if model not in self._model_tags:
            try:
                self._model_tags[model] = self._client.get_registered_model(model).tags
            except MlflowException as error:
                if not is_missing(error):
                    raise
        return sum(key.startswith(prefix) for key in self._model_tags.get(model, ()))

    def holders_of(self, key: str, waiver: Waiver) -> list[StoredVersion]:
        found = self.mentioning(waiver.files.digest, key)
        return [
            StoredVersion(waiver.files.location, each.tags, **origin_of(each)) for each in found
        ]

    def records_of_copies(self, version: SearchedVersion) -> list[tuple[str, str]]:
        """Find copies by what their records say, since MLflow cannot search by location."""
        own = version.record(Trust())
        location = json.dumps(version.location, ensure_ascii=False)
        revision = own.revision if isinstance(own, Record) else None
        found = [
            each
            for each in self.mentioning(revision or location)
            if location in each.tags[tags.RECORD]
        ]
        if re.fullmatch(r"\w+", version.run_id or ""):
            # A record that cannot be read may name neither, but a copy shares the source run.
            sharing_run = self.versions(f"run_id = '{version.run_id}'")
            found += filter(_has_unreadable_record, sharing_run)
        return [(each.name, each.tags[tags.RECORD]) for each in found]

    def records_of_weights(self, model: str, weights: str) -> list[str]:
        return [each.tags[tags.RECORD] for each in self.mentioning(weights) if each.name == model]


def _has_unreadable_record(found: ModelVersion) -> bool:
    record = StoredVersion("", found.tags).record(Trust())
    return tags.RECORD in found.tags and not isinstance(record, Record)
