"""Write and read the folder in which a model version carries its encoder."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field

from candor_registry._utils.digests import files_digest
from candor_registry._utils.stored_json import BadDocumentError, read_json, validated
from candor_registry.encoders.settings import EncoderSettings
from candor_registry.encoders.source import EncoderSource, from_folder, from_hub
from candor_registry.errors import CandorError

_SCHEMA = 1
_DESCRIPTION = "encoder.json"
_KIND = f"model's {_DESCRIPTION}"
_WEIGHTS = "weights"


class _Description(BaseModel):
    model_config = ConfigDict(extra="forbid")

    format: int = Field(alias="schema")
    encoder: str
    revision: str = Field(min_length=1)
    on_hub: bool
    settings: EncoderSettings
    licence: str | None = None
    copy_digest: str | None = None


def write_package(source: EncoderSource, folder: Path, *, store_weights: bool = False) -> None:
    """Write the encoder's description, and its weights unless they can stay on the Hub."""
    folder.mkdir(parents=True)
    description = {
        "schema": _SCHEMA,
        "encoder": source.name,
        "revision": source.revision,
        "on_hub": source.on_hub,
        "settings": source.settings.changed(),  # a later change to a recipe must not reach them
        "licence": source.licence,
    }
    if store_weights or not source.on_hub:
        (folder / _WEIGHTS).mkdir()
        for name in source.files:
            shutil.copyfile(source.folder / name, folder / _WEIGHTS / name)
        if source.on_hub:
            description["copy_digest"] = files_digest(folder / _WEIGHTS, source.files)
        else:
            replace(source, folder=folder / _WEIGHTS).check_unchanged()
    (folder / _DESCRIPTION).write_text(json.dumps(description, indent=2), encoding="utf-8")


def read_package(folder: Path) -> EncoderSource:
    """Return the encoder that a package holds, with its weights verified. No code of it runs."""
    try:
        fields = read_json(folder / _DESCRIPTION, _KIND, _SCHEMA)
    except OSError as error:
        raise BadDocumentError(f"The {_KIND} cannot be read: {error.strerror}.") from error
    stored = validated(_Description, fields, _KIND)
    name, revision = stored.encoder, stored.revision
    on_hub, copy_digest = stored.on_hub, stored.copy_digest
    if on_hub and not copy_digest:
        source = from_hub(name, revision, stored.settings)
    elif (folder / _WEIGHTS).is_dir():
        source = from_folder(name, folder / _WEIGHTS, stored.settings)
    else:
        raise BadDocumentError(f"The model lacks the weights that its {_DESCRIPTION} names.")
    if source.revision != (copy_digest or revision):
        raise CandorError(f"The weights of {name} are not those that this model was logged with.")
    licence = source.licence or stored.licence
    return replace(
        source, revision=revision, on_hub=on_hub, copy_digest=copy_digest, licence=licence
    )
