import os
import subprocess
import sys

import click
import pytest
from click.shell_completion import BashComplete

from candor_registry.cli.main import cli as program

VARIABLE = "_CANDOR_REGISTRY_COMPLETE"


def offered(*words):
    found = BashComplete(program, {}, "candor-registry", VARIABLE).get_completions(list(words), "")
    return [each.value if each.type == "plain" else each.type for each in found]


def path_flags(command=program, words=()):
    for name, inner in getattr(command, "commands", {}).items():
        yield from path_flags(inner, (*words, name))
    for each in command.params:
        if isinstance(each, click.Option) and each.metavar in ("FILE", "DIR"):
            yield [*words, each.opts[0]], each.metavar.lower()


def test_every_flag_that_takes_a_path_completes_one():
    flags = list(path_flags())

    assert (["cache", "info", "--json"], "file") in flags
    assert [words for words, kind in flags if offered(*words) != [kind]] == []


@pytest.mark.parametrize("command", ["evaluate", "diagnose", "doctor", "compare", "init"])
def test_arguments_complete_paths(command):
    assert offered(command) == ["file"]


def test_completing_imports_nothing_heavy():
    asked = {
        VARIABLE: "bash_complete",
        "COMP_WORDS": "candor-registry evaluate --device c",
        "COMP_CWORD": "3",
    }
    command = [sys.executable, "-X", "importtime", "-m", "candor_registry"]

    done = subprocess.run(command, env=os.environ | asked, capture_output=True, text=True)

    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.stdout.split() == ["plain,cpu", "plain,cuda"]
    assert "click" in imported
    assert not imported & {"numpy", "pandas", "pydantic", "rich", "mlflow", "torch"}
