"""Subgroups as the policy fixes them, and as a record holds their scores."""

from collections.abc import Mapping
from typing import Literal

from candor_registry.gate.schema.documents import Count, StrictModel

SubgroupRule = Literal["report", "none_failed", "all_supported"]
DATA_SET = "data_set"
"""The attribute whose subgroups are the test sets."""


def subgroup_name(attribute: str, value: str) -> str:
    """Return what waivers, messages and a `Scope` call a subgroup, such as ``sex=F``."""
    return f"{attribute}={value}"


def split_subgroup(name: str) -> tuple[str, str]:
    """Return a subgroup's attribute and value. An attribute's name holds no ``=``."""
    attribute, _, value = name.partition("=")
    return attribute, value


def rule_for(attribute: str, rules: SubgroupRule | Mapping[str, SubgroupRule]) -> SubgroupRule:
    """Return what ``gate.subgroups`` says of an attribute, or else its default."""
    default: SubgroupRule = "none_failed" if attribute == DATA_SET else "report"
    return rules if isinstance(rules, str) else rules.get(attribute, default)


class PolicyAttribute(StrictModel):
    """An attribute that every record must have been scored by."""

    digest: str
    """Of which case is in which subgroup."""
    sizes: tuple[tuple[str, Count], ...]
    """Each subgroup's name and number of cases, in the order to show them in."""
