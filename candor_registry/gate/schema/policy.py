"""The policy: a registered model's findings, the data they are scored on, and the rule."""

import math
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, Field, field_validator

from candor_registry._utils.settings import Settings, Texts, as_list
from candor_registry._utils.stored_json import BadDocumentError
from candor_registry.errors import did_you_mean
from candor_registry.gate.schema.documents import POLICY_SCHEMA, Count, Document, Scope, StrictModel
from candor_registry.gate.schema.subgroups import (
    PolicyAttribute,
    SubgroupRule,
    rule_for,
    split_subgroup,
    subgroup_name,
)
from candor_registry.notices import CaveatCode

# Above 1/2, an encoder that knows nothing would pass.
MaxScore = Annotated[float, Field(gt=0, le=0.5)]
MaxRate = Annotated[float, Field(gt=0, lt=1)]
GatedBecause = Literal["rare", "set", "kept", "none_rare"]
REREAD = "reread"
"""In `PolicyData.settings`: an earlier fingerprint of the same files, a space, and what changed."""
BY_IDS = "key"
"""In `PolicyData.settings` of data without images: the column of ids that stand in for them."""
_LIMITS = {"max_score", "confidence", "min_patients", "admit"}
# The rule's keys that came with format 3, each with the value that an older policy means.
_BEFORE_FORMAT_3: dict[str, Any] = {
    "max_left_out": None,
    "max_tries": None,
    "deny": (),
    "subgroups": {},
    "max_regression": None,
    "accept_embeddings": False,
}


def _caveat_codes(given: Any) -> Any:
    """Check the codes, and put them in one order, so that another order is no change."""
    codes, known = as_list(given), get_args(CaveatCode)
    if not isinstance(codes, tuple):
        return given
    for code in (str(each) for each in codes if each not in known):
        hint = did_you_mean(code, known) or f" The caveats are: {', '.join(known)}."
        raise ValueError(f"{code[:60]!r} is not a caveat.{hint}")
    return tuple(code for code in known if code in codes)


def _subgroup_rules(given: Any) -> Any:
    """Name a wrong word once, and not once for each form that the key can take."""
    known = get_args(SubgroupRule)
    for word in given.values() if isinstance(given, dict) else [given]:
        if word not in known:
            hint = did_you_mean(str(word), known) or f" Use one of: {', '.join(known)}."
            raise ValueError(f"{str(word)[:60]!r} is not a rule for subgroups.{hint}")
    return given


class Rule(Settings):
    """When a finding passes, and what a blocked version may not do: the config's ``gate``.

    Attributes:
        rare_below: A finding is gated when its prevalence is under this.
        max_score: The score's upper bound must be under this. 0.5 is chance.
        max_positive_rate: If set, the discordance of the positives must be under this too.
        confidence: The level of the one-sided upper bound.
        min_patients: How many positive patients a finding needs, and how many negative ones.
        max_left_out: The share of a finding's positives that may lie in sites that do not count.
        max_tries: If set, so many encoders may be tried on one data set, each at a stricter level.
        deny: The caveats that block.
        subgroups: What a gated finding must show in subgroups: one rule, or one per attribute.
        max_regression: If set, how much worse than an alias's holder its successor may score.
        accept_embeddings: Whether a file of vectors may give a version its record.
        free_aliases: The aliases that a blocked version may hold.
        admit: With "passing", the server does not let a blocked version be created.
    """

    rare_below: float = Field(0.10, ge=0, le=1)
    max_score: MaxScore = 0.5
    max_positive_rate: MaxRate | None = None
    confidence: float = Field(0.95, ge=0.5, lt=1)
    min_patients: int = Field(5, ge=3)
    max_left_out: Annotated[float, Field(ge=0, le=1)] | None = 0.5
    max_tries: Annotated[int, Field(ge=1, le=10**6, strict=True)] | None = None
    deny: Annotated[tuple[CaveatCode, ...], BeforeValidator(_caveat_codes)] = ()
    subgroups: Annotated[
        SubgroupRule | dict[str, SubgroupRule], BeforeValidator(_subgroup_rules)
    ] = Field(default_factory=dict)
    max_regression: Annotated[float, Field(ge=0, lt=1)] | None = None
    accept_embeddings: bool = False
    free_aliases: Texts = ("candidate", "challenger")
    admit: Literal["any", "passing"] = "any"

    def confidence_for(self, tries: int) -> float:
        """Return the level at which so many tries together risk no more than one try does."""
        return self.confidence if tries == 1 else 1 - (1 - self.confidence) / tries

    @property
    def bound_confidence(self) -> float:
        """The level of the bounds that decide, which allows for ``max_tries``."""
        return self.confidence_for(self.max_tries or 1)

    def leaves_out_too_many(self, share: float) -> bool:
        """Return whether a finding may not lose this share of its positives to small sites."""
        return self.max_left_out is not None and share > self.max_left_out

    def is_free(self, alias: str) -> bool:
        return alias.casefold() in {free.casefold() for free in self.free_aliases}


class PolicyFinding(StrictModel):
    """A finding's settings in the config, its labels, and why it is gated (None: it is not)."""

    column: str | None = None
    values: tuple[str, ...] | None = None
    negative: tuple[str, ...] | None = None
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
    subgroups: dict[str, PolicyAttribute] = Field(default_factory=dict)
    """The test sets, and the attributes that can block. Those only reported are not fixed."""

    @property
    def unit(self) -> str:
        """What messages call one of its ``images``: "case" if one can hold several."""
        keys = {key.rpartition(".")[2] for key in self.settings}
        return "case" if keys & {"case", "slices"} else "image"

    def why_reread(self, fingerprint: str | None) -> str | None:
        """Return what changed, if that fingerprint is of the same files read another way."""
        earlier, _, why = self.settings.get(REREAD, "").partition(" ")
        return why if why and earlier == fingerprint else None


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
        given, limits = policy.rule.model_fields_set, _LIMITS
        if given.isdisjoint(_BEFORE_FORMAT_3):
            rule = policy.rule.model_copy(update=_BEFORE_FORMAT_3)
            policy = policy.model_copy(update={"rule": rule})
        else:
            limits = {*limits, *_BEFORE_FORMAT_3, "max_positive_rate"}
        lost = sorted(limits - given)
        for finding in policy.findings.values():
            lost += sorted((limits & PolicyFinding.model_fields.keys()) - finding.model_fields_set)
        rules = policy.rule.subgroups
        if isinstance(rules, str) or rules.keys() != policy.data.subgroups.keys():
            lost.append("subgroups")
        if fields["schema"] > policy.fields()["schema"]:
            lost.append("max_positive_rate" if fields["schema"] == 2 else "keys of format 3")
        if lost:
            raise BadDocumentError(f"The policy is damaged: it has lost its {lost[0]}.")
        return policy

    @property
    def gated(self) -> list[str]:
        return [name for name, finding in self.findings.items() if finding.gated]

    @property
    def scopes(self) -> list[Scope]:
        """All that a record must have a score for."""
        subgroups = [
            subgroup_name(attribute, value)
            for attribute, fixed in self.data.subgroups.items()
            for value, _ in fixed.sizes
        ]
        return [Scope(name, subgroup) for subgroup in (None, *subgroups) for name in self.findings]

    def subgroup_rule(self, subgroup: str) -> SubgroupRule:
        """Return the rule for a subgroup such as ``sex=F``."""
        attribute = split_subgroup(subgroup)[0]
        is_fixed = attribute in self.data.subgroups
        return rule_for(attribute, self.rule.subgroups) if is_fixed else "report"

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
        if not self.data.subgroups:
            del fields["data"]["subgroups"]
        for finding in fields["findings"].values():
            if finding["negative"] is None:
                del finding["negative"]
            else:
                fields["schema"] = 3
        # Such a rule is written in full, so that the loss of any of its keys shows.
        if any(getattr(self.rule, key) != unset for key, unset in _BEFORE_FORMAT_3.items()):
            return fields | {"schema": 3}
        for key in _BEFORE_FORMAT_3:
            del fields["rule"][key]
        for part in (fields["rule"], *fields["findings"].values()):
            if part["max_positive_rate"] is None:
                del part["max_positive_rate"]
            else:
                fields["schema"] = max(fields["schema"], 2)
        return fields
