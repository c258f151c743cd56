"""A version that is scored again and fails, while it holds an alias."""

import json
from pathlib import Path
from xml.etree import ElementTree

from tests.faults.support import champion, trained_on_the_data
from tests.report.ci.conftest import github  # noqa: F401

FILES = ["--json", "r.json", "--junit", "r.xml", "--markdown", "r.md", "--html", "r.html"]
SAID = "is blocked now, but still holds"


def test_every_output_says_so_though_the_run_passes(cli, study, encoders, client, github):  # noqa: F811
    cli("evaluate", encoders.sharp, "--promote", "champion")
    study.configure(candidates=[trained_on_the_data(encoders.sharp), str(encoders.keen)])
    assert "would block models:/m/1 (@champion)" in cli("evaluate", "--dry-run", expect=1).out

    finished = cli("evaluate", "--require", "any", *FILES)

    (alarm,) = json.loads(Path("r.json").read_text())["alarms"]
    assert f"models:/m/1 {SAID} @champion" in alarm
    assert finished.out.splitlines()[-1] == alarm
    assert f"::error title=CANDOR alarm::{alarm}" in finished.err
    assert SAID in Path("r.md").read_text().partition("###")[0]
    assert SAID in github.summary.read_text()
    assert SAID in Path("r.html").read_text().partition('role="alert"')[2].partition("</div>")[0]
    assert alarm in [case.get("name") for case in ElementTree.parse("r.xml").iter("testcase")]

    moved = cli("evaluate", "--promote", "champion", *FILES)

    assert champion() == "2"
    for text in (moved.out, *(Path(name).read_text() for name in FILES[1::2])):
        assert SAID not in text
