"""A run's result and report: the newest under one path, and each in a folder of its own."""

from datetime import UTC
from pathlib import Path, PurePosixPath

from mlflow import MlflowClient
from mlflow.entities import Run

from candor_registry._utils.best_effort import best_effort
from candor_registry.gate.schema import tags
from candor_registry.gate.schema.record import Record
from candor_registry.registry.client import Registry
from candor_registry.registry.scratch import scratch_folder

RESULT, REPORT, DATA_CHECKS = "result.json", "report.html", "data_checks.json"
DIAGNOSIS = "diagnosis.html"
FOLDER_TAG = "candor.evaluation"
"""The run's tag that names the folder of its newest evaluation."""

_NEWEST = "candor"
_KEPT = "candor/evaluations"
_BANNER = (
    '<p role="alert" style="margin:0;padding:12px 20px;background:#a84300;color:#fff">'
    "<strong>Out of date.</strong> This encoder was blocked after this page was made. "
    "Its version's page in MLflow has today's verdict.</p>"
)


def folder_of(record: Record) -> str:
    """Return the artifact folder of the evaluation that made this record."""
    return f"{_KEPT}/{record.scored_at.astimezone(UTC):%Y%m%dT%H%M%S-%f}Z"


def paths_of(name: str, record: Record) -> tuple[str, str]:
    """Return where a file is logged, in order: where it stays, and where the next replaces it."""
    return f"{folder_of(record)}/{name}", f"{_NEWEST}/{name}"


def keep_earlier_files(client: MlflowClient, run: Run) -> None:
    """Copy the files of a release that logged only the newest, before they are replaced."""
    if tags.VERDICT not in run.data.tags or FOLDER_TAG in run.data.tags:
        return
    run_id = run.info.run_id
    with scratch_folder() as scratch:
        if client.list_artifacts(run_id, f"{_KEPT}/earlier"):
            return
        for each in client.list_artifacts(run_id, _NEWEST):
            if PurePosixPath(each.path).name in (RESULT, REPORT, DATA_CHECKS):
                file = client.download_artifacts(run_id, each.path, str(scratch))
                client.log_artifact(run_id, file, f"{_KEPT}/earlier")


def mark_out_of_date(registry: Registry, run: Run) -> None:
    """Put a banner on the run's newest pages, which show a pass. The kept copies stay as made."""
    client, run_id = registry.client, run.info.run_id
    with (
        best_effort("mark the run's pages as out of date"),
        registry.connection.translate_errors(),
        scratch_folder() as scratch,
    ):
        keep_earlier_files(client, run)
        for each in client.list_artifacts(run_id, _NEWEST):
            if PurePosixPath(each.path).name in (REPORT, DIAGNOSIS):
                file = Path(client.download_artifacts(run_id, each.path, str(scratch)))
                if _BANNER not in (page := file.read_text(encoding="utf-8")):
                    client.log_text(
                        run_id, page.replace("<body>", f"<body>{_BANNER}", 1), each.path
                    )
