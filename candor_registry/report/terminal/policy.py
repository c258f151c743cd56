"""A policy on the terminal: what `register` prints."""

import math
from collections.abc import Iterator

from rich.console import Console

from candor_registry.errors import bulleted, pluralise
from candor_registry.gate.messages import policy_notices
from candor_registry.gate.schema.policy import Policy, PolicyFinding, Rule
from candor_registry.gate.schema.subgroups import DATA_SET, rule_for
from candor_registry.report.terminal.console import print_table, say
from candor_registry.results import Registration, VersionChange

_GATED = {
    None: "no",
    "rare": "yes: rare",
    "set": "yes: gate is true",
    "kept": "yes: it was before",
    "none_rare": "yes: none is rare",
}


def data_line(policy: Policy) -> str:
    data = policy.data
    patients = [pluralise(data.patients, "patient")] if data.patients else []
    counts = ", ".join(
        [pluralise(data.images, data.unit), *patients, pluralise(data.sites, "site")]
    )
    sets = data.subgroups[DATA_SET].sizes if DATA_SET in data.subgroups else ()
    return f"{counts}, in {' and '.join(name for name, _ in sets)}" if sets else counts


def finding_cells(name: str, finding: PolicyFinding) -> list[str]:
    prevalence = "-" if math.isnan(finding.prevalence) else f"{finding.prevalence:.1%}"
    return [name, f"{finding.positives:,}", prevalence, _GATED[finding.gated_because]]


FINDING_HEADERS = ("Finding", ">Positives", ">Prevalence", "Gated")


def _rule_line(rule: Rule) -> str:
    parts = [f"confidence {rule.confidence:g}", f"at least {rule.min_patients} patients a label"]
    if rule.max_left_out is not None:
        parts.append(f"at most {100 * rule.max_left_out:g}% of positives left out")
    if rule.max_tries:
        parts.append(f"at most {rule.max_tries:,} tries, each at {rule.bound_confidence:.6g}")
    denied = f"denied caveats: {', '.join(rule.deny)}; " if rule.deny else ""
    free = ", ".join(rule.free_aliases) or "none"
    return f"Rule: {', '.join(parts)}, admit {rule.admit}; {denied}free aliases: {free}."


def _loosening(registration: Registration) -> Iterator[str]:
    """Yield what the change lets through that was blocked, and the findings it stops gating."""
    is_dry = registration.outcome == "would_register"

    def listed(versions: list[VersionChange]) -> Iterator[str]:
        for each in versions:
            name = f"version {each.version}" + (f" ({each.encoder})" if each.encoder else "")
            yield f"{name}, blocked until now: {' '.join(each.reasons_before[:2])}"

    if released := registration.released:
        count = pluralise(len(released), "blocked version")
        yield bulleted(
            f"This change {'would let' if is_dry else 'lets'} {count} pass:", listed(released)
        )
    if dropped := registration.dropped:
        yield (
            f"This change {'would drop' if is_dry else 'drops'} "
            f"{pluralise(len(dropped), 'gated finding')}: {', '.join(dropped)}. To keep a finding "
            "gated, register with it among the findings, and without `gate: false`."
        )
    if unjudged := registration.unjudged:
        yield f"This change {'would drop' if is_dry else 'drops'} {', '.join(unjudged)}."
    if later := registration.may_be_released:
        what = "test set that is kept" if unjudged else "other finding"
        heading = f"No {what} blocked these, so they may pass once they are scored again:"
        yield bulleted(heading, listed(later))


def print_registration(console: Console, registration: Registration) -> None:
    """Print what the change loosens, then the policy, its changes and each version's verdict."""
    if loosening := list(_loosening(registration)):
        say(console, "\n".join(loosening) + "\n", "bold yellow")
    policy, rule = registration.policy, registration.policy.rule
    limits = {">Max score": {name: f"{policy.max_score(name):g}" for name in policy.findings}}
    rates = {name: policy.max_positive_rate(name) for name in policy.findings}
    if any(rates.values()):
        limits[">Max positive rate"] = {
            n: f"{rate:g}" if rate else "-" for n, rate in rates.items()
        }
    rows = (
        [*finding_cells(name, finding), *(column[name] for column in limits.values())]
        for name, finding in policy.findings.items()
    )
    print_table(console, (*FINDING_HEADERS, *limits), rows)
    say(console, f"\nData: {data_line(policy)}; fingerprint {policy.data.fingerprint}.")
    say(console, _rule_line(rule))
    if rules := [f"{name} {rule_for(name, rule.subgroups)}" for name in policy.data.subgroups]:
        say(console, f"Subgroups: {', '.join(rules)}.")
    say(console, "\n".join([*policy_notices(policy), ""]), "dim")
    if registration.changes:
        say(console, bulleted("Changes:", registration.changes) + "\n")
    if registration.versions:
        print_table(
            console,
            (">Version", "Encoder", "Holds", "Before", "After", "Why"),
            (
                [v.version, v.encoder or "-", " ".join(v.holds), v.before, v.after, *v.reasons[:1]]
                for v in registration.versions
            ),
        )
        say(console)
    for version in registration.versions:
        if version.holds and version.after != "pass":
            say(
                console,
                f"Version {version.version} holds {', '.join(version.holds)} but does not pass "
                "this policy. Score it again, or promote another.",
                "bold yellow",
            )
    ending = {
        "registered": f"Policy {policy.serial} of {policy.model} is in force.",
        "unchanged": f"Policy {policy.serial} of {policy.model} is in force, and is unchanged.",
        "would_register": "Dry run: nothing was written to MLflow.",
    }
    say(console, ending[registration.outcome], "bold")
