"""The experiment that a model's runs go to, and finding a run."""

import os
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Experiment, Run
from mlflow.exceptions import MlflowException

from candor_registry.errors import InputError
from candor_registry.registry.errors import is_missing, is_unreachable


def experiment_name(client: MlflowClient, model: str) -> str:
    """Return the name in the environment, or else the model's own. Databricks needs a path."""
    folder = "/Shared/" if str(client.tracking_uri).partition(":")[0] == "databricks" else ""
    return os.environ.get("MLFLOW_EXPERIMENT_NAME") or f"{folder}candor-{model}"


def find_experiment(client: MlflowClient, model: str) -> Experiment | None:
    """Return the experiment that the environment names, or else the model's own."""
    if chosen := os.environ.get("MLFLOW_EXPERIMENT_ID"):
        return client.get_experiment(chosen)
    return client.get_experiment_by_name(experiment_name(client, model))


def ensure_experiment(client: MlflowClient, model: str) -> str:
    """Return the id of the model's experiment, which is created if there is none."""
    if (experiment := find_experiment(client, model)) is None:
        try:
            return str(client.create_experiment(experiment_name(client, model)))
        except MlflowException as error:
            if is_unreachable(error) or (experiment := find_experiment(client, model)) is None:
                raise
    if experiment.lifecycle_stage != "active":
        raise InputError(
            f"The experiment {experiment.name!r} is deleted. Restore it, or set "
            "MLFLOW_EXPERIMENT_NAME."
        )
    return str(experiment.experiment_id)


def find_run(client: Any, run_id: str | None) -> Run | None:
    """Return the run, even a deleted one, or None if MLflow no longer has it.

    ``client`` may be the server's tracking store too.
    """
    try:
        return client.get_run(run_id) if run_id else None
    except MlflowException as error:
        if is_missing(error):
            return None
        raise
