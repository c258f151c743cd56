"""Caveats: what a verdict did not check, or what weakens it.

Some follow from the policy and the scores, so they are found anew for each verdict. The others
show only while the data is scored, and are read from the record.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, get_args

from candor_registry.errors import format_list, pluralise
from candor_registry.gate.schema.policy import Policy
from candor_registry.gate.schema.record import Record
from candor_registry.gate.schema.subgroups import DATA_SET
from candor_registry.notices import CaveatCode, DataCaveatCode, Notice

if TYPE_CHECKING:
    from candor_registry.gate.decision import Decision
    from candor_registry.gate.finding_rule import FindingResult, JudgedScore

RECORDED: tuple[CaveatCode, ...] = (
    "site_unused",
    "columns_skipped",
    "near_copies",
    "training_unchecked",
    "precomputed",
)
"""The caveats that only the evaluation can see. A record holds their text."""

NO_PATIENTS = Notice("no_patients", "Patient leakage unchecked: no patient column is named.")
_FINDINGS_SPELT_OUT = 2
_SUBGROUPS_SPELT_OUT = 4


@dataclass(frozen=True)
class Caveat:
    """One caveat. Programs test its ``code``; its ``text`` holds no path and no patient id."""

    code: CaveatCode
    text: str

    @property
    def is_about_data(self) -> bool:
        """Whether it holds for every candidate on this data."""
        return self.code in get_args(DataCaveatCode)

    def __str__(self) -> str:
        return f"Caveat `{self.code}`: {self.text}"


def caveat_codes(caveats: Iterable[Caveat]) -> str:
    """Return the codes as one short text, for a tag."""
    return ",".join(dict.fromkeys(caveat.code for caveat in caveats))


def sites_key(finding: str) -> str:
    """Return the key under which a record's ``caveats`` name the sites that a finding lost."""
    return f"sites_left_out.{finding}"


def bag_size_key(finding: str) -> str:
    """Return the key under which a record's ``caveats`` give a finding's score by size alone."""
    return f"bag_size.{finding}"


def unknown_caveats(policy: Policy, record: Record) -> list[CaveatCode]:
    """Return the denied caveats whose absence this record cannot show."""
    unknown = [*RECORDED] if record.caveats is None else []
    if record.tries is None:
        unknown.append("many_tries")
    return [code for code in policy.rule.deny if code in unknown]


def declares_no_training_patients(record: Record) -> bool:
    """Return whether it was scored with no list of training patients, and needed none."""
    has_caveat = record.caveats is None or "training_unchecked" in record.caveats
    return record.training is None and not has_caveat


def find_caveats(decision: "Decision") -> tuple[Caveat, ...]:
    """Return a decision's caveats, in the order of their codes."""
    policy, record = decision.policy, decision.record
    if policy is None:
        return ()
    found = [Caveat("no_patients", str(NO_PATIENTS))] if policy.data.patients is None else []
    if record and decision.results:
        found += _recorded(record)
        found += _sites_left_out(policy, record, decision.findings)
        found += _test_sets_unjudged(decision.findings)
        found += _many_tries(decision)
        found += _bag_size(record, decision.findings)
        found += _weak_subgroups(decision.findings)
    if weak := ungated_weak(decision):
        found.append(Caveat("ungated_weak", str(weak)))
    if _needs_waiver(decision):
        text = " ".join(["It needs a waiver to pass.", *waiver_notices(decision)])
        found.append(Caveat("waived", text))
    return tuple(sorted(found, key=lambda caveat: get_args(CaveatCode).index(caveat.code)))


def _needs_waiver(decision: "Decision") -> bool:
    if not decision.waivers or decision.blocking:
        return False
    unwaived = decision.without_waivers
    return not unwaived.passed if decision.wholly_waived else bool(unwaived.blocking)


def _recorded(record: Record) -> Iterator[Caveat]:
    texts = record.caveats or {}
    for code in RECORDED:
        # A list of training patients may have come from an earlier run, after the scoring.
        if code in texts and not (code == "training_unchecked" and record.training):
            yield Caveat(code, texts[code])


def sites_sentence(name: str, finding: "JudgedScore", record: Record) -> str:
    """Say how many of a finding's positives were left out, and in which sites."""
    where = (record.caveats or {}).get(sites_key(name))
    positives = pluralise(finding.positives + finding.positives_left_out, "positive")
    lost = f"{finding.positives_left_out:,} of {positives} left out, in"
    return (
        f"{name}: {lost if finding.positives_left_out else 'not judged in'} "
        f"{pluralise(finding.sites_left_out, 'site')} with under 3 patients of a label"
        + (f" ({where})." if where else ".")
    )


def _sites_left_out(
    policy: Policy, record: Record, findings: Mapping[str, "FindingResult"]
) -> Iterator[Caveat]:
    """Yield a caveat for each finding that lost too much, and one for all the others."""
    if policy.data.sites == 1:
        return  # a finding that loses the only site is `too_few`, which says it all
    losses = {name: each for name, each in findings.items() if each.gated and each.sites_left_out}
    largest_first = sorted(losses, key=lambda name: -losses[name].share_left_out)
    minor = []
    for name in largest_first:
        if policy.rule.leaves_out_too_many(losses[name].share_left_out):
            yield Caveat("sites_left_out", sites_sentence(name, losses[name], record))
        else:
            minor.append(name)
    sentences = [sites_sentence(name, losses[name], record) for name in minor[:_FINDINGS_SPELT_OUT]]
    if others := minor[_FINDINGS_SPELT_OUT:]:
        sentences.append(f"Sites were also left out for {format_list(others)}.")
    if sentences:
        yield Caveat("sites_left_out", " ".join(sentences))


def _test_sets_unjudged(findings: Mapping[str, "FindingResult"]) -> Iterator[Caveat]:
    """Yield a caveat for each test set that is too small to judge a gated finding in."""
    unjudged: dict[tuple[str, str], list[str]] = {}
    for name, finding in findings.items():
        for test_set, result in finding.subgroups.get(DATA_SET, {}).items():
            if finding.gated and result.status == "too_few":
                lack = "no labels" if math.isnan(result.prevalence) else "too few patients"
                unjudged.setdefault((test_set, lack), []).append(name)
    for (test_set, lack), names in unjudged.items():
        text = f"Test set {test_set} has {lack} to judge {format_list(names)} there."
        yield Caveat("sites_left_out", text)


def _weak_subgroups(findings: Mapping[str, "FindingResult"]) -> Iterator[Caveat]:
    """Name the subgroups in which a gated finding fails, unless it fails and blocks as a whole."""
    weak = {
        f"{name} in {subgroup} ({result.score:.3f})": result.score
        for name, finding in findings.items()
        for subgroup, result in finding.by_subgroup.items()
        if finding.gated and result.status == "failed"
        if not (finding.blocks and finding.status == "failed")
    }
    if weak:
        worst_first = format_list(sorted(weak, key=lambda each: -weak[each]), _SUBGROUPS_SPELT_OUT)
        yield Caveat("weak_subgroup", f"A gated finding fails in a subgroup: {worst_first}.")


def _bag_size(record: Record, findings: Mapping[str, "FindingResult"]) -> Iterator[Caveat]:
    """Name the gated findings whose support could come from the number of images in a case."""
    by_size = record.caveats or {}
    explained = [
        f"{name} ({by_size[bag_size_key(name)]})"
        for name, finding in findings.items()
        if finding.gated and finding.status == "supported" and bag_size_key(name) in by_size
    ]
    if explained:
        yield Caveat(
            "bag_size",
            f"The number of images in a case alone beats chance on {format_list(explained)}, and "
            "this encoder is not clearly better. Pooled noise can pass on such data.",
        )


def _many_tries(decision: "Decision") -> Iterator[Caveat]:
    assert decision.policy is not None
    rule = decision.policy.rule
    # With `max_tries`, the bounds already allow for every try that can pass.
    if rule.max_tries or decision.tries < 2 or decision.blocking:
        return
    if lucky := decision.unproven_at(rule.confidence_for(decision.tries)):
        yield Caveat(
            "many_tries",
            f"This pass may be luck: {decision.tries:,} encoders were tried on this data, and "
            f"allowing for that, {format_list(list(map(str, lucky)))} would be unproven.",
        )


def ungated_weak(decision: "Decision") -> Notice | None:
    """Return a notice that names the findings which would block if they were gated."""
    weak = {
        name: finding.status
        for name, finding in decision.findings.items()
        if not finding.gated and finding.status != "supported"
    }
    listed = ", ".join(f"{name} ({status})" for name, status in weak.items())
    text = (
        f"Not gated, but not shown to beat the limit: {listed}. "
        "To gate a finding, give it `gate: true` in candor.yaml."
    )
    return Notice("ungated_weak", text, findings=weak) if weak else None


def waiver_notices(decision: "Decision") -> list[Notice]:
    """Return a notice for each waiver in force."""
    return [
        Notice(
            "waived",
            f"Waived until {waiver.until}: {waiver.subject} ({waiver.reason})"
            + (f", approved by {waiver.by}." if waiver.by else "."),
            waiver.finding,
            until=waiver.until,
        )
        for waiver in decision.waivers
    ]
