"""Every output shows each caveat once, and says why a caveat or the budget of tries blocks."""

import html
import io
import re
from dataclasses import replace
from urllib.parse import unquote

import pytest
from junitparser import JUnitXml

from candor_registry.gate.decision import decide
from candor_registry.gate.messages import policy_notices
from candor_registry.notices import Notice
from candor_registry.report.ci.github import annotations
from candor_registry.report.ci.junit import junit_text
from candor_registry.report.ci.markdown import markdown_text
from candor_registry.report.html.evaluation import report_page
from candor_registry.report.terminal.audit import print_audit
from candor_registry.report.terminal.console import open_console
from candor_registry.report.terminal.evaluation import print_result
from candor_registry.results import CandidateResult, Result
from tests.gate.builders import FILES, policy, record, waiver
from tests.registry.pages.support import description_of

SEEN = {"site_unused": "Column <i>ward</i> is unused", "near_copies": "Rows 3 and 4 are alike"}
PHRASES = [*SEEN.values(), "leakage unchecked", "B (failed)", "Waived until", "1 of 21 positive"]


def decision_under(**rule):
    stored = policy({"A": {}, "B": {"gated_because": None}}, **rule)
    data = stored.data.model_copy(update={"patients": None, "sites": 2})
    scores = {
        "A": {"score": 0.6, "sites_left_out": 1, "positives_left_out": 1},
        "B": {"score": 0.6},
    }
    scored = record(scores, caveats=SEEN, tries={"number": 3, "total": 3})
    return decide(
        stored.model_copy(update={"data": data}), scored, [waiver()], location=FILES.location
    )


def result_of(decision, copies=1):
    notes = [*policy_notices(decision.policy), *(Notice(*each) for each in SEEN.items())]
    return Result(decision.verdict, [CandidateResult.of(decision, "m", "1")] * copies, notes=notes)


def printed(show, *arguments):
    stream = io.StringIO()
    show(open_console(stream), *arguments)
    return stream.getvalue()


def audited(decision):
    result = result_of(decision)
    alone = replace(result, candidates=[result.candidates[0].with_all_caveats()], notes=[])
    return printed(print_audit, alone, [["@champion"]], 1)


def junit_messages(result):
    cases = (case for suite in JUnitXml.fromstring(junit_text(result).encode()) for case in suite)
    return "\n".join(each.message for case in cases for each in case.result)


OUTPUTS = {
    "terminal": lambda result: printed(print_result, result),
    "markdown": lambda result: html.unescape(markdown_text(result).replace("\\", "")),
    "junit": junit_messages,
    "github": lambda result: unquote("\n".join(annotations(result))),
    "html": lambda result: html.unescape(re.sub("<[^>]*>", "", report_page(result))),
}
OF_DECISION = {
    **{
        name: lambda decision, show=show: show(result_of(decision))
        for name, show in OUTPUTS.items()
    },
    "audit": audited,
    # Without its headline, which gives a waiver's last day too.
    "description": lambda decision: html.unescape(description_of(decision)).partition("\n")[2],
}


@pytest.mark.parametrize("output", OF_DECISION)
@pytest.mark.parametrize("deny", [[], ["site_unused", "near_copies"], ["waived"]], ids=str)
def test_each_caveat_is_said_once(output, deny):
    text = OF_DECISION[output](decision_under(deny=deny))

    assert {phrase: text.count(phrase) for phrase in PHRASES} == dict.fromkeys(PHRASES, 1)
    assert text.count("The policy denies") == len(deny)


@pytest.mark.parametrize("output", OUTPUTS)
def test_what_all_candidates_share_is_said_once(output):
    text = OUTPUTS[output](result_of(decision_under(), copies=3))

    assert {phrase: text.count(phrase) for phrase in PHRASES} == dict.fromkeys(PHRASES, 1)


@pytest.mark.parametrize("output", OF_DECISION)
def test_a_spent_budget_is_said_once(output):
    assert OF_DECISION[output](decision_under(max_tries=2)).count("max_tries allows 2") == 1


@pytest.mark.parametrize("rule", [{}, {"deny": ["no_patients"]}, {"max_tries": 2}], ids=str)
def test_ci_is_red_only_for_a_block(rule):
    result = result_of(decision_under(**rule))

    assert JUnitXml.fromstring(junit_text(result).encode()).failures == bool(rule)
    assert any(line.startswith("::error") for line in annotations(result)) == bool(rule)


def test_the_json_has_the_datas_caveats_on_the_result():
    document = result_of(decision_under(deny=["site_unused"])).to_dict()

    (candidate,) = document["candidates"]
    assert document["caveats"][1] == {"code": "site_unused", "text": SEEN["site_unused"]}
    assert [[each["code"] for each in part["caveats"]] for part in (document, candidate)] == [
        ["no_patients", "site_unused", "sites_left_out"],
        ["ungated_weak", "near_copies", "waived"],
    ]
    assert (candidate["denied"], candidate["blocking"]) == (["site_unused"], [])
    assert SEEN["near_copies"] in document["notes"]
