"""Store the choices in decoding with a logged model, so that it reads files as they were scored."""

import json
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, FiniteFloat

from candor_registry._utils.stored_json import BadDocumentError, read_json, validated
from candor_registry.data.images.pixels import Decoding, checked_window

_FILE = "decoding.json"
_KIND = f"model's {_FILE}"
_SCHEMA = 2


class _Format1(BaseModel):
    """What the first release wrote, and only if one of the two was set."""

    model_config = ConfigDict(extra="forbid")

    format: int = Field(alias="schema")
    frame: int | None = Field(ge=1)
    bits: int | None = Field(ge=8, le=16)


class _Format2(_Format1):
    window: Annotated[tuple[FiniteFloat, FiniteFloat], AfterValidator(checked_window)] | None
    slices: Annotated[int, Field(ge=1, strict=True)] | Literal["all"] | None = None


def write_decoding(decoding: Decoding, package: Path) -> None:
    fields = {"frame": decoding.frame, "bits": decoding.bits, "window": decoding.window}
    slices = {"slices": decoding.slices} if decoding.slices else {}
    text = json.dumps({"schema": _SCHEMA, **fields, **slices})
    (package / _FILE).write_text(text, encoding="utf-8")


def read_decoding(package: Path) -> Decoding:
    """Read a model's decoding. Format 1, like no file at all, stands for the first release's."""
    try:
        fields = read_json(package / _FILE, _KIND, _SCHEMA)
    except FileNotFoundError:
        return Decoding(first_release=True)
    except OSError as error:
        raise BadDocumentError(f"The {_KIND} cannot be read: {error.strerror}.") from error
    if fields["schema"] == 1:
        first = validated(_Format1, fields, _KIND)
        return Decoding(first.frame, first.bits, first_release=True)
    stored = validated(_Format2, fields, _KIND)
    return Decoding(stored.frame, stored.bits, stored.window, slices=stored.slices)
