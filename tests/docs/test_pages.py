"""What the docs show is true."""

import doctest
import re
from pathlib import Path

import pytest

from candor_registry import Config
from candor_registry.cli.main import cli
from tests.docs.blocks import PAGES, blocks, flags_in
from tests.shared_data import ROOT


def test_the_worked_example():
    failed, attempted = doctest.testfile(
        str(ROOT / "docs/concepts/metric.md"), module_relative=False
    )

    assert (failed, attempted > 0) == (0, True)


def test_every_config_loads():
    configs = [block for page in PAGES for block in blocks(page, "yaml")]
    for block in configs:
        Path("candor.yaml").write_text(block)
        assert Config.load(Path("candor.yaml")) != Config()
    assert configs


@pytest.mark.parametrize("command", cli.commands)
def test_every_command_and_flag_is_documented(command):
    page = (ROOT / "docs/reference/commands.md").read_text()
    sections = dict(re.findall(r"^## (.*)\n((?:(?!## ).*\n)*)", page, re.M))
    text = sections[command]
    if f"`{command}`" in sections["Data flags"].partition("|")[0]:  # it says who shares them
        text += sections["Data flags"]
    parts = [cli.commands[command], *getattr(cli.commands[command], "commands", {}).values()]
    flags = [flag for part in parts for each in part.params for flag in each.opts if "--" in flag]

    assert set(flags) - set(flags_in(text)) == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
