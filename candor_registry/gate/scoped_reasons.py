"""Match a verdict's reasons to the results that they are about, and shorten a long list."""

from collections.abc import Mapping, Sequence

from candor_registry.errors import pluralise
from candor_registry.gate.finding_rule import FindingResult
from candor_registry.gate.schema.documents import Scope

_MOST_SUBGROUP_REASONS = 6


def blocking_scopes(findings: Mapping[str, FindingResult]) -> list[Scope]:
    """Return each finding that blocks on all cases, and for the others each subgroup that does."""
    scopes = []
    for name, finding in findings.items():
        parts = [Scope(name, key) for key, each in finding.by_subgroup.items() if each.blocks]
        scopes += [Scope(name)] if finding.blocks else parts
    return scopes


def split_reasons(
    findings: Mapping[str, FindingResult], reasons: Sequence[str]
) -> tuple[dict[Scope, str], list[str]]:
    """Return the reason for each of the `blocking_scopes` that has one, and the other reasons.

    Such a reason starts with its scope's name. A server's refusal, for one, does not.
    """
    # "age=1 to 5 scores" also starts with the name "age=1".
    longest_first = sorted(blocking_scopes(findings), key=lambda scope: -len(str(scope)))
    starts = {scope: (f"{scope} ", f"{scope}: ") for scope in longest_first}
    matched: dict[Scope, str] = {}
    others = []
    for reason in reasons:
        named = (s for s, start in starts.items() if s not in matched and reason.startswith(start))
        if scope := next(named, None):
            matched[scope] = reason
        else:
            others.append(reason)
    return matched, others


def grouped_reasons(findings: Mapping[str, FindingResult], reasons: Sequence[str]) -> list[str]:
    """Return the reasons, with one for each finding in place of many about its subgroups."""
    matched, others = split_reasons(findings, reasons)
    if sum(scope.subgroup is not None for scope in matched) <= _MOST_SUBGROUP_REASONS:
        return list(reasons)
    lines = []
    for name in dict.fromkeys(scope.finding for scope in matched):
        own = [reason for scope, reason in matched.items() if scope.finding == name]
        lines.append(own[0] if len(own) == 1 else _in_one_line(name, findings[name], len(own)))
    return [*lines, *others]


def _in_one_line(name: str, finding: FindingResult, count: int) -> str:
    blocking = {key: each.status for key, each in finding.by_subgroup.items() if each.blocks}
    parts = [
        f"{status} in {', '.join(names)}"
        for status in ("failed", "unproven", "too_few")
        if (names := [key for key in blocking if blocking[key] == status])
    ]
    return f"{name} blocks in {pluralise(count, 'subgroup')}: {'; '.join(parts)}."
