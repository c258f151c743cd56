"""A model that a training job has logged, and that need not be a version yet."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath

import mlflow
from mlflow.entities import LoggedModel, LoggedModelStatus
from mlflow.exceptions import MlflowException

from candor_registry.errors import InputError, format_list
from candor_registry.gate.schema.record import Files
from candor_registry.identity import EncoderIdentity
from candor_registry.registry.client import Registry
from candor_registry.registry.errors import is_missing
from candor_registry.registry.paging import all_pages
from candor_registry.registry.scratch import download_model, folder_digest
from candor_registry.registry.versions.lookup import VerifiedVersion, last_record


@dataclass(frozen=True)
class ModelOrigin:
    """What a version is made from: a logged model, or a folder among a run's artifacts."""

    source: str
    location: str
    run_id: str | None
    model_id: str | None = None

    @classmethod
    def of(cls, logged: LoggedModel) -> "ModelOrigin":
        return cls(
            logged.model_uri, logged.artifact_location, logged.source_run_id, logged.model_id
        )


@dataclass(frozen=True)
class LoggedFiles:
    """An origin whose files were just read. ``files`` is what its version's record will state."""

    origin: ModelOrigin
    files: Files
    named_location: str = ""
    """Where the candidate's URI leads, if the version gets a copy of that."""
    to_upload: Path | None = None
    """The local files for that copy."""


def find_origin(registry: Registry, uri: str) -> ModelOrigin:
    """Return what ``models:/m-…`` or ``runs:/RUN/NAME`` names."""
    try:
        if uri.startswith("runs:/"):
            return _in_run(registry, uri)
        if not registry.abilities.logs_models:
            raise InputError(
                f"This MLflow has no logged models such as {uri}. Write runs:/RUN_ID/NAME."
            )
        return _if_ready(registry.client.get_logged_model(uri.removeprefix("models:/")), uri)
    except MlflowException as error:
        if is_missing(error):
            raise InputError(f"There is no {uri}. Check it, and MLFLOW_TRACKING_URI.") from error
        raise


def _if_ready(logged: LoggedModel, uri: str) -> ModelOrigin:
    if logged.status != LoggedModelStatus.READY:
        raise InputError(f"{uri} is not completely logged. Wait for that, or log it again.")
    return ModelOrigin.of(logged)


def _in_run(registry: Registry, uri: str) -> ModelOrigin:
    run_id, _, name = uri.removeprefix("runs:/").strip("/").partition("/")
    if not name or ".." in PurePosixPath(name).parts:
        raise InputError(f"{uri} names no model. Write runs:/RUN_ID/NAME.")
    run = registry.client.get_run(run_id)
    # By its location, since a listing by the run's id mixes in the run's logged models.
    location = f"{run.info.artifact_uri}/{name}"
    files = mlflow.artifacts.list_artifacts(artifact_uri=location)
    if any(PurePosixPath(each.path).name == "MLmodel" for each in files):
        return ModelOrigin(location, location, run_id)
    logged = list(_logged_by(registry, run.info.experiment_id, run_id))
    named = [each for each in logged if each.name == name]
    if len(named) > 1:  # such as one for each epoch, and MLflow would take any of them
        uris = format_list([each.model_uri for each in named])
        raise InputError(f"{uri} names {len(named)} models. Give one of them: {uris}.")
    if not named:
        known = f" Its models are: {format_list(sorted({e.name for e in logged}))}."
        raise InputError(f"The run {run_id} has no model {name!r}.{known if logged else ''}")
    return _if_ready(named[0], uri)


def _logged_by(registry: Registry, experiment_id: str, run_id: str) -> Iterator[LoggedModel]:
    if registry.abilities.logs_models:
        search = partial(registry.client.search_logged_models, [experiment_id])
        yield from (each for each in all_pages(search) if each.source_run_id == run_id)


def copy_path(digest: str) -> str:
    """Return where among a run's artifacts the copy of a model with this digest lies."""
    return f"candor/models/{digest[:32]}"


def fetch_logged(registry: Registry, uri: str, scratch: Path) -> tuple[Path, LoggedFiles]:
    """Download the model into ``scratch``, and return its folder and what that holds."""
    origin = find_origin(registry, uri)
    folder = download_model(origin.location, scratch)
    digest = folder_digest(folder)
    if origin.model_id is None and not registry.abilities.is_catalog:
        # The job may log to that path again, and a passing version would hold the new weights.
        artifacts = registry.client.get_run(str(origin.run_id)).info.artifact_uri
        location = f"{artifacts}/{copy_path(digest)}"
        copy, files = (
            ModelOrigin(location, location, origin.run_id),
            Files(location=location, digest=digest),
        )
        return folder, LoggedFiles(copy, files, origin.location, folder)
    location = registry.abilities.location_of(origin.location, digest)
    return folder, LoggedFiles(origin, Files(location=location, digest=digest))


def version_made_from(
    registry: Registry, model: str, logged: LoggedFiles, identity: EncoderIdentity
) -> VerifiedVersion | None:
    """Return the newest version with these files that is not scored as another encoder.

    A version whose files were replaced by these is returned too, since its record is untrue now.
    """
    origin, digest = logged.origin, logged.files.digest
    for found in reversed(registry.search_versions(model) if registry.find_model(model) else []):
        record = last_record(found.tags)
        is_related = (
            found.source in (origin.source, logged.named_location) or found.run_id == origin.run_id
        )
        is_current = (
            record is not None and record.files is not None and record.files.digest == digest
        )
        if is_related and not (record and is_current and record.identity != identity):
            version = registry.version(model, str(found.version))
            if version.location in (logged.files.location, logged.named_location):
                return VerifiedVersion(version, Files(location=version.location, digest=digest))
    return None
