"""Pairing data: what a run keeps for a paired test against another run. It holds no patient id.

It stands beside the record, not in it, because older servers refuse a record with a new field.
"""

import base64
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from pydantic import BaseModel

from candor_registry._utils.digests import digest_of
from candor_registry.gate.schema.documents import BadDocumentError, Count, Document, StrictModel
from candor_registry.gate.schema.record import FindingRecord, Rate
from candor_registry.metric.inputs import Floats


class ComparedFinding(BaseModel, allow_inf_nan=False):
    """The part of a finding's score that a version's record and a result file both hold."""

    score: Rate | None
    positive_rate: Rate | None
    positive_patients: Count
    negative_patients: Count
    gated: bool

    @property
    def patients(self) -> tuple[int, int]:
        return self.positive_patients, self.negative_patients


def subject_of(
    encoder: str | None, revision: str | None, settings: Mapping[str, Any], fingerprint: str | None
) -> str:
    """Return a digest of which encoder was scored on which images."""
    return digest_of([encoder, revision, settings, fingerprint])


def _seal(
    subject: str, finding: str, scores: ComparedFinding | FindingRecord, cohort: str, residuals: str
) -> str:
    rates = [f"{value or 0:.12f}" for value in (scores.score, scores.positive_rate)]
    numbers = [*rates, scores.positive_patients, scores.negative_patients]
    return digest_of([subject, finding, numbers, cohort, residuals])[:32]


class PairedFinding(StrictModel):
    """One finding's residuals, bound by a digest to the scores that they come from."""

    cohort: str
    """A digest of the patients, sites and labels. Only findings with the same one are paired."""
    residuals: str
    """The `count_sketch` of the patients' residuals, as little-endian float32 in base64."""
    seal: str
    """A digest of the two above, with the encoder, the data and the scores that they belong to."""

    @classmethod
    def of(
        cls, subject: str, finding: str, scores: FindingRecord, cohort: str, sketch: Floats
    ) -> Self:
        text = base64.b64encode(sketch.astype("<f4").tobytes()).decode()
        seal = _seal(subject, finding, scores, cohort, text)
        return cls(cohort=cohort, residuals=text, seal=seal)

    def verified_residuals(self, subject: str, finding: str, scores: ComparedFinding) -> Floats:
        """Decode the residuals, or raise `BadDocumentError` if they are not of these scores."""
        if self.seal != _seal(subject, finding, scores, self.cohort, self.residuals):
            raise BadDocumentError("The pairing data belongs to other scores, or was edited.")
        try:
            sketch = np.frombuffer(base64.b64decode(self.residuals, validate=True), "<f4")
        except ValueError as error:
            raise BadDocumentError("The pairing data is damaged.") from error
        if not len(sketch) or not np.isfinite(sketch).all():
            raise BadDocumentError("The pairing data is damaged.")
        return sketch.astype(np.float64)


class Pairing(Document):
    """One candidate's pairing data, as it is stored in a result file and with its run."""

    kind = "pairing data"

    findings: dict[str, PairedFinding]
    """The findings that have a score."""
    collapsed: bool
    """Whether the encoder `has_few_distinct_vectors`, which would mislead a paired test."""
