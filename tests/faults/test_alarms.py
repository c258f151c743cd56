"""A version that is scored again and fails, while it holds an alias."""

import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.faults.support import champion, trained_on_the_data
from tests.report.ci.conftest import github  # noqa: F401

FILES = ["--json", "r.json", "--junit", "r.xml", "--markdown", "r.md", "--html", "r.html"]


@pytest.mark.slow
def test_every_output_says_so_though_the_run_passes(cli, study, encoders, client, github):  # noqa: F811
    cli("evaluate", encoders.sharp, "--promote", "champion")
    study.configure(candidates=[trained_on_the_data(encoders.sharp), str(encoders.keen)])
    warning = cli("evaluate", "--dry-run", expect=1).notice("would_block")
    assert (warning.subject, warning.values) == ("models:/m/1", {"holds": ["@champion"]})

    finished = cli("evaluate", "--require", "any", *FILES)

    alarm = finished.notice("blocked_but_promoted")
    assert (alarm.subject, alarm.values) == ("models:/m/1", {"holds": ["@champion"]})
    assert json.loads(Path("r.json").read_text())["alarms"] == [alarm]
    said = alarm.split(". ")[-1]  # its last sentence, which no format escapes
    assert finished.out.splitlines()[-1] == alarm
    assert f"::error title=CANDOR alarm::{alarm}" in finished.err
    assert said in Path("r.md").read_text().partition("###")[0]
    assert said in github.summary.read_text()
    assert said in Path("r.html").read_text().partition('role="alert"')[2].partition("</div>")[0]
    assert alarm in [case.get("name") for case in ElementTree.parse("r.xml").iter("testcase")]

    moved = cli("evaluate", "--promote", "champion", *FILES)

    assert champion() == "2"
    for text in (moved.out, *(Path(name).read_text() for name in FILES[1::2])):
        assert said not in text
