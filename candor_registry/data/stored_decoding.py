"""The choices in decoding, kept with a logged model so that it reads files as they were scored."""

import json
from dataclasses import asdict
from pathlib import Path

from candor_registry.data.pixels import AS_STORED, Decoding
from candor_registry.errors import CandorError, first_line

_FILE = "decoding.json"


def write_decoding(decoding: Decoding, package: Path) -> None:
    if decoding != AS_STORED:
        (package / _FILE).write_text(json.dumps(asdict(decoding)), encoding="utf-8")


def read_decoding(package: Path) -> Decoding:
    try:
        return Decoding(**json.loads((package / _FILE).read_bytes()))
    except FileNotFoundError:
        return AS_STORED
    except (OSError, ValueError, TypeError) as error:
        raise CandorError(
            f"The model's {_FILE} is damaged, or from a newer candor-registry: {first_line(error)}"
        ) from error
