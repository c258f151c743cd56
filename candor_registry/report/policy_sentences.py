"""A policy's rule in sentences, for a reader who does not know the config."""

from collections.abc import Iterator

from candor_registry.errors import format_list, pluralise
from candor_registry.gate.schema.policy import GatedBecause, Policy
from candor_registry.gate.schema.subgroups import DATA_SET, SubgroupRule, rule_for

_IN_SUBGROUPS: dict[SubgroupRule, str] = {
    "none_failed": "In each {}, the score itself must be under the limit, where there are enough "
    "patients to judge.",
    "all_supported": "In each {}, the upper bound must be under the limit too.",
    "report": "Each {} is scored and shown.",
}


def policy_sentences(policy: Policy) -> list[str]:
    """Return what a version must show under the policy, a sentence for each demand."""
    return [*_gated(policy), *_limits(policy), *_other_demands(policy)]


def _all(names: list[str]) -> str:
    return format_list(names, len(names))


def _gated(policy: Policy) -> Iterator[str]:
    why: dict[GatedBecause, str] = {
        "rare": f"rare, with a prevalence under {100 * policy.rule.rare_below:g}%",
        "set": "chosen by the team",
        "kept": "gated by an earlier policy",
        "none_rare": "no finding is rare, so all count",
    }
    groups = [
        f"{_all(names)} ({text})"
        for because, text in why.items()
        if (names := [n for n, each in policy.findings.items() if each.gated_because == because])
    ]
    yield f"These findings are gated, so that each can block: {'; '.join(groups)}."


def _limits(policy: Policy) -> Iterator[str]:
    rule = policy.rule
    own = [
        f"{policy.max_score(name):g} for {name}"
        for name in policy.gated
        if policy.max_score(name) != rule.max_score
    ]
    yield (
        f"A gated finding's upper bound, at {100 * rule.bound_confidence:g}% confidence, must be "
        f"under the limit of {rule.max_score:g}" + (f" ({_all(own)})." if own else ".")
    )
    rates = [f"{r:g} for {name}" for name in policy.gated if (r := policy.max_positive_rate(name))]
    if rates:
        yield f"The rate among the positive cases alone must be under {_all(rates)}."
    left_out = rule.max_left_out
    yield (
        f"It needs at least {rule.min_patients} patients with the finding, and as many without."
        + (
            ""
            if left_out is None
            else f" At most {100 * left_out:g}% of its positives may lie in sites too small to use."
        )
    )
    for name in policy.data.subgroups:
        part = "test set" if name == DATA_SET else f"subgroup by {name}"
        yield _IN_SUBGROUPS[rule_for(name, rule.subgroups)].format(part)


def _other_demands(policy: Policy) -> Iterator[str]:
    rule = policy.rule
    if rule.max_tries:
        yield (
            f"At most {pluralise(rule.max_tries, 'encoder')} may be tried on this data, and the "
            "confidence allows for that many."
        )
    if rule.deny:
        yield f"These caveats block: {_all([f'`{code}`' for code in rule.deny])}."
    if rule.max_regression is not None:
        yield (
            f"To replace a passing version, it may score at most {rule.max_regression:g} above "
            "that version on any gated finding."
        )
    if rule.accept_embeddings:
        yield "Scores may come from a file of vectors that the team computed itself."
