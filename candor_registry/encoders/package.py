"""An encoder as a folder that a model version carries: a description, and perhaps weights."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

from pydantic import ValidationError

from candor_registry.digests import files_digest
from candor_registry.encoders.settings import EncoderSettings
from candor_registry.encoders.source import EncoderSource, from_folder, from_hub
from candor_registry.errors import CandorError, first_line

_SCHEMA = 1
_DESCRIPTION = "encoder.json"
_WEIGHTS = "weights"


def write_package(source: EncoderSource, folder: Path, *, store_weights: bool = False) -> None:
    """The settings are those in effect, so a later change to a recipe does not reach them."""
    folder.mkdir(parents=True)
    description = {
        "schema": _SCHEMA,
        "encoder": source.name,
        "revision": source.revision,
        "on_hub": source.on_hub,
        "settings": source.settings.changed(),
        "licence": source.licence,
    }
    if store_weights or not source.on_hub:
        (folder / _WEIGHTS).mkdir()
        for name in source.files:
            shutil.copyfile(source.folder / name, folder / _WEIGHTS / name)
        digest = files_digest(folder / _WEIGHTS, source.files)
        if source.on_hub:
            description["copy_digest"] = digest
        elif digest != source.revision:
            raise CandorError(f"The files of {source.name} changed during the run. Run it again.")
    (folder / _DESCRIPTION).write_text(json.dumps(description, indent=2), encoding="utf-8")


def read_package(folder: Path) -> EncoderSource:
    """Runs none of the encoder's code."""
    try:
        description = json.loads((folder / _DESCRIPTION).read_bytes())
        if description["schema"] > _SCHEMA:
            raise CandorError("This model was logged in a newer format. Upgrade candor-registry.")
        name, revision, on_hub = (description[key] for key in ("encoder", "revision", "on_hub"))
        settings = EncoderSettings.model_validate(description["settings"])
    except (OSError, ValueError, KeyError, TypeError, ValidationError) as error:
        raise CandorError(f"The model's {_DESCRIPTION} is damaged: {first_line(error)}") from error
    copy_digest = description.get("copy_digest")
    if on_hub and not copy_digest:
        source = from_hub(name, revision, settings)
    else:
        source = from_folder(name, folder / _WEIGHTS, settings)
    if source.revision != (copy_digest or revision):
        raise CandorError(f"The weights of {name} are not those that this model was logged with.")
    licence = source.licence or description.get("licence")
    return replace(
        source, revision=revision, on_hub=on_hub, copy_digest=copy_digest, licence=licence
    )
