"""Read registered models and versions, and judge them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException

from candor_registry.errors import InputError
from candor_registry.gate.decision import Decision
from candor_registry.gate.relatives import with_relatives
from candor_registry.gate.schema.history import history_name, is_history
from candor_registry.gate.schema.names import PROMOTED_STAGES, parse_version_uri
from candor_registry.gate.schema.server_status import STATUS_MODEL, ServerStatus, read_status
from candor_registry.gate.signing.trust import Trust
from candor_registry.gate.stored import StoredModel, judge
from candor_registry.registry.abilities import Abilities
from candor_registry.registry.connection import Connection, connect
from candor_registry.registry.errors import is_missing
from candor_registry.registry.scan import ModelScan
from candor_registry.registry.search import Search, SearchedVersion, origin_of
from candor_registry.registry.spelling import Spellings


@dataclass(frozen=True)
class Model(StoredModel):
    """A registered model. ``aliases`` maps each alias to its version's number."""

    aliases: Mapping[str, str]
    created: int = 0
    """MLflow's time stamp, in milliseconds."""

    @property
    def history(self) -> str:
        """The name under which the registry holds its history."""
        name = self.name
        return name if is_history(name) else history_name(name, self.created, self.tags)

    def aliases_of(self, found: ModelVersion) -> tuple[str, ...]:
        """Return the aliases of a version that a search found, since it comes without them."""
        return tuple(alias for alias, held in self.aliases.items() if held == str(found.version))


@dataclass(frozen=True)
class Version(SearchedVersion):
    """A model version as the client reads it."""

    model: str
    number: str
    source: str
    stage: str | None
    aliases: tuple[str, ...]
    download_uri: str
    """Where its files are read from. In Unity Catalog, that is not its ``location``."""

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


class Registry:
    """Reads MLflow's model registry, and judges versions by the keys that it trusts."""

    def __init__(self, connection: Connection, trust: Trust) -> None:
        self.connection = connection
        self.trust = trust
        self.spellings = Spellings(connection)
        self.abilities = Abilities(connection)
        self.scan = ModelScan(connection)

    @property
    def client(self) -> MlflowClient:
        return self.connection.client

    def search(self) -> Search:
        """Start a search of the registry as it is now."""
        return Search(self.client, self.spellings, self.abilities, self.scan)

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
        self.abilities.check_model_name(name)
        if not self.connection.exists:
            return None
        try:
            model = self.client.get_registered_model(name)
        except MlflowException as error:
            if is_missing(error):
                return None
            raise
        aliases = {alias: str(number) for alias, number in model.aliases.items()}
        return Model(model.name, model.tags, aliases, model.creation_timestamp)

    def model(self, name: str) -> Model:
        model = self._matching_model(name)
        if model is None:
            raise InputError(
                f"There is no registered model {name!r} at {self.connection.address}. "
                f"{self.connection.advice}"
            )
        return model

    def governed_models(self, names: Sequence[str]) -> list[Model]:
        """Return the named models, or all that the gate has a say in. Having none is an error."""
        if status := self.status_if_readable():
            self.trust = replace(self.trust, protected=(*self.trust.protected, *status.protected))
        if not names and self.connection.exists:
            listed = self.search().models()
            if self.trust.protected and not self.abilities.searches_tags:
                listed += self.scan.listed()
            stored = (StoredModel(each.name, each.tags or {}) for each in listed)
            names = sorted({each.name for each in stored if each.is_governed(self.trust)})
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
            if self.connection.exists and not self.abilities.is_catalog:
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

    def located(
        self,
        found: ModelVersion,
        aliases: tuple[str, ...],
        search: Search | None = None,
        location: str | None = None,
    ) -> Version:
        """Return MLflow's version with the location of its files and all that bears on it."""
        number = str(found.version)
        location = location or self.client.get_model_version_download_uri(found.name, number)
        uri = f"models:/{found.name}/{found.version}"
        version = Version(
            location=location,
            download_uri=uri if self.abilities.is_catalog else location,
            tags=found.tags,
            model=found.name,
            number=number,
            source=str(found.source),
            run_id=found.run_id or None,
            stage=found.current_stage,
            aliases=aliases,
            **origin_of(found),
        )
        return with_relatives(version, version.model, search or self.search())

    def resolve(self, uri: str) -> Version:
        """Return the version that a ``models:/`` URI names by number, alias, stage or "latest"."""
        match = parse_version_uri(uri)
        model = self.model(match["name"])
        if alias := match["alias"]:
            number = model.aliases.get(alias.lower() if self.abilities.is_catalog else alias)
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
        found = self.search().of_model(model, revision)
        if revision is None:
            found += self.spellings.missed_by_search(model, found)
        return sorted(found, key=lambda v: int(v.version))

    def versions(self, model: Model) -> list[Version]:
        search, found = self.search(), self.search_versions(model.name)
        return [self.located(each, model.aliases_of(each), search) for each in found]

    def maybe_promoted(self, model: Model) -> list[Version]:
        """Return the versions with an alias or a promoted stage, and the newest one, last."""
        search, found = self.search(), self.search_versions(model.name)
        return [
            self.located(each, model.aliases_of(each), search)
            for each in found
            if model.aliases_of(each) or each.current_stage in PROMOTED_STAGES or each is found[-1]
        ]

    def set_version_tag(self, model: str, number: str, key: str, value: str) -> None:
        self.client.set_model_version_tag(model, number, key, value)

    def judge(self, version: Version) -> Decision:
        """Judge a version under the policy that its model has at this moment."""
        return judge(self.model(version.model), version, self.trust)


@contextmanager
def open_registry() -> Iterator[Registry]:
    """Connect to the registry that the environment names, with the keys that it trusts."""
    trust = Trust.from_environment()
    with connect() as connection:
        yield Registry(connection, trust)
