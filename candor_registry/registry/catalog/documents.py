"""Documents that are stored as a run's artifacts, and the short pointers that stand for them."""

import hashlib
import re
from pathlib import Path
from typing import NamedTuple

import mlflow
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from candor_registry._utils.stored_json import UNAVAILABLE
from candor_registry.errors import InputError
from candor_registry.registry.errors import files_are_gone
from candor_registry.registry.scratch import scratch_folder
from candor_registry.registry.tracking.experiments import ensure_experiment, find_run

_SCHEMA = 1
_POINTER = re.compile(rf"v{_SCHEMA} run:(\w{{1,64}}) sha256:([0-9a-f]{{64}})", re.ASCII)
_NEWER_POINTER = re.compile(rf"v(?!{_SCHEMA} )\d+ ")
_RUN_NAME = "candor-registry documents (do not delete)"


class Pointer(NamedTuple):
    """Which run holds a document, and the digest of its text."""

    run_id: str
    digest: str

    @classmethod
    def parse(cls, text: str) -> "Pointer | None":
        match = _POINTER.fullmatch(text)
        return cls(match[1], match[2]) if match else None

    def __str__(self) -> str:
        return f"v{_SCHEMA} run:{self.run_id} sha256:{self.digest}"

    @property
    def path(self) -> str:
        return f"candor/documents/{self.digest}.json"


class DocumentStore:
    """Writes and reads documents. A file is named by its digest, so none is ever replaced."""

    def __init__(self, client: MlflowClient) -> None:
        self._client = client
        self._texts: dict[Pointer, str] = {}

    def run_to_write(self, model: str, *run_ids: str | None) -> str:
        """Return the first of these runs that still exists, or else a new one for the model."""
        for run_id in run_ids:
            if run := find_run(self._client, run_id):
                if run.info.lifecycle_stage != "active":
                    raise InputError(
                        f"The run {run_id} holds the documents of {model}, but it or its "
                        "experiment is deleted. Restore it in MLflow."
                    )
                return str(run_id)
        made = self._client.create_run(ensure_experiment(self._client, model), run_name=_RUN_NAME)
        self._client.set_terminated(made.info.run_id)
        return str(made.info.run_id)

    def write(self, run_id: str, text: str) -> Pointer:
        pointer = Pointer(run_id, hashlib.sha256(text.encode()).hexdigest())
        self._client.log_text(run_id, text, pointer.path)
        self._texts[pointer] = text
        return pointer

    def read(self, tag: str) -> str:
        """Return the text that a tag points to, or else one that no reader takes for a document."""
        if _NEWER_POINTER.match(tag):
            raise InputError(
                "A later release stored this model's documents. Upgrade candor-registry."
            )
        if (pointer := Pointer.parse(tag)) is None:
            return f"{UNAVAILABLE}its tag was edited, and names no file."
        if pointer not in self._texts:
            self._texts[pointer] = self._download(pointer)
        return self._texts[pointer]

    def _download(self, pointer: Pointer) -> str:
        try:
            # By its location, since a download by the run's id calls every fault a missing file.
            uri = f"{self._client.get_run(pointer.run_id).info.artifact_uri}/{pointer.path}"
            with scratch_folder() as folder:
                file = mlflow.artifacts.download_artifacts(artifact_uri=uri, dst_path=str(folder))
                content = Path(file).read_bytes()
        except (MlflowException, OSError) as error:
            if not files_are_gone(error):
                raise
            return (
                f"{UNAVAILABLE}its file is missing from run {pointer.run_id}. Check that "
                "MLFLOW_TRACKING_URI names the workspace with that run."
            )
        if hashlib.sha256(content).hexdigest() != pointer.digest:
            return f"{UNAVAILABLE}its file in run {pointer.run_id} was changed after it was stored."
        return content.decode(errors="replace")
