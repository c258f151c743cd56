"""Read the JSON that `evaluate`, `gate`, `promote` and `audit` write."""

import json
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from pydantic import BaseModel, ConfigDict, JsonValue

from candor_registry._utils.stored_json import (
    BadDocumentError,
    NewerFormatError,
    read_json,
    validated,
)
from candor_registry.comparison.entry import ComparisonEntry, ComparisonSet
from candor_registry.comparison.pairing import Pairing
from candor_registry.errors import InputError, first_line
from candor_registry.gate.schema.documents import Count
from candor_registry.gate.schema.record import Rate
from candor_registry.results import SCHEMA, Failure, Verdict

_ADVICE = "Give a file that `candor-registry evaluate --json` wrote."
_MAX_BYTES = 256 << 20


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


def _parse(file: Path) -> _Result:
    kind = f"result file {file}"
    return validated(_Result, read_json(file, kind, SCHEMA, _MAX_BYTES), kind)


def _read(file: Path) -> _Result:
    try:
        return _parse(file)
    except OSError as error:
        advice = "For a model's versions, use --model NAME."
        raise InputError(f"{file} cannot be read: {error.strerror}. {advice}") from error
    except NewerFormatError as error:
        raise InputError(str(error)) from error
    except BadDocumentError as error:
        raise InputError(f"{error} {_ADVICE}") from error


def holds_scores(file: Path) -> bool:
    """Or may hold them, in a newer format."""
    try:
        return file.is_file() and any(each.findings for each in _parse(file).candidates)
    except (OSError, BadDocumentError) as error:
        return isinstance(error, NewerFormatError)


def _pairing(candidate: _Candidate) -> Pairing:
    if candidate.pairing is None:
        raise BadDocumentError(
            "The file holds no pairing data, as those of `gate` and of older releases do not. "
            "Write it again with `evaluate --json`."
        )
    return Pairing.parse(json.dumps(candidate.pairing))


def read_result_files(files: Sequence[Path]) -> ComparisonSet:
    entries, notes = [], []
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
            entry = ComparisonEntry(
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
            entries.append(entry.paired_by(partial(_pairing, each)))
    return ComparisonSet(entries, notes)
