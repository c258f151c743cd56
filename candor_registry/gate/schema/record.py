"""The record: what was scored on which data, and everything that the gate decides from."""

from datetime import UTC, datetime
from typing import Annotated, Any, NamedTuple, Self

from pydantic import AwareDatetime, Field, JsonValue, model_validator

from candor_registry._utils.stored_json import BadDocumentError
from candor_registry.gate.schema.documents import Count, Document, Scope, StrictModel
from candor_registry.gate.schema.subgroups import subgroup_name
from candor_registry.identity import EncoderIdentity
from candor_registry.metric.bounds import METRIC_VERSION

Rate = Annotated[float, Field(ge=0, le=1)]
# Far enough from the calendar's end that a later record can always follow.
LATEST = datetime(9000, 1, 1, tzinfo=UTC)
_ADDED_IN_FORMAT_2 = ("weights_digest", "caveats", "tries", "subgroups", "of")
FORMAT_2_START = '{"schema":2,'
"""How a stored record in format 2 starts. Each such record was stored as a fact first."""


class FindingRecord(StrictModel):
    """A finding's stored score; None is undefined. Its bounds follow from the current rule."""

    labels: str
    score: Rate | None
    se: Annotated[float, Field(gt=0)] | None
    positive_rate: Rate | None
    negative_rate: Rate | None
    positives: Count
    negatives: Count
    positive_patients: Count
    negative_patients: Count
    sites_left_out: Count
    positives_left_out: Count

    @property
    def adds_up(self) -> bool:
        """Whether its numbers agree, so that one changed digit shows without a signature."""
        if self.positive_patients > self.positives or self.negative_patients > self.negatives:
            return False
        if self.score is None:
            return True
        if self.positive_rate is None or self.negative_rate is None:
            return False
        return abs(self.score - (self.positive_rate + self.negative_rate) / 2) < 1e-9


class SubgroupScore(NamedTuple):
    """A finding's score in one subgroup. It is stored as a list, so that hundreds fit in a tag."""

    score: Rate | None
    se: Annotated[float, Field(gt=0)] | None
    positive_rate: Rate | None
    negative_rate: Rate | None
    positives: Count
    negatives: Count
    positive_patients: Count
    negative_patients: Count
    sites_left_out: Count
    positives_left_out: Count
    labelled: Count
    """How many of the subgroup's cases have a label for the finding, in any site."""


class SubgroupRecord(FindingRecord):
    """A `SubgroupScore` in the form in which the gate reads any score."""

    labelled: Count


class AttributeRecord(StrictModel):
    """The scores in all subgroups of one attribute."""

    digest: str
    """Of which case was in which subgroup."""
    findings: tuple[str, ...]
    scores: tuple[tuple[str, tuple[SubgroupScore, ...]], ...]
    """Each subgroup's name, with a score for each of the ``findings`` in their order."""

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if any(len(scores) != len(self.findings) for _, scores in self.scores):
            raise ValueError("a subgroup lacks a score")
        return self


class Files(StrictModel):
    """Where a version's files are stored, and what they held."""

    location: str
    digest: str


class TrainingCheck(StrictModel):
    """The encoder's list of training patients, compared with the data. It holds no id."""

    overlap: Count
    data: str | None
    """The fingerprint of the data that the list was compared with."""


class Tries(StrictModel):
    """How many distinct encoders, with their settings, were tried on one model and data."""

    number: Annotated[int, Field(ge=1, le=10**12)]
    """This encoder's place among them. Scoring it again, or scoring a copy, never lowers it."""
    total: Annotated[int, Field(ge=1, le=10**12)]
    """How many there were when it was scored, with all candidates of that run."""


class VersionEncoder(StrictModel):
    """A version's weights and settings, as the record from scoring it directly states them."""

    revision: str | None
    settings: dict[str, JsonValue]

    @property
    def identity(self) -> EncoderIdentity:
        """The same, in the form that is compared."""
        return EncoderIdentity(self.revision, self.settings)

    @property
    def with_any_settings(self) -> EncoderIdentity:
        """What its newest scores are also stored under, while a file stands in for it anywhere."""
        return EncoderIdentity(self.revision, {"any": True})


class Record(Document):
    """An encoder's scores on one data set, stored in a tag of its version.

    It holds no verdict, since `decide` judges it under whichever policy is in force. ``revision``
    identifies the weights, ``data`` is the data's fingerprint, and ``metric`` the metric's version.
    """

    kind = "record"
    newest_schema = 2

    encoder: str
    revision: str | None
    settings: dict[str, JsonValue]
    """Pooling and preprocessing."""
    files: Files | None
    """None for scores that belong to no version."""
    data: str | None
    metric: Count
    scored_at: Annotated[AwareDatetime, Field(lt=LATEST)]
    findings: dict[str, FindingRecord]
    training: TrainingCheck | None = None
    """None if no list was ever given."""
    name: str | None = None
    licence: str | None = None
    parameters: Annotated[int, Field(ge=0, le=10**15)] | None = None
    weights_digest: str | None = None
    """Identifies the weights alone, whatever the config, the file names or the settings."""
    caveats: dict[str, str] | None = None
    """The text of each caveat that only the evaluation could see, by code. None if unknown."""
    tries: Tries | None = None
    subgroups: dict[str, AttributeRecord] | None = None
    of: VersionEncoder | None = None
    """Set if a file of vectors stood in for a version. ``revision`` is then the vectors'."""

    def fields(self) -> dict[str, Any]:
        """Return its JSON in the oldest format that holds it."""
        fields = super().fields()
        for name in _ADDED_IN_FORMAT_2:
            if fields[name] is None:
                del fields[name]
            else:
                fields["schema"] = 2
        return fields

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> Self:
        record = super().from_fields(fields)
        for scope, scored in record.by_scope().items():
            if record.metric == METRIC_VERSION and not scored.adds_up:
                where = str(scope)[:60]
                raise BadDocumentError(
                    f"The record is damaged: its numbers for {where} contradict each other."
                )
        return record

    def by_scope(self) -> dict[Scope, FindingRecord]:
        """Return every score: first the findings' on all cases, then those in subgroups."""
        scores = {Scope(name): scored for name, scored in self.findings.items()}
        for attribute, stored in (self.subgroups or {}).items():
            for value, row in stored.scores:
                subgroup = subgroup_name(attribute, value)
                for name, score in zip(stored.findings, row, strict=True):
                    scores[Scope(name, subgroup)] = SubgroupRecord(labels="", **score._asdict())
        return scores

    def is_for(self, location: str) -> bool:
        return self.files is not None and self.files.location == location

    def with_scores_of(self, other: "Record") -> "Record":
        """Return another record of the same encoder, as it would count in this one's place.

        The files, tries and caveats stay this one's: another model counts other tries. So do the
        subgroups that the other was not scored by, or its failing scores would count as stale.
        """
        is_checked = other.training is not None and other.training.data == other.data
        own = {"files": self.files, "tries": self.tries, "caveats": self.caveats, "of": self.of}
        training = other.training if is_checked else self.training
        subgroups = dict(self.subgroups or {})
        for name, theirs in (other.subgroups or {}).items():
            if name in subgroups and theirs.digest == subgroups[name].digest:
                subgroups[name] = theirs
        return other.model_copy(
            update={**own, "training": training, "subgroups": subgroups or None}
        )

    @property
    def identity(self) -> EncoderIdentity:
        """The weights and settings that were scored."""
        return EncoderIdentity(self.revision, self.settings)

    @property
    def version_encoder(self) -> VersionEncoder:
        """The encoder that its version holds, whether that was run or a file stood in for it."""
        return self.of or VersionEncoder(revision=self.revision, settings=self.settings)

    def is_about(self, other: EncoderIdentity) -> bool:
        """Return whether scores with that identity have a say in this record's verdict."""
        stands_in = self.of is not None and self.of.identity.same_weights(other)
        return stands_in or self.identity.same_encoder(other)

    @property
    def weights(self) -> str | None:
        """What its training patients belong to: the weights' digest, or else the revision."""
        return self.weights_digest or self.revision

    @property
    def pinned_encoder(self) -> str:
        return f"{self.encoder}@{self.revision}" if self.revision else self.encoder
