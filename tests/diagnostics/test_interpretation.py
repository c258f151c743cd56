"""Each sentence says what was tested, and no more."""

import math
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from candor_registry.diagnostics.associations import Association, GroupDifference
from candor_registry.diagnostics.controls import RandomWeightsScore, Shortcuts
from candor_registry.diagnostics.head_selection import Selection
from candor_registry.diagnostics.interpretation import interpret, shortcut_sentence
from candor_registry.diagnostics.linear_probe import ProbeAuroc
from candor_registry.diagnostics.margins import MarginCap
from candor_registry.diagnostics.neighbours import UnbalancedRate
from candor_registry.diagnostics.results import DiagnosedCandidate, DiagnosisResult
from candor_registry.diagnostics.suite import Diagnosis
from candor_registry.diagnostics.trends import Trends, trends
from candor_registry.gate.finding_rule import SubgroupResult
from candor_registry.metric.paired import Difference
from candor_registry.report import diagnosis_wording as words
from candor_registry.report.html.diagnosis import diagnosis_page
from candor_registry.results import CandidateResult, Result
from tests.diagnostics.planted import judged
from tests.gate.builders import policy
from tests.report.html.test_evaluation import text_of


def diagnosis(auroc=0.55, margin=0.1, **changes):
    probe = ProbeAuroc(value=auroc, lower=auroc - margin, upper=auroc + margin)
    return replace(
        Diagnosis(UnbalancedRate(), probe, MarginCap(), Selection(), Shortcuts()), **changes
    )


def between(lower, upper):
    return Difference((lower + upper) / 2, lower, upper, 0.04, math.nan)


@pytest.mark.parametrize(
    ("found", "finding", "said"),
    [
        (diagnosis(0.9), judged("too_few", 0.2), "no conclusion is drawn"),
        (diagnosis(0.55), judged("failed", 0.52), "does not prove that the encoder misses it"),
        (diagnosis(0.5, 0.03), judged("failed", 0.52), "at best be slightly better than chance"),
        (diagnosis(0.55), judged("supported", 0.3), "classifier was not shown to detect"),
        (diagnosis(0.55), judged("failed", 0.3, max_score=0.2), "but the policy asks for more"),
        (diagnosis(0.65), judged("unproven", 0.46), "That estimate is low"),
        (diagnosis(0.85), judged("unproven", 0.46), "a trained classifier may work"),
        (diagnosis(0.85), judged("unproven", 0.3, 0.25), "More labelled patients may"),
    ],
)
def test_the_conclusion(found, finding, said):
    assert said in interpret(found, finding)[0]


@pytest.mark.parametrize(
    ("paired", "said"),
    [
        (between(-0.15, 0.03), "does not show whether the encoder beats an untrained copy"),
        (between(-0.1, -0.02), "scores better than an untrained copy"),
        (between(0.02, 0.1), "scores worse than an untrained copy"),
    ],
)
def test_an_untrained_copy_is_called_better_or_worse_only_where_the_data_shows_it(paired, said):
    found = diagnosis(random_weights_score=RandomWeightsScore(value=0.49, paired=paired))

    assert f"{said}: 0.430 against 0.490" in interpret(found, judged("unproven", 0.43))[1]


def test_a_shortcut_is_named_only_if_it_was_looked_for():
    nothing = Shortcuts(value=0.4, with_rules=0.4, without_patient_rule=0.4, leaks=False)
    by_site = replace(nothing, value=0.3, without_site_rule=0.3, paired=between(-0.1, 0.3))
    candidate = DiagnosedCandidate(CandidateResult("e"), {"f": diagnosis(shortcuts=nothing)})

    assert "No shortcut could be looked for" in shortcut_sentence(nothing)
    assert next(words.untested_lines(candidate)).startswith("Not tested: shortcuts")
    assert "through the site, and does not rule one out" in shortcut_sentence(by_site)
    assert "recognising the site is a" in shortcut_sentence(replace(by_site, leaks=True))


@pytest.mark.parametrize(
    ("subgroup", "effect"),
    [
        ({"rule": "none_failed"}, "blocks in sex=F"),
        ({"rule": "none_failed", "waived": True}, "waived in a subgroup"),
        ({"gated": False}, "meets the rule, but fails in a subgroup"),
    ],
)
def test_a_failing_subgroup_shows_in_its_findings_row(subgroup, effect):
    fields = vars(judged("failed", 0.6)) | subgroup
    del fields["subgroups"]
    finding = judged("supported", 0.3, subgroups={"sex": {"F": SubgroupResult(**fields)}})

    assert words.FindingRow("Mass", finding).effect == effect


def test_a_waived_pass_is_not_called_better_than_chance():
    finding = judged("failed", 0.6, waived=True)
    result = CandidateResult("e", verdict="pass", findings={"Mass": finding}, waivers=[{}])

    (row,) = words.finding_rows(result)

    assert (row.effect, row.meaning) == ("waived", "scored at chance or worse")
    assert "only with a waiver" in words.verdict_sentences(result)[0]
    candidates, judged_at = [DiagnosedCandidate(result)], datetime(2026, 3, 4, tzinfo=UTC)
    page = diagnosis_page(
        DiagnosisResult(Result("pass", []), candidates, trends([], []), policy(), True, judged_at)
    )
    assert 'class="banner waived"' in page
    assert "e passed with a waiver on 2026-03-04" in text_of(page)


def test_a_trend_is_claimed_only_if_its_test_shows_it():
    size, age, objective = words.trend_lines(
        Trends(
            parameters=Association(value=-0.9, p_value=0.01, count=6),
            released=Association(value=-0.6, p_value=0.2, count=6),
            objective=GroupDifference(p_value=0.3, count=6, means={"a": 0.3, "b": 0.4}),
        )
    )

    assert "the larger ones tend to score better" in size
    assert "No trend with release date was shown" in age
    assert "were not shown to differ" in objective
