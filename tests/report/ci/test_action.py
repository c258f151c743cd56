"""The composite action and the templates, as far as they can run outside a CI service."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from candor_registry.cli.main import cli as commands
from tests.shared_data import ROOT
from tests.vectors import write_vectors

FOLDER = ROOT / ".github/actions/candor-gate"
ACTION = yaml.safe_load((FOLDER / "action.yml").read_text())
STEPS = {step.get("id"): step for step in ACTION["runs"]["steps"]}


def run_step(name, values):
    """As the runner does it: expressions are filled into `env`, and bash runs the script."""
    defaults = {f"inputs.{key}": each.get("default", "") for key, each in ACTION["inputs"].items()}
    known = defaults | {key: str(value) for key, value in values.items()}
    env = {
        key: re.sub(r"\$\{\{ (\S+) }}", lambda match: known[match[1]], value)
        for key, value in STEPS[name]["env"].items()
    }
    runner = {"RUNNER_TEMP": str(Path.cwd()), "GITHUB_ACTION_PATH": str(FOLDER)}
    return subprocess.run(
        ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", STEPS[name]["run"]],
        env=os.environ | runner | env,
        capture_output=True,
        text=True,
    )


def run_gate(program, **inputs):
    given = {f"inputs.{key.replace('_', '-')}": value for key, value in inputs.items()}
    return run_step("gate", {"steps.install.outputs.program": program, **given})


def script(path, body):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(f"#!/bin/sh\n{body}\n")
    Path(path).chmod(0o755)
    return Path(path).resolve()


@pytest.fixture
def echo(github):
    """A program that prints its arguments."""
    return script("echo", 'printf "%s\\n" "$@" "$HF_HUB_CACHE" "$CANDOR_CACHE_DIR"')


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "code", "verdict"), [("good", 0, "pass"), ("blind", 1, "blocked")]
)
def test_a_pass_and_a_block(github, name, code, verdict):
    write_vectors(["Rare"])
    Path("candor.yaml").write_text(
        "{data: {labels: labels.csv, patient: patient_id}, findings: Rare}"
    )
    program = script("program", f'exec {shlex.quote(sys.executable)} -m candor_registry "$@"')

    done = run_gate(program, candidates=f"{name}.npy\n", require_policy="false")

    assert done.returncode == code, done.stderr
    outputs = github.outputs()
    assert (outputs["verdict"], outputs.keys()) == (verdict, ACTION["outputs"].keys())
    assert json.loads(Path(outputs["reports"], "result.json").read_text())["verdict"] == verdict
    assert f"gate: {verdict}" in github.summary.read_text()
    assert ("::error title=" in done.stderr) == bool(code)


def test_the_install_step_takes_the_actions_own_checkout(github):
    python = script("python", "exit 0")
    script("candor-venv/bin/python", 'printf "%s\\n" "$@"')

    done = run_step("install", {"steps.python.outputs.python-path": python})

    assert Path(done.stdout.splitlines()[-1]).resolve() == ROOT
    assert github.outputs() == {"program": f"{Path.cwd()}/candor-venv/bin/candor-registry"}


def prepare(matrix="null", fork=""):
    about = {"github.job": "check", "github.event.pull_request.head.repo.fork": fork}
    return run_step("prepare", {**about, "toJSON(matrix)": matrix})


def test_each_job_of_a_matrix_keeps_a_cache_of_its_own(github):
    names = []
    for matrix in ('{"site": "a"}', '{"site": "b"}', '{"site": "a"}'):
        prepare(matrix)
        names.append(github.outputs()["cache"])

    assert names[0] == names[2] != names[1]
    assert "steps.prepare.outputs.cache" in STEPS["restore"]["with"]["key"]


def test_a_pull_request_from_a_fork_fails_and_says_why(github, monkeypatch):
    assert prepare(fork="true").returncode == 0  # it scores without a registry
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "")

    done = prepare(fork="true")

    assert (done.returncode, "from a fork" in done.stderr) == (2, True)


def test_inputs_arrive_as_text(echo):
    text = "$(touch made) `touch made`; \"a' *"

    done = run_gate(echo, candidates=f" {text}\r\n\n--help", model=text, dry_run="true")

    *arguments, hub, embeddings = done.stdout.splitlines()[7:]
    assert arguments == [f"--model={text}", "--dry-run", "--require-policy", "--", text, "--help"]
    assert not Path("made").exists()
    assert [step for step in STEPS.values() if "${{" in step.get("run", "")] == []
    kept = STEPS["restore"]["with"]["path"].replace("${{ runner.temp }}", str(Path.cwd()))
    assert Path(hub).parent == Path(embeddings).parent == Path(kept)


def test_a_stored_version_is_gated(echo):
    arguments = run_gate(echo, model_uri="models:/m@champion").stdout.splitlines()

    assert [arguments[0], *arguments[7:9]] == ["gate", "--", "models:/m@champion"]


@pytest.mark.parametrize(
    "inputs", [{"dry_run": "yes"}, {"require_policy": ""}, {"model_uri": "x", "promote": "a"}]
)
def test_unclear_inputs_run_nothing(echo, inputs):
    done = run_gate(echo, **inputs)

    assert (done.returncode, done.stdout) == (2, "")


def test_the_gitlab_jobs_are_real_commands_that_require_a_policy():
    jobs = yaml.safe_load((ROOT / "ci/gitlab.yml").read_text())
    shared = jobs.pop(".candor")
    for job in jobs.values():
        _, command, *arguments = shlex.split(*job["script"])
        given = commands.commands[command].make_context(command, arguments).params
        assert given["require_policy"]
        assert given["junit"] == shared["artifacts"]["reports"]["junit"]
    assert len(jobs) == 2


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint on the PATH")
def test_actionlint():
    shutil.copytree(ROOT / ".github", ".github")
    Path(".git").mkdir()
    workflows = Path(".github/workflows")
    # As a local action, so that its inputs and outputs are checked too.
    template = (ROOT / "ci/github.yml").read_text()
    local = re.sub(r"OWNER/candor-registry/(\S+)@main", r"./\1", template)
    (workflows / "template.yml").write_text(local)
    # actionlint reads no action's steps, so they are put in a workflow.
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    outputs = {name: each["value"] for name, each in ACTION["outputs"].items()}
    job = {"runs-on": "ubuntu-latest", "outputs": outputs, "steps": ACTION["runs"]["steps"]}
    steps = {"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"action": job}}
    (workflows / "steps.yml").write_text(yaml.safe_dump(steps, width=1000))

    done = subprocess.run(["actionlint", "-verbose"], capture_output=True, text=True)

    assert done.returncode == 0, done.stdout
    assert "in 4 files" in done.stderr
