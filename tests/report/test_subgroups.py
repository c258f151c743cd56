"""Every output shows the subgroups, and none lets a block there look like a pass."""

import html
import io
import json
import math
import re
from xml.etree import ElementTree as Xml

import numpy as np
import pytest
from mlflow.utils.validation import _validate_metric_name

from candor_registry.comparison.ranking import compare
from candor_registry.comparison.result_files import read_result_files
from candor_registry.gate.decision import decide
from candor_registry.gate.messages import reasons
from candor_registry.gate.schema.documents import Scope
from candor_registry.gate.schema.run_metrics import is_ours, run_metrics
from candor_registry.gate.scoped_reasons import grouped_reasons, split_reasons
from candor_registry.gate.subgroup_tables import subgroup_table, subgroup_tables
from candor_registry.registry.pages.display_tags import display_tags
from candor_registry.report import plots
from candor_registry.report.ci.github import annotations
from candor_registry.report.ci.junit import junit_text
from candor_registry.report.ci.markdown import markdown_text
from candor_registry.report.html.evaluation import report_page
from candor_registry.report.terminal.console import open_console
from candor_registry.report.terminal.evaluation import print_result
from candor_registry.results import CandidateResult, Result, result_text
from tests.gate import builders
from tests.registry.pages.support import description_of

GOOD, UNPROVEN, FAILED, TOO_FEW = 0.3, 0.48, 0.6, (0.7, 3)
ORANGE = (0xA8, 0x43, 0x00)


def judged(scores, rules, findings=None, ungated=(), waivers=(), **rule):
    """Decide on findings that all have the same ``scores``, by attribute and then by value."""
    findings = findings or {"A": {}}
    gates = {name: {"gated_because": None} if name in ungated else {} for name in findings}
    values = list(scores[next(iter(rules))]) if rules else []
    policy = builders.policy(gates, values=values, subgroups=rules, **rule)
    parts = {name: builders.attribute(each, tuple(findings)) for name, each in scores.items()}
    record = builders.record(findings, subgroups=parts, caveats={})
    return decide(policy, record, waivers, location=builders.FILES.location)


def result_of(*decisions, verdict=None):
    return Result(verdict or decisions[0].verdict, [CandidateResult.of(d) for d in decisions])


def terminal(result):
    stream = io.StringIO()
    print_result(open_console(stream), result)
    return stream.getvalue()


def page_text(result):
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", report_page(result))).split())


def outcomes(result):
    """Each JUnit case's outcome and message, by its name."""
    cases = Xml.fromstring(junit_text(result)).iter("testcase")
    found = {case.get("name"): case.find("*[@message]") for case in cases}
    return {k: ("pass", "") if e is None else (e.tag, e.get("message")) for k, e in found.items()}


@pytest.fixture
def blind_for_women():
    return judged({"sex": {"F": FAILED, "M": GOOD}}, {"sex": "none_failed"})


def test_no_table_calls_a_finding_supported_without_its_block(blind_for_women):
    result = result_of(blind_for_women)

    assert "supported, but blocks in sex=F" in terminal(result)
    assert re.search(r"A +F +0.600 +0.5\d\d +0.\d+ +10/200 +failed \(blocks\)", terminal(result))
    assert "Verdict: blocked. Blocked by A in sex=F." in terminal(result)
    assert "| **supported, but blocks in sex=F** |" in markdown_text(result)
    assert re.search(r"\| A \| F \| 0.600 .* \*\*failed \(blocks\)\*\*", markdown_text(result))
    assert "supported ✕ blocks in sex=F" in page_text(result)
    assert re.search(r"F 0.600 \S+ 10 / 200 failed, blocks M 0.300", page_text(result))
    assert "supported, but blocks in sex=F" in description_of(blind_for_women)
    assert "1 of 1 gated finding, in subgroups." in description_of(blind_for_women)
    assert display_tags(blind_for_women)["candor.blocking_subgroups"] == "sex=F"
    assert "A in sex=F scores 0.600" in next(annotations(result))


def test_the_heat_map_gives_no_tick_to_a_finding_that_blocks_in_a_subgroup(blind_for_women):
    fine = judged({"sex": {"F": GOOD, "M": GOOD}}, {"sex": "none_failed"})

    text = page_text(result_of(fine, blind_for_women, verdict="pass"))

    assert "A ✓ 0.300 ✕ 0.300 blocks in sex=F" in text


def test_a_pass_does_not_claim_the_subgroups_that_are_only_reported():
    result = result_of(judged({"sex": {"F": FAILED, "M": GOOD}}, {}))

    assert result.verdict == "pass"
    for text in (terminal(result), markdown_text(result), page_text(result)):
        assert "on all cases together, but not in every subgroup" in text
        assert "Reported only" in text
        assert "blocks in" not in text
    assert {outcome for outcome, _ in outcomes(result).values()} == {"pass", "skipped"}
    assert "sex=F: failed: score 0.600" in junit_text(result)


def test_junit_gives_each_blocking_result_its_own_reason():
    scores = {"age": {"1": FAILED, "1 to 5": 0.65, "6": UNPROVEN, "7": GOOD}}
    findings = {"A": {}, "B": {"score": 0.55}}
    decision = judged(scores, {"age": "none_failed"}, findings, deny=["weak_subgroup"])

    cases = outcomes(result_of(decision))

    assert cases["A"] == cases["A in age=7"] == ("pass", "")
    assert cases["A in age=6"][0] == "skipped"
    for name, score in (("B", "0.550"), ("A in age=1", "0.600"), ("A in age=1 to 5", "0.650")):
        assert cases[name] == ("failure", f"{name} scores {score}, no better than chance (0.5).")
    assert cases["B in age=1"][0] == "failure"
    assert cases["gate"][1].startswith("A gated finding fails in a subgroup")


def test_a_waiver_for_one_subgroup_shows_there_and_leaves_the_other_blocking():
    waiver = builders.waiver(None, subgroup="sex=F", by="the board")
    scores = {"sex": {"F": FAILED, "M": FAILED}}
    result = result_of(judged(scores, {"sex": "none_failed"}, waivers=[waiver]))

    assert outcomes(result)["A in sex=F"][1].startswith("Waived, and failed")
    assert outcomes(result)["A in sex=M"][0] == "failure"
    for text in (terminal(result), markdown_text(result)):
        assert "failed (waived)" in text
        assert "every finding in sex=F (agreed), approved by the board" in text
        assert "Blocked by A in sex=M." in text


def test_test_sets_come_first_and_have_a_metric_each():
    scores = {
        "sex": {"F": 0.4, "M": GOOD, "X": TOO_FEW},
        "data_set": {"ours": GOOD, "theirs": 0.35},
    }
    decision = judged(scores, {"data_set": "none_failed"}, {"A": {}, "B": {}}, ungated="B")

    result = result_of(decision)
    for text in (terminal(result), markdown_text(result), description_of(decision)):
        assert 0 < text.index("Test sets") < text.index("By sex")
    assert re.findall("<h3>(.*)</h3>", report_page(result)) == ["Test sets", "By sex"]
    assert {k: v for k, v in run_metrics(decision).items() if k.count("/") == 2} == {
        "candor_worst_by/sex/A": 0.4,
        **{f"candor_test_set/ours/{name}": 0.3 for name in "AB"},
        **{f"candor_test_set/theirs/{name}": 0.35 for name in "AB"},
    }


def test_mlflow_takes_the_key_of_any_name():
    sets = dict.fromkeys(["..", "a/b", "a_b", "é:" * 40, "x" * 150], GOOD)
    scores = {"data_set": sets, "../(%)": {"F": TOO_FEW}}

    metrics = run_metrics(judged(scores, {"data_set": "none_failed"}, {"y" * 150: {}}))

    keys = [key for key in metrics if key.startswith(("candor_test_set/", "candor_worst_by/"))]
    assert len(keys) == 6
    assert math.isnan(metrics[keys[-1]])
    for key in keys:
        _validate_metric_name(key)
        assert len(key) <= 250
        assert is_ours(key)


def test_a_subgroups_name_stays_text():
    name = "<img src=x> | *a* [b](c) ::d"
    decision = judged({"<i>": {name: FAILED}}, {"<i>": "none_failed"})
    result = result_of(decision)

    assert "<img" not in report_page(result)
    assert f"blocks in <i>={name}" in page_text(result)
    assert f"A in <i>={name}" in outcomes(result)
    for text in (markdown_text(result), description_of(decision)):
        assert not re.search(r"<img|<i>|\*a\*|\[b\]\(", text)
        for table in (block for block in text.split("\n\n") if block.startswith("|")):
            assert len({len(re.findall(r"(?<!\\)\|", row)) for row in table.splitlines()}) == 1


def crowded(seed, rule):
    """14 findings, of which 7 are gated, in 25 subgroups."""
    rng, kinds = np.random.default_rng(seed), [GOOD, GOOD, 0.35, UNPROVEN, FAILED, TOO_FEW]
    scores = {"unit": {f"ward number {n:02}": kinds[rng.integers(6)] for n in range(25)}}
    names = [f"Finding {n:02}" for n in range(14)]
    rules = {} if rule == "report" else {"unit": rule}
    return judged(scores, rules, {name: {} for name in names}, ungated=names[::2])


@pytest.mark.parametrize("rule", ["report", "none_failed", "all_supported"])
@pytest.mark.parametrize("seed", range(3))
def test_a_shortened_table_hides_no_result_that_blocks_or_failed(seed, rule):
    decision = crowded(seed, rule)

    table = subgroup_table(decision.findings, "unit", 30)

    assert [each.finding.gated for each in table.findings] == [True] * 7 + [False] * 7
    assert table.rows < 175
    assert table.rows + len(table.others) == 350
    markdown = markdown_text(result_of(decision))
    for each in table.findings:
        for value, result in each.finding.subgroups["unit"].items():
            if result.blocks or (result.status == "failed" and each.finding.gated):
                assert f"| {each.name} | {value} |" in markdown
            elif result.status == "failed":
                assert re.search(f"{each.name}, not gated, failed in .*{value} ", markdown)
    assert len(markdown) < 20_000  # a comment on a pull request holds 65,536


def test_a_gated_finding_that_no_subgroup_can_judge_is_named_in_a_shortened_table():
    decision = judged({"unit": dict.fromkeys(map(str, range(31)), TOO_FEW)}, {})

    assert "Too few patients in each of these to judge A." in terminal(result_of(decision))


def test_ungated_findings_are_shortened_first():
    findings = crowded(0, "report").findings

    assert [subgroup_table(findings, "unit", most).rows for most in (350, 349)] == [350, 175]


def test_many_reasons_become_one_for_each_finding_and_still_name_every_subgroup():
    decision = crowded(0, "all_supported")

    lines = grouped_reasons(decision.findings, [*reasons(decision), "Another cause."])

    assert len(lines) == 8
    by_finding = {line.partition(" blocks in")[0]: line for line in lines}
    assert all(s.subgroup in by_finding[s.finding] for s in decision.blocking_results)
    assert lines[-1] == "Another cause."
    assert len(description_of(decision)) <= 5000
    assert report_page(result_of(decision)).count('class="blocks part"') == 2 * len(
        decision.blocking_results
    )


def test_an_annotation_that_github_would_cut_starts_with_every_blocking_finding():
    values = dict.fromkeys((f"{'long name ' * 4}{n}" for n in range(25)), FAILED)
    findings = {name: {} for name in "ABCDEFG"}

    result = result_of(judged({"unit": values}, {"unit": "none_failed"}, findings))

    assert "G in 25 subgroups." in next(annotations(result))[:4096]


def test_a_reason_that_names_no_result_is_not_given_to_one(blind_for_women):
    own = reasons(blind_for_women)

    split = split_reasons(blind_for_women.findings, ["The server refused it.", *own])

    assert split == ({Scope("A", "sex=F"): own[0]}, ["The server refused it."])


def test_the_logged_plot_draws_the_blocking_subgroup_beyond_chance(blind_for_women):
    image = plots.subgroup_forest("title", subgroup_tables(blind_for_women.findings)[0])

    # The rows are A, F and M, and the axis runs from 0.2 to 0.7, over the pixels 320 to 740.
    is_orange = (np.asarray(image)[:, 320:741] == ORANGE).all(axis=2)
    women = blind_for_women.findings["A"].subgroups["sex"]["F"]
    bar = np.flatnonzero(is_orange[190])[[0, -1]]
    assert bar == pytest.approx((np.array([women.lower, women.upper]) - 0.2) / 0.5 * 420, abs=2)
    assert not is_orange[[150, 230]].any()


def test_compare_names_the_subgroups_behind_a_good_mean(blind_for_women, tmp_path, cli):
    strict = judged({"sex": {"F": GOOD, "M": UNPROVEN}}, {"sex": "all_supported"})
    reported = judged({"sex": {"F": FAILED, "M": TOO_FEW}}, {})
    file = tmp_path / "result.json"
    file.write_text(result_text(result_of(blind_for_women, strict, reported)))

    rows = compare(read_result_files([file])).data_sets[0].ranking
    printed = cli("compare", file, "--html", "page.html", "--json", "ranking.json").out

    assert [(row.verdict, row.blocking_subgroups, row.failed_subgroups) for row in rows] == [
        ("blocked", ["A in sex=F"], ["A in sex=F"]),
        ("blocked", ["A in sex=M"], []),
        ("pass", [], ["A in sex=F"]),
    ]
    for text in (printed, (tmp_path / "page.html").read_text()):
        assert "owner/name is blocked by A in sex=M." in text
        assert text.count("owner/name fails on A in sex=F.") == 1
    saved = json.loads((tmp_path / "ranking.json").read_text())["data_sets"][0]["ranking"]
    assert saved[0]["blocking_subgroups"] == ["A in sex=F"]
