"""What the docs show is true."""

import doctest
import re
from pathlib import Path

import click
import pytest

import candor_registry
from candor_registry import Config
from candor_registry.cli.main import cli
from tests.docs.blocks import PAGES, blocks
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


@pytest.mark.parametrize(
    "command",
    [*cli.commands.values(), *cli.commands["cache"].commands.values()],
    ids=lambda command: command.name,
)
def test_every_command_and_flag_has_help(command):
    """The reference of the commands is generated from these texts."""
    flags = [each for each in command.params if isinstance(each, click.Option)]

    assert [each.name for each in (command, *flags) if not each.help] == []


def test_the_python_reference_holds_the_public_names():
    page = (ROOT / "docs/reference/python.md").read_text()

    assert (
        sorted(re.findall(r"^::: candor_registry\.(\w+)$", page, re.M)) == candor_registry.__all__
    )


def test_every_environment_variable_is_documented():
    code = "".join(
        file.read_text(encoding="utf-8")
        for folder in ("candor_registry", "plugins")
        for file in (ROOT / folder).rglob("*.py")
    )
    page = (ROOT / "docs/reference/environment.md").read_text()

    assert set(re.findall(r"`(CANDOR_\w+)`", page)) == set(re.findall(r'"(CANDOR_\w+)"', code))


@pytest.mark.parametrize("name", ["README.md", "CONTRIBUTING.md"])
def test_links_lead_somewhere(name):
    """`make docs` checks the links of the pages under docs/."""
    page = ROOT / name
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
