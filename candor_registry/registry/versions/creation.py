"""Create a version, together with its record."""

import re
from functools import partial

from mlflow.entities import LoggedModelOutput, Run

from candor_registry.data.images.pixels import Decoding
from candor_registry.encoders.source import EncoderSource
from candor_registry.errors import CandorError
from candor_registry.gate.decision import Decision
from candor_registry.gate.schema import tags
from candor_registry.gate.schema.record import Files, Record
from candor_registry.gate.signing.trust import Signer
from candor_registry.registry.client import Registry, Version
from candor_registry.registry.pages import marked_part
from candor_registry.registry.pages.description import version_lines
from candor_registry.registry.pages.display_tags import display_tags
from candor_registry.registry.scratch import folder_digest, scratch_folder
from candor_registry.registry.tracking.runs import params_of
from candor_registry.registry.versions.logged_models import LoggedFiles, ModelOrigin, copy_path
from candor_registry.registry.versions.model_files import current_digest, save_decoding, save_model
from candor_registry.registry.versions.record_updates import record_text

_RUN_FOLDER = "model"


def log_encoder(
    registry: Registry,
    run: Run,
    source: EncoderSource,
    record: Record,
    decoding: Decoding,
    *,
    store_weights: bool,
) -> LoggedFiles:
    """Upload the encoder as a logged model, or where there are none, among the run's artifacts."""
    client, run_id = registry.client, run.info.run_id
    if registry.abilities.logs_models:
        logged = client.create_logged_model(
            run.info.experiment_id,
            name=re.sub(r"[^\w-]+", "_", source.name.rpartition("/")[2]) or "encoder",
            source_run_id=run_id,
            params=params_of(record),
            model_type="encoder",
        )
        origin = ModelOrigin.of(logged)
    else:
        # Not runs:/, which an MLflow 3 client would look up among the logged models.
        location = f"{run.info.artifact_uri}/{_RUN_FOLDER}"
        origin = ModelOrigin(location, location, run_id)
    with scratch_folder() as scratch:
        folder = scratch / "model"
        save_model(source, folder, run_id, origin.model_id, store_weights=store_weights)
        save_decoding(decoding, folder)
        digest = folder_digest(folder)
        if origin.model_id:
            client.log_model_artifacts(origin.model_id, str(folder))
            client.finalize_logged_model(origin.model_id, "READY")
            client.log_outputs(run_id, [LoggedModelOutput(origin.model_id, step=0)])
        else:
            client.log_artifacts(run_id, str(folder), _RUN_FOLDER)
    location = registry.abilities.location_of(origin.location, digest)
    return LoggedFiles(origin, Files(location=location, digest=digest))


def create_version(
    registry: Registry, signer: Signer, model: str, logged: LoggedFiles, decision: Decision
) -> Version:
    """Register the files. One write makes the version with its record, so none is half made."""
    origin, record = logged.origin, decision.record
    assert record is not None

    def record_at(location: str) -> str:
        files = Files(location=location, digest=logged.files.digest)
        return record_text(signer, record.model_copy(update={"files": files}))

    if logged.to_upload:
        path = copy_path(logged.files.digest)
        registry.client.log_artifacts(str(origin.run_id), str(logged.to_upload), path)
    shown = display_tags(decision, registry.abilities.score_tags)
    created = registry.client.create_model_version(
        model,
        origin.source,
        run_id=origin.run_id,
        model_id=origin.model_id,
        description=marked_part.updated(None, partial(version_lines, model, decision)),
        tags={**shown, tags.RECORD: record_at(logged.files.location)},
    )
    version = registry.located(created, ())
    if version.location != logged.files.location:  # a hosted registry may move or rename them
        if current_digest(version) != logged.files.digest:
            raise CandorError(
                f"{version.uri} was made, but holds other files than those that were scored, so "
                "it is blocked. Evaluate that version itself."
            )
        registry.set_version_tag(model, version.number, tags.RECORD, record_at(version.location))
        version = registry.version(model, version.number)
    return version
