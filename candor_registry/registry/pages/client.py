"""A model's pages as the commands reach them, through MLflow's client."""

from collections.abc import Collection, Sequence
from functools import partial

from mlflow import MlflowClient
from mlflow.entities import Run
from mlflow.entities.model_registry import ModelVersion

from candor_registry._utils.best_effort import best_effort
from candor_registry.gate.decision import Decision
from candor_registry.gate.schema import tags
from candor_registry.gate.schema.policy import Policy
from candor_registry.gate.schema.record import Record
from candor_registry.gate.signing.trust import Trust
from candor_registry.gate.stored import StoredVersion, judge
from candor_registry.registry.client import Model, Registry
from candor_registry.registry.pages import marked_part, run_display
from candor_registry.registry.pages.judged_version import JudgedVersion, chosen, run_of
from candor_registry.registry.pages.refresh import refresh
from candor_registry.registry.paging import all_pages
from candor_registry.registry.search import Search
from candor_registry.registry.tracking.evaluation_files import mark_out_of_date
from candor_registry.registry.tracking.experiments import find_experiment


class ClientPages:
    """The commands' `Pages`."""

    def __init__(self, registry: Registry, model: Model) -> None:
        self._registry, self._model = registry, model
        self.model, self.score_tags = model.name, registry.abilities.score_tags

    @property
    def tracking(self) -> MlflowClient:
        return self._registry.client

    def judged(self, numbers: Collection[str] | None) -> Sequence[JudgedVersion]:
        search, aliases = self._registry.search(), self._model.aliases
        found = chosen(self._registry.search_versions(self.model), aliases, numbers)
        return [JudgedVersion.of(each, aliases, self._judge(each, search)) for each in found]

    def _judge(self, found: ModelVersion, search: Search) -> Decision:
        def at(location: str | None) -> Decision:
            version = self._registry.located(found, (), search, location)
            return judge(self._model, version, self._registry.trust)

        # Unity Catalog has to download a version to locate it, which only a new pass is worth.
        record = StoredVersion("", found.tags).record(Trust())
        if self._registry.abilities.is_catalog and isinstance(record, Record) and record.files:
            claimed = at(record.files.location)
            # The tag alone could have been copied to a version with other files.
            is_shown = found.tags.get(tags.VERDICT) == "pass" and marked_part.is_in(
                found.description
            )
            if not claimed.passed or is_shown:
                return claimed
        return at(None)

    def description(self, number: str | None) -> str | None:
        client, name = self.tracking, self.model
        found = (
            client.get_model_version(name, number) if number else client.get_registered_model(name)
        )
        return found.description

    def describe(self, number: str | None, text: str) -> None:
        if number is None:
            self.tracking.update_registered_model(self.model, text)
        else:
            self.tracking.update_model_version(self.model, number, text)

    def set_tag(self, number: str, key: str, value: str | None) -> None:
        if value is None:
            self.tracking.delete_model_version_tag(self.model, number, key)
        else:
            self.tracking.set_model_version_tag(self.model, number, key, value)

    def run_is_blocked_now(self, run: Run) -> None:
        mark_out_of_date(self._registry, run)


def refresh_pages(registry: Registry, name: str, numbers: Collection[str] | None = None) -> None:
    """`refresh` a model that the gate has a say in. A failure is a warning."""
    # The account may not be allowed to edit a model that only holds a copy.
    with (
        best_effort(f"bring MLflow's pages of {name} up to date"),
        registry.connection.translate_errors(),
    ):
        if (model := registry.find_model(name)) and model.is_governed(registry.trust):
            refresh(ClientPages(registry, model), numbers)


def outdate_runs_without_versions(
    registry: Registry, previous: Policy | None, policy: Policy
) -> None:
    """Take back the verdicts of the runs that a new policy cannot judge, for lack of a record."""
    name = policy.model
    same_data = (
        previous is not None
        and previous.data == policy.data
        and all(
            policy.findings.get(key, each).labels == each.labels
            for key, each in previous.findings.items()
        )
    )
    with (
        best_effort(f"mark the earlier runs of {name} as out of date"),
        registry.connection.translate_errors(),
    ):
        client = registry.client
        if (experiment := find_experiment(client, name)) is None:
            return
        with_versions = {run_of(each) for each in registry.search_versions(name)}
        query = f"tags.`{tags.VERDICT}` LIKE '%'"
        for run in all_pages(partial(client.search_runs, [experiment.experiment_id], query)):
            is_ours = run.data.tags.get(run_display.MODEL_TAG, name) == name
            if is_ours and run.info.run_id not in with_versions:
                run_display.outdate(client, run, same_data=same_data)
