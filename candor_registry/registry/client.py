"""Read registered models and versions, and judge them."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException

from candor_registry.errors import InputError
from candor_registry.gate.decision import Decision
from candor_registry.gate.relatives import with_relatives
from candor_registry.gate.schema import tags
from candor_registry.gate.schema.names import PROMOTED_STAGES, parse_version_uri
from candor_registry.gate.schema.server_status import STATUS_MODEL, ServerStatus, read_status
from candor_registry.gate.signing.trust import Trust
from candor_registry.gate.stored import StoredModel, StoredVersion, judge
from candor_registry.registry.connection import Connection, connect
from candor_registry.registry.errors import is_missing
from candor_registry.registry.spelling import Spellings


@dataclass(frozen=True)
class Model(StoredModel):
    """A registered model. ``aliases`` maps each alias to its version's number."""

    aliases: Mapping[str, str]


@dataclass(frozen=True)
class Version(StoredVersion):
    """A model version as the client reads it."""

    model: str
    number: str
    source: str
    run_id: str | None
    stage: str | None
    aliases: tuple[str, ...]

    @property
    def uri(self) -> str:
        return f"models:/{self.model}/{self.number}"

    def promotions(self, decision: Decision, *, newest: bool = False) -> list[str]:
        """Return the aliases and the stage that it holds, and only a passing version may get."""
        rule = decision.policy.rule if decision.policy else None
        held = [f"@{alias}" for alias in self.aliases if not (rule and rule.is_free(alias))]
        if self.stage in PROMOTED_STAGES:
            held.append(self.stage)
        return [*held, "latest"] if newest and not (rule and rule.admit == "any") else held


def _all_pages(search: Callable[..., Any]) -> Iterator[Any]:
    token = None
    while True:
        page = search(page_token=token)
        yield from page
        if not (token := page.token):
            return


class Registry:
    """Reads MLflow's model registry, and judges versions by the keys that it trusts."""

    def __init__(self, connection: Connection, trust: Trust) -> None:
        self.connection = connection
        self.trust = trust
        self.spellings = Spellings(connection)

    @property
    def client(self) -> MlflowClient:
        return self.connection.client

    def find_model(self, name: str) -> Model | None:
        """Return the model to write to. Refuse another spelling, which MLflow would store."""
        model = self._matching_model(name)
        if model and model.name != name:
            raise InputError(
                f"The registry at {self.connection.address} takes {name!r} for its model "
                f"{model.name!r}. Write it as {model.name!r}, or choose another name."
            )
        return model

    def _matching_model(self, name: str) -> Model | None:
        if not self.connection.exists:
            return None
        try:
            model = self.client.get_registered_model(name)
        except MlflowException as error:
            if is_missing(error):
                return None
            raise
        aliases = {alias: str(number) for alias, number in model.aliases.items()}
        return Model(model.name, model.tags, aliases)

    def model(self, name: str) -> Model:
        model = self._matching_model(name)
        if model is None:
            raise InputError(
                f"There is no registered model {name!r} at {self.connection.address}. "
                "Check the name and MLFLOW_TRACKING_URI."
            )
        return model

    def governed_models(self, names: Sequence[str]) -> list[Model]:
        """Return the named models, or all that the gate has a say in. Having none is an error."""
        if status := self.status_if_readable():
            self.trust = replace(self.trust, protected=(*self.trust.protected, *status.protected))
        if not names and self.connection.exists:
            listed = _all_pages(self.client.search_registered_models)
            stored = (StoredModel(each.name, each.tags) for each in listed)
            names = sorted(each.name for each in stored if each.is_governed(self.trust))
        models = [self.model(name) for name in names]
        ungoverned = [model.name for model in models if not model.is_governed(self.trust)]
        if ungoverned or not models:
            subject = f"{ungoverned[0]} has no" if ungoverned else "No model has a"
            raise InputError(
                f"{subject} policy at {self.connection.address}. Check MLFLOW_TRACKING_URI."
            )
        return models

    def server_status(self) -> ServerStatus | None:
        """Return the status of the server's gate, or None where it does not enforce one."""
        try:
            if self.connection.exists:
                self.client.get_registered_model(STATUS_MODEL)
        except MlflowException as error:
            if not is_missing(error):
                raise
            return read_status(error.message)
        return None

    def status_if_readable(self) -> ServerStatus | None:
        """Return `server_status`, or None to an account that may read only some models."""
        try:
            return self.server_status()
        except MlflowException as error:
            if error.error_code != "PERMISSION_DENIED":
                raise
            return None

    def version(self, model: str, number: str) -> Version:
        try:
            [found] = self.spellings.corrected([self.client.get_model_version(model, number)])
        except MlflowException as error:
            if is_missing(error):
                raise InputError(f"Model {model!r} has no version {number}.") from error
            raise
        return self.located(found, tuple(found.aliases))

    def located(self, found: ModelVersion, aliases: tuple[str, ...]) -> Version:
        """Return MLflow's version with the location of its files and its relatives' records."""
        version = Version(
            location=self.client.get_model_version_download_uri(found.name, str(found.version)),
            tags=found.tags,
            model=found.name,
            number=str(found.version),
            source=str(found.source),
            run_id=found.run_id or None,
            stage=found.current_stage,
            aliases=aliases,
        )
        return with_relatives(version, version.model, self)

    def records_of_copies(self, version: Version) -> list[tuple[str, str | None]]:
        return [(each.name, each.tags.get(tags.RECORD)) for each in self._sharing_run(version)]

    def records_of_weights(self, model: str, weights: str) -> list[str | None]:
        return [each.tags.get(tags.RECORD) for each in self.search_versions(model, weights)]

    def _sharing_run(self, version: Version) -> list[ModelVersion]:
        """Find possible copies by their source run, since MLflow cannot search by location."""
        if not re.fullmatch(r"\w+", version.run_id or ""):
            return []
        search = partial(self.client.search_model_versions, f"run_id = '{version.run_id}'")
        # Only models with a policy have their records guarded.
        return [
            other
            for other in self.spellings.corrected(_all_pages(search))
            if (other.name, str(other.version)) != (version.model, version.number)
            and self.model(other.name).has_policy
        ]

    def copies(self, version: Version) -> list[Version]:
        """Return the other versions with the same files, in the models that have a policy."""
        found = (self.version(each.name, str(each.version)) for each in self._sharing_run(version))
        return [each for each in found if each.location == version.location]

    def resolve(self, uri: str) -> Version:
        """Return the version that a ``models:/`` URI names by number, alias, stage or "latest"."""
        match = parse_version_uri(uri)
        model = self.model(match["name"])
        if alias := match["alias"]:
            number = model.aliases.get(alias)
        elif re.fullmatch(r"[0-9]{1,9}", match["number"]):
            number = match["number"]
        else:
            wanted = match["number"].casefold()
            staged = (
                str(found.version)
                for found in self.search_versions(model.name)
                if wanted in ("latest", str(found.current_stage).casefold())
            )
            number = max(staged, key=int, default=None)
        if number is None:
            known = ", ".join(f"@{alias}" for alias in model.aliases) or "none"
            raise InputError(f"No version answers to {uri}. The model's aliases are: {known}.")
        return self.version(model.name, number)

    def search_versions(self, model: str, revision: str | None = None) -> list[ModelVersion]:
        """Return the versions, oldest first, without aliases. ``revision`` is only a prefilter."""
        # A filter string cannot escape quotes, so a wildcard stands in and the names are compared.
        pattern = re.sub(r"[^\w .-]", "_", model)
        query = f"name {'=' if pattern == model else 'LIKE'} '{pattern}'"
        if self.spellings.may_differ(model):
            query = f"name ILIKE '{pattern.rstrip()}%'"
        if revision and revision.isalnum():
            query += f" AND tags.`{tags.RECORD}` LIKE '%{revision}%'"
        search = partial(self.client.search_model_versions, query)
        found = [v for v in self.spellings.corrected(_all_pages(search)) if v.name == model]
        if revision is None:
            found += self.spellings.missed_by_search(model, found)
        return sorted(found, key=lambda v: int(v.version))

    def versions(self, model: Model) -> list[Version]:
        return [
            self.located(
                found, tuple(a for a, held in model.aliases.items() if held == str(found.version))
            )
            for found in self.search_versions(model.name)
        ]

    def judge(self, version: Version) -> Decision:
        """Judge a version under the policy that its model has at this moment."""
        return judge(self.model(version.model), version, self.trust)


@contextmanager
def open_registry() -> Iterator[Registry]:
    """Connect to the registry that the environment names, with the keys that it trusts."""
    trust = Trust.from_environment()
    with connect() as connection:
        yield Registry(connection, trust)
