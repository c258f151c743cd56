"""The tags that show a version's result to people. The gate reads none of them."""

import math

from candor_registry.gate.caveats import caveat_codes
from candor_registry.gate.decision import Decision
from candor_registry.gate.schema import tags

_BLOCKING_SUBGROUPS = f"{tags.BLOCKING}_subgroups"
_SINGLE_TAGS = (tags.ENCODER, tags.VERDICT, tags.BLOCKING, _BLOCKING_SUBGROUPS, tags.CAVEATS)


def display_tags(decision: Decision, most_scores: int | None = None) -> dict[str, str]:
    """Return the tags that show a decision. Gated findings are the first to get a score's tag."""
    scored = [(name, each) for name, each in decision.findings.items() if math.isfinite(each.score)]
    scored.sort(key=lambda pair: not pair[1].gated)
    # In the order that people look for them, which PostgreSQL tends to keep.
    shown = {tags.ENCODER: decision.record.pinned_encoder} if decision.record else {}
    shown[tags.VERDICT] = decision.verdict
    if decision.blocking:
        shown[tags.BLOCKING] = ",".join(decision.blocking)
        if subgroups := [scope.subgroup for scope in decision.blocking_results if scope.subgroup]:
            shown[_BLOCKING_SUBGROUPS] = ",".join(dict.fromkeys(subgroups))
    if decision.caveats:
        shown[tags.CAVEATS] = caveat_codes(decision.caveats)
    return shown | {tags.score_tag(n): f"{each.score:.4f}" for n, each in scored[:most_scores]}


def is_display_tag(key: str) -> bool:
    return key in _SINGLE_TAGS or tags.is_under(key, tags.SCORE)
