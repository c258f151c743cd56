"""Read the JSON that we store. Whatever could be read in two ways counts as damage."""

import json
import math
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from candor_registry.errors import CandorError, first_line

_MAX_DEPTH = 64
_MAX_FORMAT = 10**6
UNAVAILABLE = "unavailable: "
"""Starts the text that stands in for a document that cannot be fetched. The reason follows."""

M = TypeVar("M", bound=BaseModel)


class BadDocumentError(CandorError):
    """A stored document is damaged, too new or not trusted. It never lets a version through."""


class NewerFormatError(BadDocumentError):
    """A later release wrote the document, so it can be neither read nor overwritten."""


class _Repeating(dict[str, Any]):
    """An object that gives a key twice. Parsers differ in which value they keep."""


def _as_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    return fields if len(fields) == len(pairs) else _Repeating(fields)


def _check_plain(value: Any, depth: int = 0) -> None:
    if depth > _MAX_DEPTH:
        raise RecursionError
    if isinstance(value, _Repeating):
        raise ValueError("a key is given twice")
    if isinstance(value, dict | list):
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            _check_plain(item, depth + 1)
    elif isinstance(value, float) and not math.isfinite(value):
        raise ValueError("a number is not finite")
    elif isinstance(value, str):
        value.encode()  # refuses a lone surrogate


def _not_json(kind: str, error: Exception) -> BadDocumentError:
    if isinstance(error, RecursionError):
        cause = f"it is nested over {_MAX_DEPTH} levels deep"
    else:
        cause = "it is not Unicode text" if isinstance(error, UnicodeError) else first_line(error)
    return BadDocumentError(f"The {kind} is damaged: it is not valid JSON ({cause}).")


def parse_json(text: str | bytes, kind: str, newest: int) -> dict[str, Any]:
    """Parse a document of format ``newest`` or older. Errors call it "The ``kind``"."""
    if isinstance(text, str) and text.startswith(UNAVAILABLE):
        reason = first_line(text.removeprefix(UNAVAILABLE))
        raise BadDocumentError(f"The {kind} cannot be used: {reason}")
    try:
        fields = json.loads(text, object_pairs_hook=_as_object)
        schema = fields.get("schema") if isinstance(fields, dict) else None
        # Before the other checks: a later format may allow what this one does not.
        if type(schema) is int and newest < schema < _MAX_FORMAT:
            raise NewerFormatError(
                f"The {kind} is in a newer format ({schema}), and this release reads up to "
                f"{newest}. Upgrade candor-registry."
            )
        _check_plain(fields)
    except (ValueError, RecursionError) as error:
        raise _not_json(kind, error) from error
    if type(schema) is not int or not 1 <= schema <= newest:
        raise BadDocumentError(f"The {kind} is damaged: it names no format version.")
    return dict(fields)


def read_json(file: Path, kind: str, newest: int, max_bytes: int = 1 << 20) -> dict[str, Any]:
    """Read a file with `parse_json`. The caller handles an `OSError`."""
    with file.open("rb") as stream:
        raw = stream.read(max_bytes + 1)
    if len(raw) > max_bytes:
        raise BadDocumentError(f"The {kind} is over {max_bytes >> 20} MB, the limit.")
    return parse_json(raw, kind, newest)


def validated(model: type[M], fields: dict[str, Any], kind: str) -> M:
    """Check fields against a model, with no conversion: `false` is not a score of 0."""
    try:
        return model.model_validate_json(json.dumps(fields), strict=True)
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(str(part)[:60] for part in problem["loc"])
        detail = problem["msg"].removeprefix("Value error, ")
        detail = first_line(f"{place}: {detail}" if place else detail)
        raise BadDocumentError(f"The {kind} is damaged ({detail}).") from error
