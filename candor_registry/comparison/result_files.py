"""Read the JSON that `evaluate`, `gate`, `promote` and `audit` write."""

import json
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, JsonValue, ValidationError

from candor_registry.comparison.entrant import Entrant, Lineup
from candor_registry.comparison.pairing import Pairing
from candor_registry.digests import canonical_json
from candor_registry.errors import InputError, first_line
from candor_registry.gate.documents import BadDocumentError
from candor_registry.gate.record import Count, Rate
from candor_registry.result import SCHEMA, Failure, Verdict

_ADVICE = "Give a file that `candor-registry evaluate --json` wrote."


class _Read(BaseModel):
    """Later releases add fields without a new format, so unknown ones are passed over."""

    model_config = ConfigDict(allow_inf_nan=False)


class _Finding(_Read):
    score: Rate | None
    positive_rate: Rate | None
    positive_patients: Count
    negative_patients: Count
    gated: bool


class _Candidate(_Read):
    encoder: str | None
    verdict: Verdict
    findings: dict[str, _Finding]
    revision: str | None = None
    settings: dict[str, JsonValue] = {}
    name: str | None = None
    reasons: list[str] = []
    error: Failure | None = None
    fingerprint: str | None = None
    pairing: JsonValue = None


class _Result(_Read):
    candidates: list[_Candidate]


def _read(file: Path) -> _Result:
    try:
        # From bytes, so that the UTF-16 of a PowerShell redirection is read too.
        fields: Any = json.loads(file.read_bytes())
        canonical_json(fields).encode()  # refuses NaN and lone surrogates
    except OSError as error:
        advice = "For a model's versions, use --model NAME."
        raise InputError(f"{file} cannot be read: {error.strerror}. {advice}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file} is not valid JSON ({first_line(error)}). {_ADVICE}") from error
    schema = fields.get("schema") if isinstance(fields, dict) else None
    if type(schema) is not int:
        raise InputError(f"{file} is not a result: it names no format version. {_ADVICE}")
    if schema > SCHEMA:
        raise InputError(f"{file} is in a newer format ({schema}). Upgrade candor-registry.")
    try:
        return _Result.model_validate(fields)
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(str(part) for part in problem["loc"])
        raise InputError(
            f"{file} is not a result ({place}: {problem['msg']}). {_ADVICE}"
        ) from error


def holds_scores(file: Path) -> bool:
    try:
        return file.is_file() and any(each.findings for each in _read(file).candidates)
    except InputError:
        return False


def _pairing(candidate: _Candidate) -> Pairing:
    if candidate.pairing is None:
        raise BadDocumentError(
            "The file holds no pairing data, as those of `gate` and of older releases do not. "
            "Write it again with `evaluate --json`."
        )
    return Pairing.parse(json.dumps(candidate.pairing))


def read_result_files(files: Sequence[Path]) -> Lineup:
    entrants, notes = [], []
    for file in dict.fromkeys(files):
        candidates = _read(file).candidates
        if not candidates:
            notes.append(f"{file} is left out: its run gave no scores.")
        for each in candidates:
            if each.encoder is None or not each.findings:
                why = each.error.message if each.error else " ".join(each.reasons)
                subject = each.name or each.encoder or "A version"
                notes.append(f"{subject} in {file} is left out. {first_line(why or 'No scores.')}")
                continue
            entrant = Entrant(
                source=str(file),
                encoder=each.encoder,
                revision=each.revision,
                settings=each.settings,
                name=each.name,
                verdict=each.verdict,
                fingerprint=each.fingerprint,
                findings=each.findings,
                gated=frozenset(name for name, finding in each.findings.items() if finding.gated),
            )
            entrants.append(entrant.paired_by(partial(_pairing, each)))
    return Lineup(entrants, notes)
