"""Every distinct encoder that is scored on a model's data is one try."""

import shutil

import numpy as np
import pytest

from candor_registry.gate.schema import facts, tags
from candor_registry.gate.schema.record import Record
from candor_registry.gate.tries import TryCounter
from candor_registry.identity import EncoderIdentity
from candor_registry.registry.client import open_registry
from candor_registry.registry.tries import store_tries
from tests.faults.support import writes_through
from tests.registry.test_facts import as_released, copy_to_production


def good_vectors(study, seed):
    """Write a file of embeddings that passes, and return its name."""
    noise = np.random.default_rng(seed).normal(0, 0.05, (len(study.table), 2))
    np.save(f"{seed}.npy", np.eye(2)[study.table["Red"]] + noise)
    return f"{seed}.npy"


def verdicts(finished):
    return [each["verdict"] for each in finished.json["candidates"]]


def tries_of(client, model, number):
    tries = Record.parse(client.get_model_version(model, number).tags[tags.RECORD]).tries
    return tries.number, tries.total


def test_the_budget_holds_within_a_run_without_a_model(cli, study):
    study.configure(model=None, gate={"max_tries": 2})
    files = [good_vectors(study, seed) for seed in (1, 2, 3)]
    files.insert(0, shutil.copy(files[0], "renamed.npy"))

    assert verdicts(cli("evaluate", *files, "--json", "-", expect=1)) == [*["pass"] * 3, "blocked"]


@pytest.mark.parametrize("model", [None, "m"])
def test_a_budget_that_no_policy_keeps_says_so(cli, study, client, model):
    study.configure(model=model, gate={"max_tries": 2})
    file = good_vectors(study, 1)

    assert cli("evaluate", file).notice("tries_not_stored")
    cli("register", "--model", "m")
    codes = [each.code for each in cli("evaluate", file, "--model", "m").notices]
    assert "tries_not_stored" not in codes


@pytest.mark.slow
def test_the_budget_holds_across_runs(cli, study, encoders, mlflow):
    study.configure(gate={"max_tries": 3})
    files = [good_vectors(study, seed) for seed in range(3)]
    cli("evaluate", files[0], encoders.blind, expect=1)
    mlflow.client.delete_model_version("m", "1")

    dry = cli("evaluate", *files[1:], "--dry-run", "--json", "-", expect=1)
    assert (verdicts(dry), len(mlflow.tags("m", facts.TRY))) == (["pass", "blocked"], 2)

    cli("evaluate", encoders.sharp)
    later = cli("evaluate", encoders.keen, *files[:2], "--json", "-", expect=1)
    assert verdicts(later) == ["blocked", "pass", "blocked"]
    assert [mlflow.verdict("m", number) for number in (2, 3)] == ["pass", "blocked"]
    assert [tries_of(mlflow.client, "m", number) for number in "23"] == [(3, 3), (4, 5)]

    study.grow(4)
    cli("register")
    cli("evaluate", encoders.keen)


@pytest.mark.slow
def test_released_versions_count_and_a_copy_keeps_its_place(cli, encoders, stock):
    cli("evaluate", encoders.blind, expect=1)
    as_released(stock.client, "m", "1")
    cli("evaluate", encoders.sharp)
    cli("register", "--model", "prod", "--from", "m")
    stock.client.copy_model_version("models:/m/2", "prod")

    cli("evaluate", "models:/prod/1", "--model", "prod")
    cli("evaluate", encoders.blind, expect=1)

    assert tries_of(stock.client, "m", "2") == tries_of(stock.client, "prod", "1") == (2, 2)
    assert tries_of(stock.client, "m", "1") == (1, 2)


@pytest.mark.slow
def test_later_tries_count_in_todays_verdict(cli, study, encoders, stock):
    cli("evaluate", encoders.sharp)
    copy_to_production(cli)
    cli("evaluate", good_vectors(study, 1), good_vectors(study, 2))

    with open_registry() as registry:
        decisions = [registry.judge(registry.version(name, "1")) for name in ("m", "prod")]
    assert [each.tries for each in decisions] == [3, 1]


@pytest.mark.parametrize("rival_before_write", [0, 1])
@pytest.mark.parametrize("rival", ["other", "same"])
def test_two_runs_at_once_never_share_a_number(mlflow, rival_before_write, rival):
    mlflow.client.create_registered_model("m")
    numbers, writes = {}, []

    def claim(weights):
        counter, identity = TryCounter("data"), EncoderIdentity(weights, {})
        counter.count(identity)
        with open_registry() as registry:
            store_tries(registry, "m", counter)
        numbers[weights] = counter.count(identity).number

    def hook(name, arguments, write):
        if len(writes) == rival_before_write:
            claim(rival)
        writes.append(name)
        return write()

    with writes_through(hook):
        claim("same")

    assert sorted(numbers.values()) == ([1, 2] if rival == "other" else [1])
