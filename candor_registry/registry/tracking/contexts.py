"""Store an evaluation's context with its run, and find that of a record again."""

from collections.abc import Iterable
from pathlib import Path

from mlflow.exceptions import MlflowException

from candor_registry._utils.digests import digest_of
from candor_registry.evaluation_context import EvaluationContext
from candor_registry.gate.schema.record import Record
from candor_registry.registry.client import Registry
from candor_registry.registry.errors import files_are_gone, is_missing
from candor_registry.registry.scratch import scratch_folder


def _artifact(record: Record) -> str:
    """Return the file's path. It differs for each scoring, so that none is overwritten."""
    scoring = record.model_dump(mode="json", include={"revision", "settings", "data", "scored_at"})
    return f"candor/context/{digest_of(scoring)[:32]}.json"


def log_context(
    registry: Registry, run_id: str, record: Record, context: EvaluationContext
) -> None:
    registry.client.log_dict(run_id, context.fields(), _artifact(record))


def read_context(
    registry: Registry, record: Record, run_ids: Iterable[str | None]
) -> EvaluationContext | None:
    """Return the record's context from the first of these runs that has it."""
    for run_id in dict.fromkeys(filter(None, run_ids)):
        try:
            with scratch_folder() as folder:
                file = registry.client.download_artifacts(run_id, _artifact(record), str(folder))
                return EvaluationContext.parse(Path(file).read_text("utf-8", errors="replace"))
        except (MlflowException, OSError) as error:
            run_is_gone = isinstance(error, MlflowException) and is_missing(error)
            if not (run_is_gone or files_are_gone(error)):
                raise
    return None
