"""Read the JSON that `evaluate`, `gate`, `promote` and `audit` write."""

import json
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, cast

from pydantic import BaseModel, JsonValue

from candor_registry._utils.stored_json import read_json, validated
from candor_registry.comparison.entry import ComparisonEntry
from candor_registry.comparison.judgement import Judgement
from candor_registry.comparison.pairing import ComparedFinding, Pairing
from candor_registry.errors import InputError, first_line
from candor_registry.gate.caveats import Caveat
from candor_registry.gate.finding_rule import FindingResult, JudgedScore, Status, SubgroupResult
from candor_registry.gate.schema.documents import BadDocumentError, NewerFormatError
from candor_registry.gate.schema.subgroups import SubgroupRule
from candor_registry.notices import CaveatCode, Notice
from candor_registry.results import SCHEMA, Failure, Result, Verdict

_ADVICE = "Give a file that `candor-registry evaluate --json` wrote."
_MAX_BYTES = 256 << 20


class _Judged(BaseModel):
    """What tells whether a result in a file blocks."""

    status: Status = "supported"
    gated: bool
    waived: bool = False


class _Subgroup(_Judged):
    rule: SubgroupRule


class _Finding(ComparedFinding, _Judged):
    subgroups: dict[str, dict[str, _Subgroup]] = {}

    def judged(self) -> FindingResult:
        """Return its statuses without its numbers, so that the gate's own rule reads them."""
        blank: dict[str, Any] = {each.name: 0 for each in fields(JudgedScore)}
        subgroups = {
            attribute: {value: SubgroupResult(**blank | dict(r)) for value, r in results.items()}
            for attribute, results in self.subgroups.items()
        }
        own = self.model_dump(include=set(_Judged.model_fields))
        return FindingResult(**blank | own, subgroups=subgroups)


class _Caveat(BaseModel):
    """A caveat in a file. A later release may have codes that this one lacks."""

    code: str
    text: str


class _Candidate(BaseModel, allow_inf_nan=False):
    """A candidate in a file. Later releases may add fields, so unknown ones are passed over."""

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
    caveats: list[_Caveat] = []

    def load_pairing(self) -> Pairing:
        if self.pairing is None:
            raise BadDocumentError(
                "The file holds no pairing data, as those of `gate` and of older releases do not. "
                "Write it again with `evaluate --json`."
            )
        return Pairing.parse(json.dumps(self.pairing))


class _Result(BaseModel):
    candidates: list[_Candidate]
    caveats: list[_Caveat] = []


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
    """Return whether a file holds scores, or is in a newer format that may hold some."""
    try:
        return file.is_file() and any(each.findings for each in _parse(file).candidates)
    except (OSError, BadDocumentError) as error:
        return isinstance(error, NewerFormatError)


def _entry(file: str, candidate: _Candidate, shared: list[_Caveat]) -> ComparisonEntry | Notice:
    if candidate.encoder is None or not candidate.findings:
        why = candidate.error.message if candidate.error else " ".join(candidate.reasons)
        subject = candidate.name or candidate.encoder or "A version"
        message = f"{subject} in {file} is left out. {first_line(why or 'No scores.')}"
        return Notice("not_compared", message, subject, file=file)
    judged = {name: each.judged() for name, each in candidate.findings.items()}
    reasons = [candidate.error.message] if candidate.error else candidate.reasons
    caveats = [Caveat(cast("CaveatCode", c.code), c.text) for c in (*shared, *candidate.caveats)]
    entry = ComparisonEntry(
        source=file,
        encoder=candidate.encoder,
        revision=candidate.revision,
        settings=candidate.settings,
        name=candidate.name,
        verdict=candidate.verdict,
        fingerprint=candidate.fingerprint,
        findings=candidate.findings,
        judgement=Judgement.of(judged, reasons, caveats),
    )
    return entry.with_subgroups(judged).with_pairing(candidate.load_pairing)


def _entries(file: str, result: _Result) -> list[ComparisonEntry | Notice]:
    return [_entry(file, each, result.caveats) for each in result.candidates]


def result_entries(result: Result) -> list[ComparisonEntry | Notice]:
    """Return the entries of a result in memory, exactly as its file would give them."""
    return _entries("this run", _Result.model_validate(result.to_dict()))


def read_result_files(files: Sequence[Path]) -> list[ComparisonEntry | Notice]:
    """Return each candidate's comparison entry, or a notice of why it is left out."""
    found: list[ComparisonEntry | Notice] = []
    for file in dict.fromkeys(files):
        empty = Notice("not_compared", f"{file} is left out: its run gave no scores.", str(file))
        found += _entries(str(file), _read(file)) or [empty]
    return found
