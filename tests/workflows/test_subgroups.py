"""Subgroups and `--promote`'s comparison, through the commands."""

from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from candor_registry import evaluate
from candor_registry.errors import InputError
from candor_registry.workflows import evaluate as workflow
from tests.faults.support import with_record

DATA = {"labels": "labels.csv", "patient": "patient_id"}
UNTIL = ("--reason", "agreed", "--until", "2999-01-01")


@pytest.mark.parametrize("seed", range(3))
def test_a_subgroups_score_is_that_of_a_run_on_its_rows(seed):
    rng, count = np.random.default_rng(seed), 300
    table = {
        "patient_id": rng.integers(0, 150, count),
        "view": rng.choice(["AP", "PA", "LL"], count, p=[0.5, 0.45, 0.05]),
        "age": rng.integers(20, 90, count),
        "A": rng.choice(["0", "1", "-1"], count, p=[0.6, 0.3, 0.1]),
    }
    pd.DataFrame(table).to_csv("labels.csv", index=False)
    np.save("vectors.npy", rng.normal(size=(count, 4)))

    def scored(**data):
        config = {"data": {**DATA, "site": "view", **data}, "findings": ["A"]}
        return evaluate({**config, "candidates": ["vectors.npy"]}).candidates[0].findings["A"]

    found = scored(subgroups={"age": {"bins": [50]}, "view": "view"}).by_subgroup

    for name, where in (("age=under 50", {"age": {"max": 49}}), ("view=PA", {"view": "PA"})):
        own, alone = asdict(found[name]), asdict(scored(where=where))
        shared = own.keys() & alone.keys() - {"gated"}
        assert {key: own[key] for key in shared} == pytest.approx(
            {key: alone[key] for key in shared}
        )


@pytest.fixture
def by_ward(study):
    """Red shows in the north ward. In the south ward, its labels go to other images."""
    study.grow(144)
    table = study.table.assign(ward=["north"] * 204 + ["south"] * 36)
    table.loc[204:, "Red"] = [int(index % 6 == 1) for index in range(36)]
    study.save(table)
    return study


@pytest.mark.slow
def test_a_subgroup_is_reported_freely_and_gated_by_the_policy(cli, client, by_ward, encoders):
    findings = {"Red": {"max_score": 0.4}}
    by_ward.configure(findings=findings, gate={"confidence": 0.5})
    cli("evaluate", encoders.sharp)
    reported = cli("evaluate", encoders.sharp, "--subgroup", "ward", "--json", "-").json

    assert "weak_subgroup" in [each["code"] for each in reported["candidates"][0]["caveats"]]

    by_ward.configure(findings=findings, gate={"subgroups": "none_failed"})
    assert "has no subgroups" in cli("register", expect=2).err
    cli("register", "--subgroup", "ward")

    assert "Red in ward=south" in cli("gate", "models:/m/1", expect=1).out
    assert "Add it to `data.subgroups`" in cli("evaluate", encoders.sharp, expect=2).err
    assert "To stop gating it" in cli("register", expect=2).err
    wrong = cli("waive", "models:/m/1", "--subgroup", "ward=east", *UNTIL, expect=2)
    assert "ward=north, ward=south" in wrong.err

    cli("waive", "models:/m/1", "--subgroup", "Ward = South", "--by", "QA board", *UNTIL)

    [waiver] = cli("gate", "models:/m/1", "--json", "-").json["candidates"][0]["waivers"]
    assert (waiver["finding"], waiver["subgroup"], waiver["by"]) == (None, "ward=south", "QA board")


@pytest.mark.slow
def test_rescore_finds_a_version_that_passed_in_its_own_subgroups(cli, client, study, encoders):
    def register(*flags):
        study.save(study.table.assign(ward=np.arange(len(study.table)) // 12 % 2))
        cli("register", *flags)

    study.configure(data={**DATA, "subgroups": ["ward"]}, gate={"subgroups": "none_failed"})
    register()
    cli("evaluate", encoders.sharp)
    study.grow(24)
    register()
    register("--rescore")

    cli("gate", "models:/m/1")


def test_following_another_models_policy_keeps_the_limit_on_regressions(cli, client, study):
    study.configure(model="prod", gate={"max_regression": 0.05})
    cli("register")
    study.configure()
    cli("register")

    cli("register", "--model", "prod", "--from", "m")

    assert '"max_regression":0.05' in client.get_registered_model("prod").tags["candor.policy"]


def test_too_many_scores_for_a_tag_are_refused_before_any_embedding(client, study, encoders):
    copies = {f"F{n}": {"column": "Red"} for n in range(40)}
    study.save(study.table.assign(ward=[n // 4 for n in range(96)]))
    study.configure(
        findings=copies, data={**DATA, "subgroups": ["ward"]}, candidates=[str(encoders.sharp)]
    )

    with pytest.raises(InputError, match="40 findings in 24 subgroups make 960 scores"):
        evaluate(Path("candor.yaml"))


@pytest.fixture
def planted(monkeypatch):
    """Gives each encoder the scores that the test puts under its folder's name."""
    scores, score = {}, workflow.score_source

    def score_as_planted(source, *arguments):
        scored = score(source, *arguments)
        findings = {
            name: each.model_copy(
                update=dict.fromkeys(("score", "positive_rate", "negative_rate"), value)
            )
            for (name, each), value in zip(
                scored.record.findings.items(),
                scores[Path(scored.record.encoder).name],
                strict=True,
            )
        }
        return with_record(scored, findings=findings)

    monkeypatch.setattr(workflow, "score_source", score_as_planted)
    return scores


@pytest.mark.slow
def test_promote_refuses_a_regression_and_a_waiver_allows_it(cli, client, study, encoders, planted):
    planted.update(sharp=(0.05, 0.3), keen=(0.2, 0.1), blind=(0.06, 0.28))
    study.configure(findings={"Red": None, "Blue": {"gate": True}}, gate={"max_regression": 0.05})
    cli("evaluate", encoders.sharp, "--promote", "champion")

    files = ("--markdown", "r.md", "--html", "r.html", "--json", "-")
    refused = cli("evaluate", encoders.keen, "--promote", "champion", *files, expect=1)

    assert "Red scores 0.200, which is 0.150 worse" in refused.notice("promotion_refused")
    for text in (refused.err, Path("r.md").read_text(), Path("r.html").read_text()):
        assert "on Red (+0.150)." in text
        assert text.replace("\\", "").count("max_regression is 0.05") == 1
        assert "95% interval" in text
    comparison = refused.json["comparison"]
    assert (comparison["holder"], comparison["worse"], comparison["untested"]) == (
        "1",
        ["Red"],
        None,
    )
    assert comparison["findings"]["Blue"]["call"] == "better"
    assert "0.150 worse" in cli("promote", "models:/m/2", "--alias", "champion", expect=1).out

    client.delete_registered_model_alias("m", "champion")
    refused = cli("promote", "models:/m/2", "--alias", "champion", expect=1)
    assert "Version 1 held the alias last" in " ".join(refused.out.split())
    refused = cli("evaluate", encoders.keen, "--promote", "champion", "--json", "-", expect=1)
    assert "held the alias last" in refused.notice("promotion_refused")
    client.set_registered_model_alias("m", "champion", "1")

    # The best mean is passed over for the next best, which has no regression.
    cli("evaluate", encoders.keen, encoders.blind, "--promote", "champion")
    assert int(client.get_registered_model("m").aliases["champion"]) == 3

    cli("waive", "models:/m/2", "--finding", "Red", *UNTIL)
    cli("promote", "models:/m/2", "--alias", "champion")
    assert int(client.get_registered_model("m").aliases["champion"]) == 2
