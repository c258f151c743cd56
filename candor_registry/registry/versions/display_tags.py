"""The tags that show a version's result to people. The gate reads none of them."""

import math

from candor_registry.gate.caveats import caveat_codes
from candor_registry.gate.decision import Decision
from candor_registry.gate.schema import tags
from candor_registry.registry.client import Registry, Version
from candor_registry.registry.versions.description import refresh_description

_BLOCKING_SUBGROUPS = f"{tags.BLOCKING}_subgroups"
_ONLY_IF_ANY = (tags.BLOCKING, _BLOCKING_SUBGROUPS, tags.CAVEATS)


def display_tags(decision: Decision, most_scores: int | None = None) -> dict[str, str]:
    """Return the tags that show a decision. Gated findings are the first to get a score's tag."""
    scored = [(name, each) for name, each in decision.findings.items() if math.isfinite(each.score)]
    scored.sort(key=lambda pair: not pair[1].gated)
    shown = {tags.score_tag(name): f"{each.score:.4f}" for name, each in scored[:most_scores]}
    if decision.record:
        shown[tags.ENCODER] = decision.record.pinned_encoder
    if decision.blocking:
        shown[tags.BLOCKING] = ",".join(decision.blocking)
        if subgroups := [scope.subgroup for scope in decision.blocking_results if scope.subgroup]:
            shown[_BLOCKING_SUBGROUPS] = ",".join(dict.fromkeys(subgroups))
    if decision.caveats:
        shown[tags.CAVEATS] = caveat_codes(decision.caveats)
    return {**shown, tags.VERDICT: decision.verdict}


def refresh_display_tags(registry: Registry, version: Version, decision: Decision) -> None:
    """Make the version's tags and description show this decision."""
    wanted = display_tags(decision, registry.abilities.score_tags)
    for key in version.tags.keys() - wanted.keys():
        if key in _ONLY_IF_ANY or tags.is_under(key, tags.SCORE):
            registry.client.delete_model_version_tag(version.model, version.number, key)
    for key, value in wanted.items():
        if version.tags.get(key) != value:
            registry.client.set_model_version_tag(version.model, version.number, key, value)
    refresh_description(registry, version, decision)
