"""Wrong input gives one message and exit code 2, and registers nothing."""

import json
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from candor_registry.registry.errors import without_secrets
from candor_registry.workflows import evaluate


def truncate(path):
    Path(path).write_bytes(Path(path).read_bytes()[:100])


def save_with_zero_row(path):
    np.save(path, np.arange(96)[:, None] - np.array([5.0, 5.0]))


CASES = {
    "missing column": (None, ["sharp", "--finding", "Rde"], "Did you mean 'Red'"),
    "missing image": (lambda: Path("images/003.png").unlink(), ["sharp"], "003.png (row 5) is mis"),
    "cut image": (lambda: truncate("images/003.png"), ["sharp"], "003.png is damaged"),
    "unknown encoder": (None, ["timm/no-such-encoder"], "neither a folder nor a Hub repository"),
    "not an encoder": (None, ["images"], "not a saved timm, transformers or open_clip"),
    "cut weights": (lambda: truncate("sharp/model.safetensors"), ["sharp"], "cannot load sharp"),
    "no candidate": (None, [], "No candidate is named"),
    "bad config": (lambda: Path("candor.yaml").write_text("modle: m"), ["sharp"], "'model'?"),
    "absent config": (None, ["sharp", "--config", "other.yaml"], "other.yaml cannot be read"),
    "bad alias": (None, ["sharp", "--promote", "latest"], "cannot be an alias"),
    "empty alias": (None, ["sharp", "--promote", ""], "cannot be an alias"),
    "empty model": (None, ["sharp", "--model", ""], "model: "),
    "short npy": (lambda: np.save("e.npy", np.ones((3, 2))), ["e.npy"], "label file's 96 rows"),
    "pickled npy": (lambda: np.save("e.npy", np.array([{}])), ["e.npy"], "not a .npy file"),
    "zero vector": (lambda: save_with_zero_row("e.npy"), ["e.npy"], "row 7 is all zeros"),
    "promoted npy": (None, ["e.npy", "--promote", "champion"], "cannot be promoted"),
}


@pytest.mark.parametrize("case", CASES)
def test_wrong_input(cli, study, encoders, client, case):
    prepare, arguments, message = CASES[case]
    study.copy_of(encoders.sharp)
    Path("result.json").write_text('{"verdict": "pass"}')
    if prepare:
        prepare()

    finished = cli("evaluate", *arguments, "--json", "result.json", expect=2)

    assert message in finished.err
    assert (finished.err.count("Error:"), finished.out) == (1, "")
    assert json.loads(Path("result.json").read_text())["verdict"] == "error"
    assert client.search_registered_models() == []
    assert [experiment.name for experiment in client.search_experiments()] == ["Default"]


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without CUDA")
def test_cuda_without_a_gpu(cli, study, encoders):
    assert "no cuda device" in cli("evaluate", encoders.sharp, "--device", "cuda", expect=2).err


def test_a_wrong_flag_is_exit_code_2(cli):
    assert "No such option" in cli("evaluate", "--nonsense", expect=2).err


def test_a_server_that_is_down_is_found_before_embedding(cli, study, encoders, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"http://user:hunter2@127.0.0.1:{closed.getsockname()[1]}"
        monkeypatch.setenv("MLFLOW_TRACKING_URI", address)

        message = cli("evaluate", encoders.sharp, expect=3).err

    assert "cannot be reached" in message
    assert "hunter2" not in message
    assert "Embedding" not in message


def test_scores_survive_a_failed_write(cli, study, encoders, client, monkeypatch):
    def fail(*arguments, **options):
        raise MlflowException("the disk is full")

    with monkeypatch.context() as patch:
        patch.setattr(MlflowClient, "create_model_version", fail)
        result = cli("evaluate", encoders.sharp, "--json", "-", expect=3).json

    assert result["candidates"][0]["findings"]["Red"]["status"] == "supported"
    assert client.search_model_versions() == []
    assert "version 1" in cli("evaluate", encoders.sharp).out


@pytest.mark.parametrize(
    ("arguments", "never"),
    [
        (["--help"], {"torch", "great_expectations", "mlflow", "pandas"}),
        (["evaluate", "--help"], {"torch", "great_expectations", "mlflow", "pandas"}),
        (["gate", "models:/m/1"], {"torch", "great_expectations"}),
        (["validate"], {"torch", "mlflow"}),
    ],
)
def test_light_commands_stay_light(cli, study, encoders, client, arguments, never):
    if arguments[0] == "gate":
        cli("evaluate", encoders.sharp)
    script = (
        "import sys; from candor_registry.cli.main import run;"
        f"assert run({arguments!r}) == 0; print(*sys.modules)"
    )

    imported = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()[-1]

    assert never.isdisjoint(imported.split())


def test_a_model_that_exits_does_not_choose_the_exit_code(cli, study, encoders, monkeypatch):
    study.configure(model=None)
    monkeypatch.setattr("candor_registry.encoders.backends.timm_models.load", lambda _: sys.exit(0))

    assert "called sys.exit(0)" in cli("evaluate", encoders.sharp, expect=3).err


@pytest.mark.parametrize(("moment", "code"), [("resolve_candidates", 3), ("overall_result", 1)])
def test_a_policy_that_tightens_during_the_run(
    cli, study, encoders, client, monkeypatch, moment, code
):
    cli("register")
    step = getattr(evaluate, moment)

    def tighten_first(*arguments):
        policy = client.get_registered_model("m").tags["candor.policy"]
        tighter = policy.replace('"min_patients":5', '"min_patients":50')
        client.set_registered_model_tag("m", "candor.policy", tighter)
        return step(*arguments)

    monkeypatch.setattr(evaluate, moment, tighten_first)

    cli("evaluate", encoders.sharp, "--promote", "champion", expect=code)
    assert client.get_registered_model("m").aliases == {}


@pytest.mark.parametrize(
    "address",
    [
        "postgresql://user:ab/hunter2@127.0.0.1/db",
        "postgresql://127.0.0.1/db?sslpassword=hunter2",
        "mssql+pyodbc:///?odbc_connect=UID%3Dme%3BPWD%3Dhunter2",
    ],
)
def test_no_form_of_password_is_shown(address):
    assert "hunter2" not in without_secrets(f"MLflow at {address} failed")
