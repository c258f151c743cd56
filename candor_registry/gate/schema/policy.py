"""The policy: a registered model's findings, the data they are scored on, and the rule."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator

from candor_registry._utils.settings import Settings, Texts
from candor_registry._utils.stored_json import BadDocumentError
from candor_registry.gate.schema.documents import POLICY_SCHEMA, Count, Document, Scope, StrictModel

# Above 1/2, an encoder that knows nothing would pass.
MaxScore = Annotated[float, Field(gt=0, le=0.5)]
MaxRate = Annotated[float, Field(gt=0, lt=1)]
GatedBecause = Literal["rare", "set", "kept", "none_rare"]
_LIMITS = {"max_score", "confidence", "min_patients", "admit"}


class Rule(Settings):
    """When a finding passes, and what a blocked version may not do: the config's ``gate``.

    Attributes:
        rare_below: A finding is gated when its prevalence is under this.
        max_score: The score's upper bound must be under this. 0.5 is chance.
        max_positive_rate: If set, the discordance of the positives must be under this too.
        confidence: The level of the one-sided upper bound.
        min_patients: How many positive patients a finding needs, and how many negative ones.
        free_aliases: The aliases that a blocked version may hold.
        admit: With "passing", the server does not let a blocked version be created.
    """

    rare_below: float = Field(0.10, ge=0, le=1)
    max_score: MaxScore = 0.5
    max_positive_rate: MaxRate | None = None
    confidence: float = Field(0.95, ge=0.5, lt=1)
    min_patients: int = Field(5, ge=3)
    free_aliases: Texts = ("candidate", "challenger")
    admit: Literal["any", "passing"] = "any"

    def is_free(self, alias: str) -> bool:
        return alias.casefold() in {free.casefold() for free in self.free_aliases}


class PolicyFinding(StrictModel):
    """A finding's settings in the config, its labels, and why it is gated (None: it is not)."""

    column: str | None = None
    values: tuple[str, ...] | None = None
    gate: bool | None = None
    max_score: MaxScore | None = None
    max_positive_rate: MaxRate | None = None
    gated_because: GatedBecause | None
    labels: str
    """A digest of which images are positive, negative and unknown."""
    positives: Count
    negatives: Count

    @property
    def gated(self) -> bool:
        return self.gated_because is not None

    @property
    def prevalence(self) -> float:
        labelled = self.positives + self.negatives
        return self.positives / labelled if labelled else math.nan


class PolicyData(StrictModel):
    """The evaluation data that a policy is fixed to."""

    fingerprint: str | None
    """Covers the images, patients and sites. None only in drafts made without the images."""
    images: Count
    patients: Count | None
    """None when no patient is named, so that leakage is unchecked."""
    sites: Count
    settings: dict[str, str]
    """How the labels were read, to explain a difference."""


class Policy(Document):
    """What a ``model``'s versions must pass: the ``findings``, their ``data`` and the ``rule``.

    It is stored in the model's tags. Only a policy with a higher ``serial`` may replace it.
    """

    kind = "policy"
    newest_schema = POLICY_SCHEMA

    model: str
    serial: int = Field(ge=1, le=10**12)
    data: PolicyData
    findings: dict[str, PolicyFinding]
    rule: Rule

    @field_validator("findings")
    @classmethod
    def _gates_something(cls, findings: dict[str, PolicyFinding]) -> dict[str, PolicyFinding]:
        if not any(finding.gated for finding in findings.values()):
            raise ValueError("no finding is gated")
        return findings

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> Self:
        """Read a stored policy, and refuse one that lacks a limit: a default could loosen it."""
        policy = super().from_fields(fields)
        lost = sorted(_LIMITS - policy.rule.model_fields_set)
        if any("max_score" not in each.model_fields_set for each in policy.findings.values()):
            lost.append("max_score")
        if fields["schema"] == POLICY_SCHEMA and not any(
            map(policy.max_positive_rate, policy.findings)
        ):
            lost.append("max_positive_rate")
        if lost:
            raise BadDocumentError(f"The policy is damaged: it has lost its {lost[0]}.")
        return policy

    @property
    def gated(self) -> list[str]:
        return [name for name, finding in self.findings.items() if finding.gated]

    @property
    def scopes(self) -> list[Scope]:
        return [Scope(name) for name in self.findings]

    @property
    def none_is_rare(self) -> bool:
        return any(finding.gated_because == "none_rare" for finding in self.findings.values())

    def max_score(self, finding: str) -> float:
        return self.findings[finding].max_score or self.rule.max_score

    def max_positive_rate(self, finding: str) -> float | None:
        return self.findings[finding].max_positive_rate or self.rule.max_positive_rate

    def fields(self) -> dict[str, Any]:
        """Return its JSON in the oldest format that fits, which older servers can still obey."""
        fields = super().fields()
        for part in (fields["rule"], *fields["findings"].values()):
            if part["max_positive_rate"] is None:
                del part["max_positive_rate"]
            else:
                fields["schema"] = POLICY_SCHEMA
        return fields
