"""The choices in decoding, kept with a logged model so that it reads files as they were scored."""

import json
from dataclasses import asdict
from pathlib import Path

from candor_registry.data.pixels import AS_STORED, Decoding
from candor_registry.errors import CandorError, first_line

_FILE = "decoding.json"
_SCHEMA = 1


def write_decoding(decoding: Decoding, package: Path) -> None:
    if decoding != AS_STORED:
        (package / _FILE).write_text(
            json.dumps({"schema": _SCHEMA, **asdict(decoding)}), encoding="utf-8"
        )


def read_decoding(package: Path) -> Decoding:
    try:
        fields = dict(json.loads((package / _FILE).read_bytes()))
        if fields.pop("schema") > _SCHEMA:
            raise CandorError("This model was logged in a newer format. Upgrade candor-registry.")
        return Decoding(**fields)
    except FileNotFoundError:
        return AS_STORED
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise CandorError(f"The model's {_FILE} is damaged: {first_line(error)}") from error
