import json
import re
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree

import pytest
from junitparser import JUnitXml
from markdown_it import MarkdownIt

from candor_registry.cli import files
from candor_registry.errors import CandorError
from candor_registry.gate.decision import BlockReason, decide
from candor_registry.notices import Notice
from candor_registry.report.ci.github import annotations, step_outputs, step_summary
from candor_registry.report.ci.junit import junit_text
from candor_registry.report.ci.markdown import markdown_text
from candor_registry.results import CandidateResult, Failure, Promotion, Result
from tests.gate.builders import FILES, policy, record, waiver
from tests.vectors import HOSTILE, write_vectors

FLAGS = ["--json", "out/r.json", "--junit", "out/r.xml", "--markdown=out/r.md"]
NAMES = [HOSTILE, "::warning::a%0Ab", "##[error]x", "- [a](b) *c* `d` \\| $e$ &lt; www.f.test"]


def cases(xml):
    return {
        (suite.name, case.name): [type(each).__name__ for each in case.result]
        for suite in JUnitXml.fromstring(xml.encode())
        for case in suite
    }


def rendered(markdown):
    html = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(markdown)
    return ElementTree.fromstring(f"<div>{html}</div>")


def candidate(waivers=(), version="1", **scores):
    decision = decide(policy(), record({"A": scores}), waivers, location=FILES.location)
    return CandidateResult.of(decision, "m", version)


def test_a_case_per_candidate_and_finding(cli):
    done = cli("evaluate", "good.npy", "blind.npy", *write_vectors(), "--junit", "-", expect=1)

    assert cases(done.out) == {
        ("good.npy", "Rare"): [],
        ("good.npy", "Other"): ["Failure"],
        ("blind.npy", "Rare"): ["Failure"],
        ("blind.npy", "Other"): ["Failure"],
        ("good.npy", "caveat near_copies"): ["Skipped"],
        ("blind.npy", "caveat near_copies"): ["Skipped"],
        ("candor-registry caveats", "caveat precomputed"): ["Skipped"],
    }
    assert "::error" not in done.err


STALE = CandidateResult.of(decide(policy(), BlockReason("stale", "Old.")), "m", "1")
BROKEN = CandidateResult("a/b\x00", error=Failure("No\x1b such\nmodel", 2))


@pytest.mark.parametrize(
    "result",
    [
        Result("pass", [candidate()]),
        Result("pass", [candidate(), candidate(score=0.6)]),
        Result("pass", [candidate([waiver()], score=0.6)]),
        Result("blocked", [candidate(), candidate(score=0.6)]),
        Result("blocked", [STALE]),
        Result("blocked", [replace(candidate(), verdict="blocked", reasons=["Refused."])]),
        Result(
            "blocked", [candidate()], notes=[Notice("promotion_refused", "It cannot be promoted.")]
        ),
        Result("error", [candidate(), BROKEN]),
        Result("error", [candidate()], error=Failure("MLflow is down.", 3)),
        Result("error", [], error=Failure("No labels.", 2)),
    ],
)
def test_every_output_is_red_exactly_when_the_command_is(result):
    failed = result.exit_code != 0
    xml = JUnitXml.fromstring(junit_text(result).encode())

    assert (xml.failures + xml.errors > 0) == failed
    assert xml.tests == len(cases(junit_text(result)))
    assert any(line.startswith("::error ") for line in annotations(result)) == failed
    assert rendered(markdown_text(result))[0].text.endswith("pass") != failed
    assert ("model-uri=\n" in step_outputs(result)) == failed


def test_the_outputs_name_the_best_version_or_the_promoted_one():
    result = Result("pass", [candidate(), candidate(version="2", score=0.1)])
    promoted = replace(result, promotion=Promotion("champion", "prod", "7", None, "promoted"))

    assert "model-uri=models:/m/2\npromoted=false\n" in step_outputs(result)
    assert "model-uri=models:/prod/7\npromoted=true\n" in step_outputs(promoted)


def test_names_stay_text_everywhere(cli, github):
    data = write_vectors(NAMES)

    done = cli("evaluate", "blind.npy", *data, *FLAGS, expect=1)

    named = [name for _, name in cases(Path("out/r.xml").read_text())]
    assert named == [*NAMES, "caveat near_copies", "caveat precomputed"]
    assert github.summary.read_text().strip() == Path("out/r.md").read_text().strip()
    page = rendered(github.summary.read_text())
    assert [row[0].text for row in page.find(".//tbody")] == NAMES
    assert {each.tag for each in page.iter()} <= {
        *("div", "h2", "h3", "p", "ul", "li", "code", "strong"),
        *("table", "thead", "tbody", "tr", "th", "td"),
    }
    assert len(page.findall(".//li/ul")) == 0
    outputs = github.outputs()
    assert json.loads(outputs.pop("blocking")) == NAMES
    assert outputs == {"verdict": "blocked", "model-uri": "", "promoted": "false"}
    (command,) = re.findall(r"(?m)^\s*::.*|^.*##\[.*", done.out + done.err)
    assert command.startswith("::error title=CANDOR blocked%3A blind.npy::")
    assert all(name in unquote(command) for name in NAMES)

    done = cli("evaluate", "blind.npy", *data, "--json", "-", expect=1)
    assert (done.json["candidates"][0]["blocking"], "##[" in done.out) == (NAMES, False)


def test_a_line_break_adds_no_output_and_no_command():
    name = "x\nverdict=pass\r::notice::y"
    broken = replace(candidate(score=0.6), name=name, blocking=[name], reasons=[name])
    result = Result("pass", [broken, replace(candidate(), model=name)])

    assert len(step_outputs(result).splitlines()) == 4
    assert len("\n".join(annotations(result)).splitlines()) == 1


def test_a_summary_fits_githubs_limit():
    assert (
        len(
            step_summary(
                Result("error", [], notes=[Notice("unfinished", "é" * 5000)] * 120)
            ).encode()
        )
        < 2**20
    )


def assert_no_pass_is_left(github, *written):
    assert github.outputs()["verdict"] == "error"
    checks = {
        "json": lambda text: json.loads(text)["verdict"] == "error",
        "xml": lambda text: list(cases(text).values())[-1] == ["Error"],
        "md": lambda text: "gate: error" in text,
    }
    for suffix in written or checks:
        assert checks[suffix](Path(f"out/r.{suffix}").read_text()), suffix


@pytest.fixture
def after_a_pass(cli, github):
    command = ["evaluate", "good.npy", *write_vectors(["Rare"])]
    cli(*command, *FLAGS)
    assert github.outputs()["verdict"] == "pass"
    return command


@pytest.mark.parametrize(
    "command",
    [
        ["evaluate", "--labels", "absent.csv", "good.npy"],
        ["evaluate", "--no-such-flag"],
        ["evaluate", "--require", "most"],
        ["evalute"],
        ["gate"],
    ],
)
def test_a_failure_replaces_an_earlier_pass(cli, github, after_a_pass, command):
    cli(*command, *FLAGS, expect=2)

    assert_no_pass_is_left(github)


def test_a_file_that_cannot_be_written_does_not_spare_the_others(cli, github, after_a_pass):
    assert "--json cannot write out" in cli(*after_a_pass, *FLAGS, "--json", "out", expect=2).err

    assert_no_pass_is_left(github, "xml", "md")


def test_a_full_disk_at_the_end_leaves_no_pass(cli, github, after_a_pass, monkeypatch):
    write = files.write

    def fill_up(flag, target, text):
        if flag == "markdown" and "gate: pass" in text:
            raise OSError(28, "No space left on device")
        write(flag, target, text)

    monkeypatch.setattr(files, "write", fill_up)
    cli(*after_a_pass, *FLAGS, expect=3)

    assert_no_pass_is_left(github)


def test_two_formats_cannot_share_a_file(cli):
    assert "both name" in cli("gate", "models:/m/1", "--json", "-", "--junit", "-", expect=2).err


def test_a_usage_error_writes_only_what_was_asked_for(cli, tmp_path):
    cli("gate", "--json", "--typo", expect=2)
    cli("keygen", "--json", "r.json", expect=2)
    cli("gate", "--typo", "--", "--json", "r.json", expect=2)

    assert list(tmp_path.iterdir()) == []


def test_the_runs_own_error_is_among_the_ten_annotations_that_github_shows():
    blocked = [replace(candidate(), verdict="blocked", reasons=["No."])] * 12
    result = Result("error", blocked, error=Failure.of(CandorError("The alias was not set.")))

    assert "The alias was not set." in next(annotations(result))
