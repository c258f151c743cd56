"""A block is not undone by deleting, copying or saving again, with or without the server."""

import json
from pathlib import Path

import pytest
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from candor_registry import evaluate, module_candidate
from candor_registry.gate.facts import facts_in, open_readable
from candor_registry.gate.schema import facts, tags
from candor_registry.gate.schema.record import Record
from candor_registry.gate.signing.trust import Signer, Trust
from tests import samples
from tests.faults.support import writes_through
from tests.registry.support import listing, scoring_at_chance, with_edited_config

UNTIL = ("--reason", "agreed", "--until", "2999-01-01")


def overlaps(finished):
    return [each["training_overlap"] for each in finished.json["candidates"]]


def copy_to_production(cli):
    cli("register", "--model", "prod", "--from", "m")
    cli("promote", "models:/m/1", "--to", "prod", "--alias", "live")


def as_released(client, model, number):
    """Leave a version as the last release stored it: in format 1, and without facts."""
    record = Record.parse(client.get_model_version(model, number).tags[tags.RECORD])
    record = record.model_copy(update=dict.fromkeys(("weights_digest", "caveats", "tries")))
    client.set_model_version_tag(model, number, tags.RECORD, Signer().dump(record))
    for key in client.get_registered_model(model).tags:
        if key.startswith(tags.FACT):
            client.delete_registered_model_tag(model, key)


@pytest.mark.slow
def test_an_overlap_that_never_became_a_version_blocks_later_runs(cli, study, encoders, mlflow):
    admit = {"admit": "passing"}
    study.configure(gate=admit, candidates=[listing(encoders.sharp, overlap=True)])
    cli("evaluate", expect=1)
    declared = {"encoder": str(with_edited_config(encoders.sharp)), "training_patients": "none"}
    study.configure(gate=admit, candidates=[str(encoders.sharp), declared])

    assert overlaps(cli("evaluate", "--dry-run", "--json", "-", expect=1)) == [1, 1]
    assert overlaps(cli("evaluate", "--json", "-", expect=1)) == [1, 1]
    assert mlflow.stock.search_model_versions() == []

    study.configure(gate=admit, candidates=[listing(encoders.sharp, overlap=False)])
    cli("evaluate")
    assert mlflow.verdict("m", 1) == "pass"


@pytest.mark.slow
def test_an_overlap_outlives_its_version_and_the_data(cli, study, encoders, mlflow):
    study.configure(candidates=[listing(encoders.sharp, overlap=True)])
    cli("evaluate", expect=1)
    mlflow.client.delete_model_version("m", "1")
    study.configure(candidates=[str(encoders.sharp)])

    assert overlaps(cli("evaluate", "--json", "-", expect=1)) == [1]
    assert mlflow.verdict("m", 2) == "blocked"

    mlflow.client.delete_model_version("m", "2")
    study.grow(4)
    cli("register")
    assert "with its `training_patients`" in cli("evaluate", expect=1).out


@pytest.mark.slow
def test_a_list_applies_to_a_version_with_the_same_weights(cli, study, encoders, mlflow):
    cli("evaluate", encoders.sharp)
    gone = listing("./gone", overlap=True)
    study.configure(candidates=[listing(with_edited_config(encoders.sharp), overlap=True), gone])

    finished = cli("evaluate", "models:/m/1", encoders.keen, "--json", "-", expect=1)

    assert overlaps(finished) == [1, None]
    assert "gone apply to no candidate" in finished.err
    assert [mlflow.verdict("m", number) for number in (1, 2)] == ["blocked", "pass"]


def test_the_strictest_list_for_the_same_weights_counts(cli, study, encoders, stock):
    cli("evaluate", encoders.sharp)
    entries = [listing("models:/m/1", overlap=True), listing(encoders.sharp, overlap=False)]
    study.configure(candidates=entries)

    assert overlaps(cli("evaluate", encoders.sharp, "--json", "-", expect=1)) == [1]

    Path("overlap.txt").unlink()
    assert "overlap.txt" in cli("evaluate", encoders.sharp, expect=2).err


@pytest.mark.slow
def test_a_list_that_clears_an_overlap_says_so(cli, study, encoders, stock):
    study.configure(candidates=[listing(encoders.sharp, overlap=True)])
    cli("evaluate", expect=1)
    study.configure(model="other", candidates=[listing(encoders.sharp, overlap=False)])

    for flags in (["--dry-run"], []):
        assert cli("evaluate", *flags).notice("overlap_replaced").values == {"overlap": 1}
    assert "overlap_replaced" not in [each.code for each in cli("evaluate").notices]


@pytest.mark.slow
def test_the_overlap_of_a_module_blocks_its_saved_weights(cli, encoders, stock):
    from torchvision.transforms.functional import to_tensor

    cli("evaluate", encoders.sharp)
    file = listing("", overlap=True)["training_patients"]
    module = module_candidate(samples.tiny_timm(1), to_tensor, training_patients=file)
    data = {"labels": "labels.csv", "patient": "patient_id"}

    assert evaluate({"model": "m", "data": data, "candidates": [module]}).verdict == "blocked"
    assert stock.verdict("m", 1) == "blocked"


@pytest.mark.slow
@pytest.mark.parametrize("cause", ["scores", "overlap"])
def test_a_copy_stays_blocked_whatever_becomes_of_its_original(cli, study, encoders, mlflow, cause):
    cli("evaluate", encoders.sharp)
    location = mlflow.stock.get_model_version_download_uri("m", "1")
    mlflow.client.delete_model_version("m", "1")
    assert not mlflow.client.create_model_version("m", location).run_id
    cli("evaluate", "models:/m/2")
    cli("register", "--model", "prod", "--from", "m")
    cli("promote", "models:/m/2", "--to", "prod", "--alias", "live")

    if cause == "overlap":
        study.configure(candidates=[listing(encoders.sharp, overlap=True, resize="pad")])
        finished = cli("evaluate", expect=1)
    else:
        with scoring_at_chance():
            finished = cli("evaluate", "models:/m/2", expect=1)

    assert finished.notice("blocked_but_promoted").subject == "models:/prod/1"
    assert mlflow.stock.get_model_version("prod", "1").tags[tags.VERDICT] == "blocked"
    assert mlflow.verdict("prod", 1) == "blocked"
    mlflow.client.delete_model_version("m", "2")
    assert mlflow.verdict("prod", 1) == "blocked"
    mlflow.client.delete_registered_model("m")
    assert mlflow.verdict("prod", 1) == "blocked"
    cli("audit", expect=1)


@pytest.mark.slow
def test_the_advice_for_a_blocked_copy_works_beside_the_originals_config(cli, encoders, stock):
    cli("evaluate", encoders.sharp)
    copy_to_production(cli)
    with scoring_at_chance():
        cli("evaluate", encoders.sharp, expect=1)

    (blocked,) = cli("gate", "models:/prod/1", "--json", "-", expect=1).json["candidates"]
    cli(*blocked["next_steps"][0].split("`")[1].split()[1:])

    assert stock.verdict("prod", 1) == "pass"


@pytest.mark.slow
def test_a_block_that_cannot_reach_a_copys_model_raises_an_alarm(cli, encoders, stock):
    cli("evaluate", encoders.sharp)
    copy_to_production(cli)

    def denied_in_production(name, arguments, write):
        if arguments[:1] == ("prod",):
            raise MlflowException("Permission denied", "PERMISSION_DENIED")
        return write()

    with scoring_at_chance(), writes_through(denied_in_production):
        finished = cli("evaluate", encoders.sharp, expect=1)

    assert finished.notice("block_not_shared").subject == "prod"
    assert stock.verdict("prod", 1) == "blocked"


@pytest.mark.slow
def test_an_overlap_blocks_the_versions_of_the_last_release(cli, study, encoders, stock):
    cli("evaluate", encoders.sharp)
    as_released(stock.client, "m", "1")
    for overlap, verdict in ((True, "blocked"), (False, "pass")):
        study.configure(candidates=[listing(encoders.sharp, overlap=overlap, resize="pad")])
        cli("evaluate", expect=int(overlap))

        assert stock.verdict("m", 1) == verdict


@pytest.mark.slow
def test_an_overlap_from_the_last_release_becomes_a_fact(cli, study, encoders, stock):
    study.configure(candidates=[listing(encoders.sharp, overlap=True)])
    cli("evaluate", expect=1)
    as_released(stock.client, "m", "1")
    study.configure()
    cli("evaluate", encoders.sharp, expect=1)
    stock.client.delete_model_version("m", "1")

    assert overlaps(
        cli("evaluate", with_edited_config(encoders.sharp), "--json", "-", expect=1)
    ) == [1]


@pytest.mark.slow
@pytest.mark.parametrize("prefix", [facts.SCORES, facts.TRAINING])
def test_a_fact_that_cannot_be_read_blocks_until_it_is_repaired(
    cli, study, encoders, stock, prefix
):
    study.configure(candidates=[listing(encoders.sharp, overlap=False)])
    cli("evaluate")
    ((key, text),) = stock.tags("m", prefix).items()

    stock.client.set_registered_model_tag("m", key, json.dumps({**json.loads(text), "schema": 9}))
    assert stock.verdict("m", 1) == "blocked"
    assert "Upgrade" in cli("evaluate", expect=3).err

    stock.client.set_registered_model_tag("m", key, text[:-9])
    assert stock.verdict("m", 1) == "blocked"
    assert "writes that tag again" in cli("evaluate", "--model", "other", expect=3).err
    cli("evaluate")
    assert stock.verdict("m", 1) == "pass"


@pytest.mark.slow
def test_long_scores_are_stored_in_parts(cli, encoders, mlflow, monkeypatch):
    cli("register")
    monkeypatch.setattr(tags, "_PART_LENGTH", 700)
    cli("evaluate", encoders.sharp)
    first = mlflow.tags("m")
    cli("evaluate", encoders.sharp)

    assert len(first) == len(mlflow.tags("m")) > 2
    assert len(first.keys() & mlflow.tags("m").keys()) == 1
    assert mlflow.verdict("m", 1) == "pass"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("loss", "waiver_format"), [("withdrawn", 2), ("deleted", 2), ("withdrawn", 1)]
)
def test_a_copy_loses_the_waiver_that_its_original_loses(
    cli, encoders, mlflow, loss, waiver_format
):
    key = tags.waiver_tag("Red")
    cli("evaluate", encoders.blind, expect=1)
    cli("waive", "models:/m/1", "--finding", "Red", *UNTIL)
    if waiver_format == 1:
        fields = json.loads(mlflow.client.get_model_version("m", "1").tags[key])
        del fields["issued_on"]
        mlflow.client.set_model_version_tag("m", "1", key, json.dumps({**fields, "schema": 1}))
    copy_to_production(cli)
    assert mlflow.verdict("prod", 1) == "pass"

    if loss == "withdrawn":
        mlflow.client.delete_model_version_tag("m", "1", key)
    else:
        mlflow.client.delete_model_version("m", "1")

    assert mlflow.verdict("prod", 1) == "blocked"
    assert "needs a waiver of its own" in cli("audit", expect=1).out
    assert cli("gate", "models:/prod/1", expect=1).notice("waiver_lapsed").subject == "Red"
    cli("waive", "models:/prod/1", "--finding", "Red", *UNTIL)
    assert mlflow.verdict("prod", 1) == "pass"


@pytest.mark.slow
def test_a_waiver_outlasts_a_rename_and_an_extension(cli, encoders, stock):
    def waive(model, until):
        cli("waive", f"models:/{model}/1", "--finding", "Red", "--reason", "ok", "--until", until)

    cli("evaluate", encoders.blind, expect=1)
    waive("m", "2998-01-01")
    copy_to_production(cli)
    original = stock.client.get_model_version("m", "1")
    cli("register", "--model", "by-hand", "--from", "m")
    stock.client.create_model_version("by-hand", original.source, tags=original.tags)
    stock.client.rename_registered_model("m", "renamed")

    def verdicts():
        return [stock.verdict(model, 1) for model in ("renamed", "prod", "by-hand")]

    assert verdicts() == ["pass"] * 3
    waive("renamed", "2999-01-01")
    assert verdicts() == ["pass"] * 3
    waive("renamed", "2997-01-01")
    assert verdicts() == ["pass", "blocked", "blocked"]


@pytest.mark.slow
def test_facts_are_signed_and_signed_again(cli, study, encoders, stock, monkeypatch):
    for name, role in (("admin", "admin"), ("old", "score"), ("new", "score")):
        cli("keygen", "--out", name, "--role", role)

    def use(signer, *trusted):
        Path("trusted").write_text("".join(Path(n, "candor.pub").read_text() for n in trusted))
        monkeypatch.setenv("CANDOR_TRUSTED_KEYS", "trusted")
        monkeypatch.setenv("CANDOR_SIGNING_KEY", f"{signer}/candor.key")

    use("admin", "admin")
    cli("register")
    use("old", "admin", "old")
    study.configure(candidates=[listing(encoders.sharp, overlap=False)])
    cli("evaluate")
    use("new", "admin", "old", "new")

    assert "Signed 3 documents" in cli("resign").out

    use("new", "admin", "new")
    stored = facts_in("m", stock.tags("m", tags.FACT))
    assert len(open_readable(stored, Trust.from_environment())) == 2


@pytest.mark.slow
def test_audit_reads_only_the_versions_that_are_promoted(cli, encoders, stock, monkeypatch):
    cli("evaluate", encoders.sharp, "--promote", "champion")
    for _ in range(5):
        stock.client.copy_model_version("models:/m/1", "m")
    locate, located = MlflowClient.get_model_version_download_uri, []

    def noting(client, name, number):
        located.append(number)
        return locate(client, name, number)

    monkeypatch.setattr(MlflowClient, "get_model_version_download_uri", noting)
    cli("audit")

    assert located == ["1", "6"]
