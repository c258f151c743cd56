"""Add a diagnosis to the run that ``evaluate`` made. Metrics and files only: no tag, no new run."""

import math
import os
import time
from dataclasses import replace

from mlflow.entities import Metric, Run

from candor_registry.data.dataset import Dataset
from candor_registry.diagnostics.results import DiagnosisResult
from candor_registry.encoders.settings import EncoderSettings
from candor_registry.gate.schema.record import Record
from candor_registry.gate.schema.tags import finding_key
from candor_registry.notices import Notice
from candor_registry.registry.client import Registry, open_registry
from candor_registry.registry.tracking.evaluation_files import DIAGNOSIS
from candor_registry.registry.tracking.experiments import experiment_name
from candor_registry.registry.tracking.runs import params_of, source_run
from candor_registry.results import CandidateResult

_PREFIX = "candor_diagnosis"
_FINGERPRINT = "candor.fingerprint"


def log_diagnosis(
    model: str, record: Record, dataset: Dataset, diagnosed: DiagnosisResult, page: str
) -> CandidateResult:
    """Log the one candidate in ``diagnosed``. Returns its result, with a note on where to."""
    (candidate,) = diagnosed.candidates
    result = candidate.result
    with open_registry() as registry:
        runs = _runs_of(registry, model, record, result.version)
        run = next((each for each in runs if _scored_on(each, dataset)), None)
        if run is None:
            text = "It has no run on this data, so nothing was logged. `evaluate` makes one."
            return replace(result, notes=[*result.notes, Notice("no_run", text)])
        run_id, now = run.info.run_id, int(time.time() * 1000)
        result = replace(result, run_id=run_id)
        values = {
            f"{_PREFIX}/{name}/{finding_key(finding)}": analysis.value
            for finding, diagnosis in candidate.diagnoses.items()
            for name, analysis in vars(diagnosis).items()
        }
        # A metric cannot be deleted, so one that this diagnosis lacks becomes undefined.
        earlier = [key for key in run.data.metrics if key.startswith(f"{_PREFIX}/")]
        defined = {key: value for key, value in values.items() if math.isfinite(value)}
        metrics = dict.fromkeys(earlier, math.nan) | defined
        registry.client.log_batch(run_id, [Metric(key, v, now, 0) for key, v in metrics.items()])
        document = diagnosed.only(replace(candidate, result=result)).to_dict()
        registry.client.log_dict(run_id, document, "candor/diagnosis.json")
        registry.client.log_text(run_id, page, f"candor/{DIAGNOSIS}")
    logged = Notice("diagnosis_logged", f"The diagnosis is logged to run {run_id}.", run_id)
    return replace(result, notes=[*result.notes, logged])


def _scored_on(run: Run, dataset: Dataset) -> bool:
    """Return whether the run is of this data. Precomputed embeddings may have no fingerprint."""
    logged = run.data.tags.get(_FINGERPRINT)
    is_same = logged in ("none", dataset.fingerprint) or dataset.fingerprint is None
    return logged is not None and is_same and run.info.lifecycle_stage == "active"


def _runs_of(registry: Registry, model: str, record: Record, version: str | None) -> list[Run]:
    """Return the version's source run, or else all runs of this encoder, newest first."""
    if not registry.connection.exists:
        return []
    client = registry.client
    if version and (run := source_run(client, registry.version(model, version))):
        return [run]
    if not (experiment_id := os.environ.get("MLFLOW_EXPERIMENT_ID")):
        if (experiment := client.get_experiment_by_name(experiment_name(client, model))) is None:
            return []
        experiment_id = experiment.experiment_id
    if not (record.revision or "").isalnum():  # a digest is; other text could break the filter
        return []
    wanted = params_of(record)
    return [
        run
        for run in client.search_runs([experiment_id], f"params.revision = '{record.revision}'")
        if all(run.data.params.get(key) == wanted.get(key) for key in EncoderSettings.model_fields)
    ]
