"""Search MLflow's registry, also for all that bears on a version's verdict."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property, partial
from typing import Any, TypeVar

from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion, RegisteredModel
from mlflow.exceptions import MlflowException

from candor_registry.gate.facts import StoredFact
from candor_registry.gate.schema import tags
from candor_registry.gate.schema.names import is_copy
from candor_registry.gate.schema.record import Record
from candor_registry.gate.schema.waiver import VersionName, Waiver
from candor_registry.gate.signing.trust import Trust
from candor_registry.gate.stored import StoredVersion
from candor_registry.registry.abilities import Abilities
from candor_registry.registry.errors import is_missing
from candor_registry.registry.paging import all_pages
from candor_registry.registry.scan import ModelScan
from candor_registry.registry.spelling import Spellings

T = TypeVar("T")


@dataclass(frozen=True)
class SearchedVersion(StoredVersion):
    """A version with its source run, by which its copies can be found."""

    run_id: str | None


def like_pattern(text: str) -> str:
    """Return a pattern that matches the text, and perhaps more: a filter cannot escape quotes."""
    return re.sub(r"[^\w .-]", "_", text)


def _name_filter(model: str) -> str:
    pattern = like_pattern(model)
    return f"name {'=' if pattern == model else 'LIKE'} '{pattern}'"


def origin_of(found: ModelVersion) -> dict[str, Any]:
    """Return the fields of a `StoredVersion` that tell its own waivers from inherited ones."""
    return {
        "name": VersionName(model=found.name, number=str(found.version)),
        "created_at": datetime.fromtimestamp(found.creation_timestamp / 1000, UTC),
        "is_copy": is_copy(str(found.source)),
    }


class Search:
    """The client's `RegistryLookup`. It repeats no search, so make a new one after a write."""

    def __init__(
        self, client: MlflowClient, spellings: Spellings, abilities: Abilities, scan: ModelScan
    ) -> None:
        self._client, self._spellings = client, spellings
        self._abilities, self._scan = abilities, scan
        self._versions: dict[str, list[ModelVersion]] = {}
        self._model_tags: dict[str, dict[str, str]] = {}

    def versions(self, query: str) -> list[ModelVersion]:
        """Return the versions of all models that match a filter. They come without aliases."""
        if query not in self._versions:
            search = partial(self._client.search_model_versions, query)
            self._versions[query] = list(self._spellings.corrected(all_pages(search)))
        return self._versions[query]

    def _filtered(self, search: Callable[[], list[T]], scan: Callable[[], list[T]]) -> list[T]:
        """Return what a search finds, or if the registry refuses its filter, all that it might."""
        if self._abilities.searches_tags:
            try:
                return search()
            except MlflowException as error:
                if error.error_code not in ("INVALID_PARAMETER_VALUE", "BAD_REQUEST"):
                    raise
                self._abilities.searches_tags = False
        return scan()

    @cached_property
    def _governed(self) -> list[RegisteredModel]:
        return list(self._scan.with_policy())

    def _named(self, model: str) -> list[ModelVersion]:
        if not self._abilities.is_catalog:
            return self.versions(_name_filter(model))
        quote = '"' if "'" in model else "'"  # the catalog has no LIKE
        return self.versions(f"name = {quote}{model}{quote}")

    def _among_all(self, query: str) -> list[ModelVersion]:
        """Return the versions of all models that match a filter, and perhaps others."""
        return self._filtered(
            lambda: self.versions(query),
            lambda: [each for model in self._governed for each in self._named(model.name)],
        )

    def of_model(self, model: str, revision: str | None) -> list[ModelVersion]:
        """Return the model's versions. With a ``revision``, those without it may be left out."""
        query = _name_filter(model)
        if self._spellings.may_differ(model):
            query = f"name ILIKE '{like_pattern(model).rstrip()}%'"
        if revision and revision.isalnum():
            query += f" AND tags.`{tags.RECORD}` LIKE '%{revision}%'"
        found = self._filtered(lambda: self.versions(query), lambda: self._named(model))
        return [each for each in found if each.name == model]

    def models(self, query: str | None = None) -> list[RegisteredModel]:
        """Return the models that match a filter. In a scan, those are all that have a policy."""
        search = partial(self._client.search_registered_models, query)
        return self._filtered(lambda: list(all_pages(search)), lambda: self._governed)

    def mentioning(self, text: str, key: str = tags.RECORD) -> list[ModelVersion]:
        """Return the versions of all models whose tag ``key`` contains the text."""
        found = self._among_all(f"tags.`{key}` LIKE '%{like_pattern(text)}%'")
        return [each for each in found if text in each.tags.get(key, "")]

    def facts_under(self, key: str) -> list[StoredFact]:
        models = self.models(f"tags.`{key}` LIKE '%'")
        found = {each.name: each.tags for each in models if key in each.tags}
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
            sharing_run = self._among_all(f"run_id = '{version.run_id}'")
            sharing_run = [each for each in sharing_run if each.run_id == version.run_id]
            found += filter(_has_unreadable_record, sharing_run)
        return [(each.name, each.tags[tags.RECORD]) for each in found]

    def records_of_weights(self, model: str, weights: str) -> list[str]:
        return [each.tags[tags.RECORD] for each in self.mentioning(weights) if each.name == model]


def _has_unreadable_record(found: ModelVersion) -> bool:
    record = StoredVersion("", found.tags).record(Trust())
    return tags.RECORD in found.tags and not isinstance(record, Record)
