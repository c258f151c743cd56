"""Store the choices in decoding with a logged model, so that it reads files as they were scored."""

import json
from dataclasses import asdict
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field

from candor_registry._utils.stored_json import BadDocumentError, read_json, validated
from candor_registry.data.images.pixels import AS_STORED, Decoding

_FILE = "decoding.json"
_KIND = f"model's {_FILE}"
_SCHEMA = 1


class _Stored(BaseModel):
    model_config = ConfigDict(extra="forbid")

    format: int = Field(alias="schema")
    frame: int | None = Field(ge=1)
    bits: int | None = Field(ge=8, le=16)


def write_decoding(decoding: Decoding, package: Path) -> None:
    if decoding != AS_STORED:
        (package / _FILE).write_text(
            json.dumps({"schema": _SCHEMA, **asdict(decoding)}), encoding="utf-8"
        )


def read_decoding(package: Path) -> Decoding:
    try:
        stored = validated(_Stored, read_json(package / _FILE, _KIND, _SCHEMA), _KIND)
    except FileNotFoundError:
        return AS_STORED
    except OSError as error:
        raise BadDocumentError(f"The {_KIND} cannot be read: {error.strerror}.") from error
    return Decoding(stored.frame, stored.bits)
