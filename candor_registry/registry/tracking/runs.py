"""A candidate's run: its params, metrics, dataset, result file and plots."""

import json
import math
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.metadata import version as installed_version

from mlflow import MlflowClient
from mlflow.entities import Dataset as LoggedDataset
from mlflow.entities import DatasetInput, InputTag, Metric, Param, Run, RunTag
from PIL.Image import Image

from candor_registry.data.dataset import Dataset
from candor_registry.encoders.settings import EncoderSettings, display_name
from candor_registry.gate.caveats import caveat_codes
from candor_registry.gate.decision import Decision
from candor_registry.gate.schema import tags
from candor_registry.gate.schema.record import Record
from candor_registry.gate.schema.run_metrics import MEAN, is_ours, run_metrics
from candor_registry.notices import Notice
from candor_registry.registry.client import Version
from candor_registry.registry.errors import is_unreachable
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
    client: MlflowClient, run: Run, decision: Decision, dataset: Dataset, source: str | None
) -> None:
    """Log the metrics, the verdict and the data's profile. ``source`` is the version's."""
    run_id, record = run.info.run_id, decision.record
    assert record is not None
    logged_model = re.fullmatch(r"models:/(m-\w+)", source or "")
    # A metric cannot be deleted, so one for a finding that was dropped becomes undefined.
    values = dict.fromkeys(filter(is_ours, run.data.metrics), math.nan) | run_metrics(decision)
    step = len(client.get_metric_history(run_id, MEAN)) if MEAN in run.data.metrics else 0
    now = int(time.time() * 1000)
    model_id = logged_model[1] if logged_model else None
    run_tags = {
        tags.VERDICT: decision.verdict,
        tags.CAVEATS: caveat_codes(decision.caveats) or "none",
        "candor.fingerprint": dataset.fingerprint or "none",
        files.FOLDER_TAG: files.folder_of(record),
        "candor.release": installed_version("candor-registry"),
    }
    client.log_batch(
        run_id,
        metrics=[Metric(key, value, now, step, model_id=model_id) for key, value in values.items()],
        tags=[RunTag(key, value) for key, value in run_tags.items()],
    )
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
    """Log the plots at the latest scores' step, so that the UI's slider moves both together."""
    step = max(len(client.get_metric_history(run_id, MEAN)) - 1, 0)
    for key, plot in plots.items():
        client.log_image(run_id, plot, key=key, step=step, synchronous=True)
