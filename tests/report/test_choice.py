"""Which encoder the comparison recommends, on the page and on the terminal alike."""

import io
from dataclasses import replace

import numpy as np
import pytest

from candor_registry.comparison.ranking import compare
from candor_registry.comparison.result_files import result_entries
from candor_registry.gate.caveats import Caveat
from candor_registry.gate.decision import decide
from candor_registry.notices import Notice
from candor_registry.report.choice_wording import advice
from candor_registry.report.ci.junit import junit_text
from candor_registry.report.html.comparison import comparison_page
from candor_registry.report.html.evaluation import report_page
from candor_registry.report.terminal.comparison import print_comparison
from candor_registry.report.terminal.console import open_console
from candor_registry.report.wording import status_text, summary
from candor_registry.results import CandidateResult, Result
from tests.gate import builders
from tests.report.html.test_evaluation import text_of


def candidate(name, a, b, ungated=()):
    policy = builders.policy({n: {"gated_because": None} if n in ungated else {} for n in "AB"})
    record = builders.record({"A": {"score": a}, "B": {"score": b}}, files=None)
    return replace(CandidateResult.of(decide(policy, record)), name=name)


def waived(blocked):
    """The candidate as a waiver of the whole version leaves it."""
    findings = {n: replace(f, waived=f.status != "supported") for n, f in blocked.findings.items()}
    caveats = [Caveat("waived", "It needs a waiver to pass.")]
    return replace(blocked, verdict="pass", findings=findings, reasons=[], caveats=caveats)


def compared(*candidates, paired=True):
    """Compare them with residuals that put a standard error of about 0.02 on each difference."""
    rng, entries = np.random.default_rng(0), result_entries(Result("pass", list(candidates)))
    if paired:
        entries = [
            replace(each, unpaired=None, residuals={n: rng.normal(0, 0.001, 100) for n in "AB"})
            for each in entries
        ]
    return compare(entries)


GOOD, BLIND_TO_B = candidate("good", 0.3, 0.3), candidate("blind", 0.02, 0.52)


@pytest.mark.parametrize(
    ("candidates", "tone", "headline", "sentence"),
    [
        (
            [GOOD, candidate("best", 0.1, 0.3)],
            "pass",
            "Choose best",
            "clearly better than good on A.",
        ),
        (
            [GOOD, candidate("near", 0.29, 0.3)],
            "pass",
            "Choose near, though its lead is not clear",
            "cannot tell it from good",
        ),
        (
            [candidate("one", 0.1, 0.3), candidate("two", 0.3, 0.15)],
            "pass",
            "Choose one, though its lead is not clear",
            "clearly worse than two on B, but better on A.",
        ),
        ([GOOD, BLIND_TO_B], "pass", "Choose good", "blind has a better mean, but does not pass."),
        ([BLIND_TO_B], "blocked", "No encoder passes the gate", "None can be recommended"),
        (
            [GOOD, waived(BLIND_TO_B)],
            "caution",
            "blind leads, but passes only by a waiver",
            "without such a reservation is good.",
        ),
        (
            [GOOD, candidate("good", 0.3, 0.52)],
            "caution",
            "good passes here, but is blocked elsewhere",
            "The same encoder is blocked in",
        ),
        (
            [GOOD, candidate("lax", 0.02, 0.52, "B")],
            "caution",
            "lax leads, but passed a policy that gates fewer findings",
            "Others were gated on B",
        ),
    ],
)
def test_the_page_and_the_terminal_give_the_same_advice(candidates, tone, headline, sentence):
    comparison, terminal = compared(*candidates), io.StringIO()

    page = comparison_page(comparison)
    print_comparison(open_console(terminal), comparison)

    assert f'<header class="banner {tone}">\n<h1>{headline}</h1>' in page
    assert f"\n{headline}.\n" in terminal.getvalue()
    assert sentence in text_of(page).partition("Ranking")[0]
    assert sentence in terminal.getvalue()


def test_a_lead_that_was_not_tested_is_not_clear():
    (data,) = compared(GOOD, candidate("best", 0.1, 0.1), paired=False).data_sets

    assert advice(data).headline == "Choose best, though its lead is not clear"
    assert "could not be tested against good" in advice(data).sentences[-1]


def test_the_page_says_what_blocks_and_what_is_waived():
    page = comparison_page(compared(BLIND_TO_B, waived(candidate("excused", 0.53, 0.3))))

    ranking, scores = text_of(page, "ranking1"), text_of(page, "scores1")
    assert "B scores 0.520, no better than chance (0.5). 0.270 ✕ Blocked" in ranking
    assert "It needs a waiver to pass. 0.415 ⚠ Waived" in ranking
    assert "each can block promotion A 0.020 baseline 0.530 ⚠ waived" in scores
    assert "B 0.520 ✕ blocks" in scores
    assert "✓ Pass" not in page


def test_an_ungated_finding_is_never_shown_as_waived():
    excused = waived(candidate("excused", 0.53, 0.53, ungated="B"))
    result = Result("pass", [excused, GOOD])

    assert [status_text(each) for each in excused.findings.values()] == [
        "failed (waived)",
        "failed",
    ]
    assert text_of(report_page(result), "candidates").count("waived") == 1
    assert "2 of 2 candidates passed, 1 only by a waiver</h1>" in report_page(result)
    assert junit_text(result).count('message="Waived, and') == 1


def test_a_blocked_run_with_a_passing_candidate_says_why():
    both = [GOOD, BLIND_TO_B]
    refused = Result("blocked", both, notes=[Notice("not_promotable", "Only embeddings pass.")])

    assert summary(Result("blocked", both)).startswith("1 of 2 candidates passed, and all had to.")
    assert "all had to" not in summary(refused)
    assert "is blocked (exit code 1). Only embeddings pass." in text_of(report_page(refused))
    assert 'class="banner pass"' not in report_page(refused)
    assert "one passing candidate was enough" in report_page(Result("pass", both))
    assert "The best is" not in report_page(Result("error", both))
