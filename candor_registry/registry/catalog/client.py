"""An MLflow client that makes Unity Catalog look like the registries that hold our tags whole.

A policy, record or waiver becomes an artifact, and its tag a pointer with its digest. Facts are
too many for a model's 50 tags, so they are tags of the run that holds the model's policy.
"""

from collections.abc import Mapping
from typing import Any

from mlflow import MlflowClient
from mlflow.entities.model_registry import (
    ModelVersion,
    ModelVersionTag,
    RegisteredModel,
    RegisteredModelAlias,
    RegisteredModelTag,
)
from mlflow.exceptions import MlflowException
from mlflow.store.entities import PagedList

from candor_registry.gate.schema import tags
from candor_registry.gate.schema.names import parse_version_uri
from candor_registry.registry.catalog.documents import DocumentStore, Pointer
from candor_registry.registry.catalog.keys import catalog_key, holds_document, our_key
from candor_registry.registry.errors import files_are_gone, is_missing
from candor_registry.registry.scratch import download_model, folder_digest, scratch_folder
from candor_registry.registry.tracking.experiments import find_run

_LONGEST_VALUE = 250
_RUN_TAG = "candor_documents"
"""Names the run too, so that replacing a damaged or deleted policy loses no fact."""
_NO_FILES = "no files"


def catalog_location(digest: str) -> str:
    """Return what stands for a version's location. The catalog copies files, so it is no path."""
    return f"sha256:{digest}"


class CatalogClient:
    """Has the methods of `MlflowClient`. Those that are not defined here are MLflow's own."""

    def __init__(self, client: MlflowClient) -> None:
        self._client = client
        self.documents = DocumentStore(client)
        self._new_runs: dict[str, str] = {}
        self._versions: dict[tuple[str, str, int], ModelVersion] = {}
        self._locations: dict[tuple[str, str, int], str] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._client, name)

    def run_of(self, name: str) -> str | None:
        """Return the id of the run that holds the model's policy, and so its facts and history."""
        return _run_in(self._client.get_registered_model(name).tags)

    def params_of(self, name: str) -> dict[str, str]:
        """Return the params of that run, which list the model's history."""
        run = find_run(self._client, self.run_of(name))
        return dict(run.data.params) if run else {}

    def run_to_write(self, name: str, *, exists: bool = True) -> str:
        """Return the run for the model's documents. Its first policy comes with a new one."""
        known = self.run_of(name) if exists else None
        self._new_runs[name] = self.documents.run_to_write(name, known, self._new_runs.get(name))
        return self._new_runs[name]

    def _stored(
        self, name: str, given: Mapping[str, str], *, exists: bool = True
    ) -> dict[str, str]:
        """Write the documents among these tags, and return the tags that the catalog gets."""
        documents = list(filter(holds_document, given))
        run_id = self.run_to_write(name, exists=exists) if documents else ""
        stored = {}
        for key, value in given.items():
            if key in documents:
                value = str(self.documents.write(run_id, value))
            elif catalog_key(key) != key:  # a team's own tags stay whole
                value = _shortened(value)
            stored[catalog_key(key)] = value
        return stored

    def _read(self, stored: Mapping[str, str]) -> dict[str, str]:
        ours = {our_key(key): value for key, value in stored.items()}
        return {k: self.documents.read(v) if holds_document(k) else v for k, v in ours.items()}

    def create_registered_model(self, name: str, tags: Mapping[str, str]) -> None:
        stored = self._stored(name, tags, exists=False)
        self._client.create_registered_model(name, {**stored, _RUN_TAG: self._new_runs[name]})

    def get_registered_model(self, name: str) -> RegisteredModel:
        model = self._client.get_registered_model(name)
        found = self._read(model.tags)
        if run := find_run(self._client, _run_in(model.tags)):
            found |= {k: v for k, v in run.data.tags.items() if tags.is_under(k, tags.FACT)}
        return RegisteredModel(
            model.name,
            model.creation_timestamp,
            model.last_updated_timestamp,
            description=model.description,
            tags=[RegisteredModelTag(*each) for each in found.items()],
            aliases=[RegisteredModelAlias(*each) for each in model.aliases.items()],
        )

    def set_registered_model_tag(self, name: str, key: str, value: str) -> None:
        if tags.is_under(key, tags.FACT):
            self._client.set_tag(self.run_to_write(name), key, value, synchronous=True)
            return
        stored = self._stored(name, {key: value})
        if key == tags.POLICY:
            self._client.set_registered_model_tag(name, _RUN_TAG, self._new_runs[name])
        self._client.set_registered_model_tag(name, *stored.popitem())

    def delete_registered_model_tag(self, name: str, key: str) -> None:
        if tags.is_under(key, tags.FACT):
            self._client.delete_tag(self.run_to_write(name), key)
        else:
            self._client.delete_registered_model_tag(name, catalog_key(key))

    def create_model_version(
        self, name: str, source: str, *, tags: Mapping[str, str], **more: Any
    ) -> ModelVersion:
        made = self._client.create_model_version(
            name, source, tags=self._stored(name, tags), **more
        )
        return self.get_model_version(name, made.version)

    def copy_model_version(self, uri: str, target: str) -> ModelVersion:
        """Copy a version. A target with a policy stores the documents again, as its own."""
        original = self._client.get_model_version(*parse_version_uri(uri).group("name", "number"))
        try:
            has_policy = self.run_of(target) is not None
        except MlflowException as error:
            if not is_missing(error):
                raise
            self._client.create_registered_model(target)
            has_policy = False
        made = self._client.create_model_version(
            target,
            uri,
            run_id=original.run_id or None,
            description=original.description,
            tags=self._stored(target, self._read(original.tags)) if has_policy else original.tags,
        )
        return self.get_model_version(target, made.version)

    def get_model_version(self, name: str, version: str) -> ModelVersion:
        found = self._client.get_model_version(name, version)
        self._versions[_identity(found)] = ModelVersion(
            found.name,
            found.version,
            found.creation_timestamp,
            found.last_updated_timestamp,
            description=found.description,
            source=found.source,
            run_id=found.run_id,
            status=found.status,
            tags=[ModelVersionTag(*each) for each in self._read(found.tags).items()],
            aliases=found.aliases,
        )
        return self._versions[_identity(found)]

    def search_model_versions(self, query: str, page_token: str | None) -> PagedList[ModelVersion]:
        """Search by name. The results lack tags, so each version is read, once for a command."""
        try:
            page = self._client.search_model_versions(query, page_token=page_token)
        except MlflowException as error:
            if not is_missing(error):
                raise
            page = PagedList([], None)
        found = [
            self._versions.get(_identity(each)) or self.get_model_version(each.name, each.version)
            for each in page
        ]
        return PagedList(found, page.token)

    def set_model_version_tag(self, name: str, version: str, key: str, value: str) -> None:
        self._forget(name, version)
        stored = self._stored(name, {key: value})
        self._client.set_model_version_tag(name, version, *stored.popitem())

    def delete_model_version_tag(self, name: str, version: str, key: str) -> None:
        self._forget(name, version)
        self._client.delete_model_version_tag(name, version, catalog_key(key))

    def _forget(self, name: str, version: str) -> None:
        self._versions = {k: v for k, v in self._versions.items() if k[:2] != (name, str(version))}

    def get_model_version_download_uri(self, name: str, version: str) -> str:
        """Return the `catalog_location` of the version's files, which it reads.

        A digest in a tag would not do, since tags can be copied to a version with other files.
        """
        found = self._client.get_model_version(name, version)
        if found.status != "READY":  # its upload is under way, or was cut off
            return _NO_FILES
        if _identity(found) not in self._locations:
            self._locations[_identity(found)] = _location_of(f"models:/{name}/{version}")
        return self._locations[_identity(found)]


def _identity(version: ModelVersion) -> tuple[str, str, int]:
    """Return what tells a version from one of a model that was deleted and made again."""
    return version.name, str(version.version), version.creation_timestamp


def _run_in(model_tags: Mapping[str, str]) -> str | None:
    pointer = Pointer.parse(model_tags.get(catalog_key(tags.POLICY), ""))
    return pointer.run_id if pointer else model_tags.get(_RUN_TAG)


def _shortened(value: str) -> str:
    return value if len(value) <= _LONGEST_VALUE else f"{value[: _LONGEST_VALUE - 3]}..."


def _location_of(uri: str) -> str:
    with scratch_folder() as scratch:
        try:
            folder = download_model(uri, scratch)
        except (MlflowException, OSError) as error:
            if not files_are_gone(error):
                raise
            return _NO_FILES
        return catalog_location(folder_digest(folder))
