"""`evaluate --promote` with a fault at each of its MLflow writes in turn."""

import json
from itertools import product
from pathlib import Path

import pytest
from mlflow.exceptions import MlflowException

from candor_registry.cli.main import run
from candor_registry.registry.client import open_registry
from candor_registry.registry.versions.integrity import judge_with_files
from tests.faults.support import Snapshot, champion, trained_on_the_data, verdicts, writes_through
from tests.history.support import history_of

pytestmark = pytest.mark.slow  # each test evaluates about a hundred times

COMMAND = ["evaluate", "--promote", "champion", "--json", "result.json"]
FAULTS = ("failure", "lost reply", "kill")


class Killed(BaseException):
    pass


def run_with(fault, place):
    """The writes that were tried, those that landed, the exit code, and the result file."""
    tried, landed = [], []

    def hook(name, arguments, write):
        tried.append((name, *(each for each in arguments if str(each).startswith("candor."))))
        if fault == "kill" and len(tried) > place:
            raise Killed  # at every later write too, so that no clean-up lands
        if fault == "failure" and tried[place : place + 1] == tried[-1:]:
            raise MlflowException("The write failed.")  # however often it is tried
        written = write()
        landed.append((*tried[-1], "FAILED" in arguments))
        if fault == "lost reply" and len(tried) == place + 1:
            raise MlflowException("Read timed out.")
        return written

    with writes_through(hook):
        try:
            code = run(COMMAND)
        except Killed:
            code = None
    return tried, tuple(landed), code, json.loads(Path("result.json").read_text())


def each_fault(start, capsys):
    """Also says whether the registry is left in a state that no earlier fault left."""
    start.restore()
    writes, landed, *_ = run_with(None, 0)
    states = {landed}
    assert len(writes) > 10
    for (place, write), fault in product(enumerate(writes), FAULTS):
        start.restore()
        capsys.readouterr()
        tried, landed, code, result = run_with(fault, place)
        out, err = capsys.readouterr()
        assert tried[place] == write
        assert "Traceback" not in err
        assert "Unexpected" not in err
        assert "Embedding" not in err
        if code is None:
            assert result["verdict"] == "error"
        else:
            (candidate,) = result["candidates"]
            assert candidate["findings"] or candidate["training_overlap"], write
            assert (result["verdict"] == "error") == (code == 3) == ("Error: MLflow at" in err)
            assert f"Verdict: {result['verdict']}" in out
        yield (place, fault, write), code, result, landed not in states
        states.add(landed)


def test_a_first_run(cli, study, encoders, client, capsys):
    study.configure(candidates=[str(encoders.sharp)])
    start = Snapshot()
    cli("evaluate", "--dry-run")

    for write, code, result, is_new in each_fault(start, capsys):
        assert code in (0, 3, None), write
        assert (code == 0) == bool(result["promotion"]), write
        found = history_of().events if champion() else []
        promotions = [each.entry.via for each in found if each.is_promotion]
        if code is None and champion():  # killed at the promotion's entry, or at the table after it
            assert len(promotions) == 1, write
            assert (promotions == ["found"]) == (write[2] == ("create_prompt_version",)), write
        else:
            assert (champion() == "1") == (code == 0) == (len(promotions) == 1), write
        if not is_new:
            continue
        with open_registry() as registry:  # no version is half made
            for version in registry.versions(model) if (model := registry.find_model("m")) else ():
                assert judge_with_files(registry, model, version).passed, write

        cli(*COMMAND)

        assert (verdicts(), champion()) == (["pass"], "1"), write
        version = client.get_model_version("m", "1")
        assert client.get_run(version.run_id).info.status == "FINISHED", write
        assert version.description.startswith("Pass, mean"), write


def test_scoring_again_from_pass_to_block(cli, study, encoders, client, capsys):
    cli("evaluate", encoders.sharp, "--promote", "champion")
    study.configure(candidates=[trained_on_the_data(encoders.sharp)])

    for write, code, result, is_new in each_fault(Snapshot(), capsys):
        place, fault, _ = write
        assert code in (1, 3, None), write
        # The record is the very first write, so no other fault can keep the old pass.
        old_pass_stands = place == 0 and fault != "lost reply"
        assert verdicts() == ["pass" if old_pass_stands else "blocked"], write
        if code is not None:
            (alarm,) = result["alarms"]
            assert "@champion" in alarm
            assert ("still holds its earlier pass" in alarm) == old_pass_stands, write
        if not is_new:
            continue

        cli(*COMMAND, expect=1)

        version = client.get_model_version("m", "1")
        assert (verdicts(), version.tags["candor.gate"]) == (["blocked"], "blocked"), write
        assert client.get_run(version.run_id).data.tags["candor.gate"] == "blocked", write
