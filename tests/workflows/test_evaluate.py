import json
from pathlib import Path

import mlflow
import numpy as np
import pytest

from candor_registry import candor_score, evaluate


def versions(client, model="m"):
    found = client.search_model_versions(f"name = '{model}'")
    return sorted(found, key=lambda version: int(version.version))


def aliases(client):
    return {name: int(number) for name, number in client.get_registered_model("m").aliases.items()}


def test_without_a_model_nothing_touches_mlflow(cli, study, encoders):
    study.configure(model=None)

    finished = cli("evaluate", encoders.sharp)

    assert finished.notice("no_model") in finished.out
    assert finished.out.endswith(
        "Verdict: pass. Every gated finding is supported. 2 caveats apply.\n"
    )
    assert "96/96" in finished.err
    assert not list(study.folder.glob("ml*"))


@pytest.mark.slow
def test_what_is_logged(cli, study, encoders, client):
    result = cli("evaluate", encoders.blind, encoders.sharp, "--json", "-", expect=1).json

    assert (result["schema"], result["verdict"]) == (1, "blocked")
    blind, sharp = result["candidates"]
    assert (blind["model"], blind["version"], blind["blocking"]) == ("m", "1", ["Red"])
    assert blind["findings"]["Red"].items() >= {"score": 0.5, "status": "failed"}.items()
    assert (sharp["verdict"], sharp["findings"]["Red"]["positive_patients"]) == ("pass", 8)

    tags = versions(client)[0].tags
    assert json.loads(tags.pop("candor.record"))["schema"] == 2
    assert tags == {
        "candor.score.Red": "0.5000",
        "candor.score.Blue": "0.5000",
        "candor.gate": "blocked",
        "candor.blocking": "Red",
        "candor.caveats": "ungated_weak,training_unchecked",
        "candor.encoder": f"blind@{blind['revision']}",
    }
    run = client.get_run(versions(client)[1].run_id)
    red, blue = sharp["findings"].values()
    assert (run.info.run_id, run.info.status) == (sharp["run_id"], "FINISHED")
    assert run.data.metrics == {
        "candor/Red": red["score"],
        "candor/Blue": blue["score"],
        "candor_upper/Red": red["upper"],
        "candor_upper/Blue": blue["upper"],
        "candor_worst": red["score"],
        "candor_mean": red["score"],
        "candor_passed": 1,
    }
    assert run.data.params.items() >= {"encoder": "sharp", "pooling": "default"}.items()
    policy = json.loads(client.get_registered_model("m").tags["candor.policy"])
    assert run.inputs.dataset_inputs[0].dataset.digest == policy["data"]["fingerprint"]
    logged = f"{run.info.artifact_uri}/candor"
    stored = mlflow.artifacts.load_dict(f"{logged}/result.json")["candidates"]
    assert stored == [sharp | {"pairing": None}]  # which is in a file of its own
    checks = mlflow.artifacts.load_dict(f"{logged}/data_checks.json")
    assert checks["success"]
    assert {each["rows"] for each in checks["results"]} == {96}


def test_no_patient_id_or_image_name_is_logged_or_printed(cli, study, encoders, client):
    finished = cli("evaluate", encoders.sharp)

    stored = [study.folder / "registry.db", *(study.folder / "mlruns").rglob("*.*")]
    everything = b"".join(file.read_bytes() for file in stored)
    everything += (finished.out + finished.err).encode()
    assert b"secret0" not in everything
    assert b"000.png" not in everything


@pytest.mark.slow
def test_the_version_carries_its_files_and_gives_the_scored_vectors(cli, study, encoders, client):
    folder = study.copy_of(encoders.sharp)
    study.configure(candidates=[{"encoder": "sharp", "resize": "full"}])
    result = cli("evaluate", "--promote", "champion", "--json", "-").json
    folder.rename("gone")

    served = mlflow.pyfunc.load_model("models:/m@champion").predict(study.table[["path"]])

    score = candor_score(served, study.table.Blue, patients=study.table.patient_id).score
    assert score == pytest.approx(result["candidates"][0]["findings"]["Blue"]["score"], abs=1e-6)
    (shard,) = Path("cache/embeddings").rglob("*.npz")
    np.testing.assert_allclose(np.sort(served, 0), np.sort(np.load(shard)["vectors"], 0), atol=1e-6)
    assert not {file.suffix for file in Path("mlruns").rglob("*")} & {".pkl", ".py", ".bin"}
    assert cli("evaluate", "models:/m/1", "--json", "-").json["candidates"][0]["version"] == "1"


@pytest.mark.slow
def test_running_again_reuses_the_version_and_leaves_no_stale_tag(cli, study, encoders, client):
    study.configure(findings={"Red": None, "Hidden": {"gate": True}})
    cli("evaluate", encoders.sharp, expect=1)
    client.set_model_version_tag("m", "1", "owner", "imaging")
    study.configure(findings=["Red", "Blue"])
    cli("register")

    assert "Embedding" not in cli("evaluate", encoders.sharp).err

    (version,) = versions(client)
    assert version.tags.keys() == {
        "owner",
        "candor.caveats",
        *(f"candor.{key}" for key in ("score.Red", "score.Blue", "gate", "encoder", "record")),
    }
    assert version.tags["candor.gate"] == "pass"
    metrics = client.get_run(version.run_id).data.metrics
    assert np.isnan(metrics["candor/Hidden"])
    assert f"{metrics['candor/Blue']:.4f}" == version.tags["candor.score.Blue"]


@pytest.mark.slow
def test_other_settings_or_changed_files_make_another_version(cli, study, encoders, client):
    cli("evaluate", encoders.sharp)
    study.configure(candidates=[{"encoder": str(encoders.sharp), "resize": "pad"}])
    cli("evaluate")
    location = client.get_model_version_download_uri("m", "2").removeprefix("file://")
    Path(location, "requirements.txt").write_text("something-else")

    assert "its files changed" in cli("evaluate").err
    assert len(versions(client)) == 3


@pytest.mark.slow
def test_promotion_takes_the_best_and_keeps_a_holder_that_is_as_good(cli, study, encoders, client):
    study.save(study.table.assign(Blue=study.table.Blue.where(study.table.index % 11 > 0, 0)))
    study.configure(findings={"Blue": {"gate": True}})
    scored = cli("evaluate", encoders.sharp, encoders.keen, "--json", "-").json["candidates"]
    better, worse = sorted(scored, key=lambda each: each["findings"]["Blue"]["score"])
    assert better["findings"]["Blue"]["score"] < worse["findings"]["Blue"]["score"]
    folder = {"sharp": encoders.sharp, "keen": encoders.keen}

    def promote(*candidates, extra=(), expect=0):
        named = [folder[each["encoder"]] for each in candidates]
        command = ["evaluate", encoders.blind, *named, "--promote", "champion", "--json", "-"]
        return cli(*command, *extra, expect=expect).json["promotion"]

    assert promote(better, extra=["--require", "all"], expect=1) is None
    assert promote(worse)["outcome"] == "promoted"
    assert promote(worse, better, extra=["--dry-run"])["outcome"] == "would_promote"
    assert aliases(client) == {"champion": int(worse["version"])}
    assert promote(worse, better)["outcome"] == "promoted"
    assert promote(worse)["outcome"] == "kept"
    assert aliases(client) == {"champion": int(better["version"])}


def test_a_failed_candidate_keeps_the_others_and_stops_promotion(cli, study, encoders, client):
    command = ["evaluate", "./nowhere", encoders.sharp, "--promote", "champion", "--json", "-"]

    result = cli(*command, expect=2).json

    assert [result["verdict"], *(each["verdict"] for each in result["candidates"])] == [
        "error",
        "error",
        "pass",
    ]
    assert (len(versions(client)), aliases(client)) == (1, {})


def test_a_dry_run_uses_the_stored_policy_and_writes_nothing(cli, study, encoders, client):
    study.configure(findings={"Hidden": {"gate": True}, "Red": None})
    cli("register")
    study.configure(findings=[])
    before = Path("registry.db").read_bytes()

    result = cli("evaluate", encoders.sharp, "--dry-run", "--json", "-", expect=1).json

    assert result["candidates"][0]["blocking"] == ["Hidden"]
    assert Path("registry.db").read_bytes() == before


def test_reading_never_creates_the_default_database(cli, study, encoders):
    assert cli("evaluate", encoders.sharp, "--dry-run").notice("no_policy").subject == "m"
    assert "has no policy" in cli("evaluate", encoders.sharp, "--require-policy", expect=2).err
    assert "no registered model 'm'" in cli("gate", "models:/m/1", expect=2).err
    assert not list(study.folder.glob("ml*"))


def test_ready_made_embeddings_are_a_run_and_nothing_more(cli, study, encoders, client):
    np.save("mine.npy", study.table[["Red", "Blue"]].assign(one=1).to_numpy(np.float32))
    Path("images").rename("away")

    (candidate,) = cli("evaluate", "mine.npy", "--json", "-").json["candidates"]

    assert (candidate["version"], candidate["verdict"]) == (None, "pass")
    assert client.get_run(candidate["run_id"]).data.metrics["candor/Red"] < 0.1
    assert client.search_registered_models() == []

    Path("away").rename("images")
    cli("evaluate", "mine.npy", encoders.blind, "--promote", "champion", expect=1)
    assert aliases(client) == {}
    cli("evaluate", "mine.npy")
    assert (
        "patients: 48 -> not set" in cli("evaluate", "mine.npy", "--patient", "none", expect=2).err
    )


def test_undefined_numbers_are_null_and_block(cli, study, encoders, client):
    study.save(study.table.assign(Red=0))

    (candidate,) = cli("evaluate", encoders.sharp, "--json", "-", expect=1).json["candidates"]

    red = candidate["findings"]["Red"]
    assert (red["score"], red["upper"], red["status"]) == (None, None, "too_few")
    assert "candor.score.Red" not in versions(client)[0].tags


@pytest.mark.slow
def test_names_stay_text(cli, study, encoders, client):
    name, model = "[bold]Nodule[/] (calcified), <5 mm", """it's "m" 100%"""
    study.save(study.table.rename(columns={"Red": name}))
    study.configure(findings=[name], model=model)
    client.create_registered_model("it_s _m_ 100_")
    client.create_model_version("it_s _m_ 100_", "s3://bucket/other")

    for _ in range(2):
        printed = cli("evaluate", encoders.sharp).out
        assert name in printed
        assert f"{model} version 1" in printed


def test_a_result_without_patients_says_so(cli, study, encoders, client):
    for command in (["evaluate", encoders.sharp, "--patient", "none"], ["gate", "models:/m/1"]):
        finished = cli(*command)
        assert finished.notice("no_patients") in finished.out


@pytest.mark.slow
def test_a_near_copy_is_noted_only_in_the_run_of_the_candidate_that_saw_it(cli, study, client):
    vectors = np.random.default_rng(0).normal(size=(96, 16))
    np.save("clean.npy", vectors)
    vectors[50] = vectors[0] + 1e-3
    np.save("copied.npy", vectors)
    candidates = ("copied.npy", "clean.npy")

    finished = cli("evaluate", *candidates, "--json", "-", expect=1)
    cli("diagnose", *candidates, "--only", "Red")

    note = finished.notice("near_copies")
    assert (note.subject, note.values["pairs"]) == ("copied.npy", 1)
    assert note in finished.json["notes"]
    for candidate, saw_it in zip(finished.json["candidates"], (True, False), strict=True):
        logged = Path(client.download_artifacts(candidate["run_id"], "candor"))
        for name in ("result.json", "report.html", "diagnosis.json", "diagnosis.html"):
            assert (note in (logged / name).read_text()) == saw_it, name


def test_the_python_api_returns_what_the_json_holds(cli, study, encoders, client):
    study.configure(candidates=[str(encoders.sharp)])

    result = evaluate("candor.yaml")

    assert result.candidates[0].findings["Red"].status == "supported"
    assert result.to_dict()["candidates"] == cli("evaluate", "--json", "-").json["candidates"]


@pytest.mark.slow
def test_a_version_is_scored_only_as_it_decodes(cli, study, encoders, client):
    cli("evaluate", encoders.sharp)
    study.configure(data={"labels": "labels.csv", "patient": "patient_id", "bits": 12})
    cli("register")

    assert "with another data.bits, so" in cli("evaluate", "models:/m/1", expect=2).err
    for _ in range(2):
        assert "m version 2" in cli("evaluate", encoders.sharp).out
