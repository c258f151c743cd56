"""What is kept of a scoring run so that it can be paired with another. It holds no patient id.

It stands beside the record, not in it, because older servers refuse a record with a new field.
"""

import base64
from collections.abc import Mapping
from typing import Any, Protocol, Self

import numpy as np

from candor_registry._utils.digests import digest_of
from candor_registry.gate.schema.documents import BadDocumentError, Document, StrictModel
from candor_registry.metric.inputs import Floats


class Scores(Protocol):
    """What a record and a result both say about a finding."""

    @property
    def score(self) -> float | None: ...
    @property
    def positive_rate(self) -> float | None: ...
    @property
    def positive_patients(self) -> int: ...
    @property
    def negative_patients(self) -> int: ...


def subject_of(
    encoder: str | None, revision: str | None, settings: Mapping[str, Any], fingerprint: str | None
) -> str:
    """A digest of what was scored on which images."""
    return digest_of([encoder, revision, settings, fingerprint])


def _seal(subject: str, finding: str, scores: Scores, cohort: str, residuals: str) -> str:
    numbers = [
        *(f"{value or 0:.12f}" for value in (scores.score, scores.positive_rate)),
        scores.positive_patients,
        scores.negative_patients,
    ]
    return digest_of([subject, finding, numbers, cohort, residuals])[:32]


class PairedFinding(StrictModel):
    cohort: str
    """A digest of the patients, sites and labels. Only findings with the same one are paired."""
    residuals: str
    """`metric.paired.folded`, as little-endian float32 in base64."""
    seal: str
    """A digest of the two above, with the encoder, the data and the scores that they belong to."""

    @classmethod
    def of(cls, subject: str, finding: str, scores: Scores, cohort: str, folded: Floats) -> Self:
        text = base64.b64encode(folded.astype("<f4").tobytes()).decode()
        return cls(
            cohort=cohort, residuals=text, seal=_seal(subject, finding, scores, cohort, text)
        )

    def opened(self, subject: str, finding: str, scores: Scores) -> Floats:
        if self.seal != _seal(subject, finding, scores, self.cohort, self.residuals):
            raise BadDocumentError("The pairing data belongs to other scores, or was edited.")
        try:
            folded = np.frombuffer(base64.b64decode(self.residuals, validate=True), "<f4")
        except ValueError as error:
            raise BadDocumentError("The pairing data is damaged.") from error
        if not len(folded) or not np.isfinite(folded).all():
            raise BadDocumentError("The pairing data is damaged.")
        return folded.astype(np.float64)


class Pairing(Document):
    kind = "pairing data"

    findings: dict[str, PairedFinding]
    """Those that have a score."""
    collapsed: bool
    """See `metric.paired.is_collapsed`."""
