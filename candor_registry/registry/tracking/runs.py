"""A candidate's run: its params, metrics, dataset, result file and plots."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.metadata import version as installed_version

from mlflow import MlflowClient
from mlflow.entities import Dataset as LoggedDataset
from mlflow.entities import DatasetInput, InputTag, Param, Run
from PIL.Image import Image

from candor_registry.data.dataset import Dataset
from candor_registry.encoders.settings import EncoderSettings, display_name
from candor_registry.gate.decision import Decision
from candor_registry.gate.schema import tags
from candor_registry.gate.schema.record import Record
from candor_registry.notices import Notice
from candor_registry.registry.client import Registry, Version
from candor_registry.registry.errors import is_unreachable
from candor_registry.registry.pages import run_display
from candor_registry.registry.tracking import evaluation_files as files
from candor_registry.registry.tracking.experiments import ensure_experiment, find_run
from candor_registry.results import CandidateResult, Result


def params_of(record: Record) -> dict[str, str]:
    """Return a run's params: only what never changes, since a param cannot be overwritten."""
    defaults = EncoderSettings().model_dump(include={"pooling", "resize", "precision"})
    params = {
        "encoder": record.encoder,
        "revision": record.revision,
        "licence": record.licence,
        "parameters": record.parameters,
        **defaults | record.settings,
    }
    return {key: str(value) for key, value in params.items() if value is not None}


def source_run(client: MlflowClient, version: Version | None) -> Run | None:
    """Return the version's source run, unless it has none or that is deleted."""
    run = find_run(client, version.run_id if version else None)
    return run if run and run.info.lifecycle_stage == "active" else None


@contextmanager
def candidate_run(
    client: MlflowClient, model: str, record: Record, version: Version | None
) -> Iterator[Run]:
    """Open the version's source run, which MLflow's version comparison shows, or a new run."""
    run = source_run(client, version)
    if run is not None:
        yield run
        if run.info.status != "FINISHED" and run.data.params.get("revision") == record.revision:
            client.set_terminated(run.info.run_id)  # ours, from a run that was cut off
        return
    name = display_name(record.encoder, record.settings, record.name)
    run = client.create_run(ensure_experiment(client, model), run_name=name)
    try:
        params = [Param(key, value) for key, value in params_of(record).items()]
        client.log_batch(run.info.run_id, params=params)
        yield run
    except BaseException as error:
        if not is_unreachable(error):
            with suppress(Exception):
                client.set_terminated(run.info.run_id, "FAILED")
        raise
    client.set_terminated(run.info.run_id)


def log_scores(
    registry: Registry,
    run: Run,
    model: str,
    decision: Decision,
    dataset: Dataset,
    source: str | None,
) -> None:
    """Log the metrics, the verdict and the data's profile. ``source`` is the version's."""
    client, run_id, record = registry.client, run.info.run_id, decision.record
    assert record is not None
    run_tags = run_display.wanted_tags(run, model, decision) | {
        "candor.fingerprint": dataset.fingerprint or "none",
        files.FOLDER_TAG: files.folder_of(record),
        "candor.release": installed_version("candor-registry"),
    }
    metrics = run_display.wanted_metrics(run, decision, passed=decision.passed)
    step = run_display.latest_step(client, run) + 1
    run_display.log(client, run, metrics, run_tags, step, source)
    if not decision.passed and run.data.tags.get(tags.VERDICT) == "pass":
        files.mark_out_of_date(registry, run)
    logged = LoggedDataset(
        name=dataset.file.name,
        digest=dataset.fingerprint or "no-images",
        source_type="local",
        source=json.dumps({"uri": dataset.file.name}),
        profile=json.dumps({"num_rows": len(dataset), **dataset.settings.described()}),
    )
    context = InputTag("mlflow.data.context", "evaluation")
    client.log_inputs(run_id, datasets=[DatasetInput(logged, [context])])
    for path in files.paths_of(files.DATA_CHECKS, record):
        client.log_dict(run_id, dataset.checks, path)


def log_result(
    client: MlflowClient, run: Run, result: CandidateResult, notes: list[Notice], record: Record
) -> None:
    document = Result(result.verdict, [result], notes=notes).to_dict()
    for path in files.paths_of(files.RESULT, record):
        client.log_dict(run.info.run_id, document, path)


def log_plots(client: MlflowClient, run_id: str, plots: Mapping[str, Image]) -> None:
    """Log the plots at step 0. The UI opens at that step, and shows the newest image of it."""
    for key, plot in plots.items():
        client.log_image(run_id, plot, key=key, step=0, synchronous=True)
