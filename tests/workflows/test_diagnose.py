import json
import re
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.linear_model import LogisticRegression

from candor_registry import Config, InputError
from candor_registry.diagnostics import heads
from candor_registry.encoders import encoder
from tests.encoders.test_own_models import pyfunc, register  # noqa: F401
from tests.faults.support import trained_on_the_data
from tests.report.html.test_evaluation import text_of
from tests.shared_data import reference_scores, shared

ANALYSES = {
    *("unbalanced_rate", "probe_auroc", "random_weights_score", "margin_cap", "selection"),
    *("erasure_retention", "across_candidates", "shortcuts"),
}
DATA = {"labels": "labels.csv", "patient": "patient_id"}


@pytest.fixture(autouse=True)
def one_head(monkeypatch):
    """The eleven take seconds for each finding, and have tests of their own."""
    monkeypatch.setattr(heads, "_new_heads", lambda _: {heads.LINEAR: LogisticRegression()})


def diagnosis_of(document, finding="Red", candidate=0):
    return document["candidates"][candidate]["findings"][finding]["diagnosis"]


def registry_state(client):
    runs = client.search_runs([each.experiment_id for each in client.search_experiments()])
    return (
        client.get_registered_model("m"),
        list(client.search_model_versions()),
        [(run.info, run.data.tags, run.data.params) for run in runs],
        [{k: v for k, v in run.data.metrics.items() if "diagnosis" not in k} for run in runs],
    )


@pytest.mark.slow
def test_it_logs_to_each_candidates_run_and_changes_nothing_else(cli, study, encoders, client):
    np.save("ready.npy", np.random.default_rng(0).standard_normal((96, 4)))
    candidates = (encoders.sharp, encoders.blind, "ready.npy")
    evaluated = cli("evaluate", *candidates, "--json", "-", expect=1).json
    before = registry_state(client)
    # None of the new keys makes another policy, or another version.
    Path("boxes.csv").write_text("path,finding,x,y,w,h\n000.png,Red,2,4,5,6\n")
    dated = {"encoder": str(encoders.sharp), "released": "2021-03", "objective": "none"}
    study.configure(data={**DATA, "boxes": "boxes.csv"}, candidates=[dated])

    finished = cli("diagnose", *candidates, "--only", "red", "--json", "-")

    assert registry_state(client) == before
    assert "Dry run" not in finished.err
    for theirs, ours in zip(evaluated["candidates"], finished.json["candidates"], strict=True):
        for key in ("verdict", "version", "run_id"):
            assert ours[key] == theirs[key]
        red, run = ours["findings"]["Red"], client.get_run(ours["run_id"])
        assert red.items() >= theirs["findings"]["Red"].items()
        assert (red["diagnosis"].keys(), ours["findings"]["Blue"]["diagnosis"]) == (ANALYSES, None)
        for name, each in red["diagnosis"].items():
            assert (each["value"] is None) == bool(each["reason"])
            assert run.data.metrics.get(f"candor_diagnosis/{name}/Red") == each["value"]
        folder = Path(client.download_artifacts(ours["run_id"], "candor"))
        assert diagnosis_of(json.loads((folder / "diagnosis.json").read_text())) == red["diagnosis"]
        assert "secret" not in "".join(file.read_text() for file in folder.glob("diagnosis.*"))
        banner = text_of(
            (folder / "diagnosis.html").read_text().partition("</header>")[0] + "</main>"
        )
        assert re.search(
            r"Judged on [-\d]{10} at \S+ UTC, under policy number 1 of the model m", banner
        )
        assert ("passed the gate" in banner) == (ours["verdict"] == "pass")
        version = f" models:/m/{ours['version']}" if ours["version"] else ""
        assert f"page in MLflow or run candor-registry gate{version} ." in banner
    sharp, blind, ready = (diagnosis_of(finished.json, candidate=index) for index in range(3))
    assert sharp["probe_auroc"]["value"] == pytest.approx(1)
    assert sharp["random_weights_score"]["no_better_than_random"]  # any network sees colour
    assert list(sharp["selection"]["across_candidates"]["heads"]) == ["sharp", "ready.npy"]
    assert "same direction" in blind["probe_auroc"]["reason"]
    assert blind["random_weights_score"]["value"] < 0.2
    assert "without an encoder" in ready["random_weights_score"]["reason"]


def test_without_a_run_it_says_so_and_makes_nothing(cli, study, encoders, client):
    out = cli("diagnose", encoders.sharp, "--only", "Red", "--no-random-weights").out

    assert "no run on this data, so nothing was logged" in out
    assert "Not tested: an untrained copy of the encoder. It is switched off." in out
    assert (client.search_registered_models(), len(client.search_experiments())) == ([], 1)


def test_erasure_finds_a_painted_spot_and_a_second_run_is_all_cached(
    cli, study, encoders, monkeypatch
):
    rng, boxes = np.random.default_rng(0), []
    for row in study.table.itertuples():
        pixels = rng.integers(90, 110, (24, 24, 3), dtype=np.uint8)
        pixels[9:15, 9:15, 0] += np.uint8(140 * row.Red)
        Image.fromarray(pixels).save(row.path)
        boxes.append((row.path, "Red", 9, 9, 6, 6))
        if not row.Red:
            boxes.append((row.path, "Hidden", *rng.integers(0, 19, 2), 6, 6))
    pd.DataFrame(boxes, columns=["path", "finding", *"xywh"]).to_csv("boxes.csv", index=False)
    study.configure(model=None, findings=["Red", "Hidden"])
    command = ("diagnose", encoders.sharp, "--boxes", "boxes.csv", "--json", "-")

    first = cli(*command).json
    monkeypatch.setattr(encoder.Encoder, "__init__", None)
    second = cli(*command).json

    planted, absent = (diagnosis_of(first, name)["erasure_retention"] for name in ("Red", "Hidden"))
    assert (planted["reacts_to_finding"], absent["reacts_to_finding"]) == (True, False)
    assert (planted["images"], planted["value"] < planted["control"] <= 1) == (8, True)
    assert "No model is named, so there is no run to log to." in first["notes"]
    assert second == first


def test_a_candidate_that_was_trained_on_the_data_gets_its_reason_and_no_analysis(
    cli, study, encoders
):
    study.configure(model=None, candidates=[trained_on_the_data(encoders.sharp)])

    finished = cli("diagnose", "--json", "-", "--html", "d.html")

    (candidate,) = finished.json["candidates"]
    assert (candidate["verdict"], candidate["training_overlap"]) == ("blocked", 1)
    assert candidate["reasons"][0] in finished.err
    assert candidate["reasons"][0] in Path("d.html").read_text()


def test_a_pyfunc_version_gets_the_analyses_that_it_can(cli, study, register):  # noqa: F811
    pyfunc(register)

    found = diagnosis_of(cli("diagnose", "models:/m/1", "--only", "Red", "--json", "-").json)

    assert found["probe_auroc"]["value"] == pytest.approx(1)
    for name in ("random_weights_score", "erasure_retention"):
        assert (found[name]["value"], "pyfunc" in found[name]["reason"]) == (None, True)


def test_a_failed_candidate_loses_no_other_and_names_stay_text(cli, study):
    name = "<script>x</script>"
    study.save(study.table.assign(**{name: study.table.Red.where(study.table.index % 5 > 0, -1)}))
    study.configure(model=None, findings=[name], data={**DATA, "patient": "none"})
    np.save("ready.npy", np.random.default_rng(0).standard_normal((96, 4)))

    cli("diagnose", "absent.npy", "ready.npy", "--json", "d.json", "--html", "d.html", expect=2)

    found, page = (
        diagnosis_of(json.loads(Path("d.json").read_text()), name, 1),
        Path("d.html").read_text(),
    )
    assert found["selection"]["positives"] == 6
    assert "leakage is unchecked" in found["shortcuts"]["reason"]
    assert ("&lt;script&gt;" in page, "<script" in page, "nan" in page) == (True, False, False)
    assert (
        "Did you mean"
        in cli("diagnose", "ready.npy", "--only", "script>x", "--html", "d.html", expect=2).err
    )
    assert "No verdict" in Path("d.html").read_text()
    assert "--html cannot write" in cli("diagnose", "ready.npy", "--html", "images", expect=2).err


def test_only_never_hides_a_finding_that_blocks(cli, study):
    study.configure(model=None, findings={"Red": {"gate": True}, "Hidden": {"gate": True}})
    vectors = np.random.default_rng(0).standard_normal((96, 4))
    vectors[:, 0] = 20 * study.table.Red - 10
    np.save("ready.npy", vectors)

    finished = cli("diagnose", "ready.npy", "--only", "Red", "--json", "-", "--html", "d.html")

    (candidate,) = finished.json["candidates"]
    assert candidate["blocking"] == ["Hidden"]
    page = Path("d.html").read_text()
    text = text_of(page)
    for shown in (text, finished.err):
        assert "ready.npy was blocked" in shown
        assert candidate["reasons"][0] in shown
        assert re.search(r"Blocking, but not analysed because of .?--only.?: Hidden", shown)
        assert "0 is perfect and 0.5 is chance" in shown
        assert "the rule in the config, which is not a registered policy" in shown
    assert re.search(r"Hidden \d+ patients with it Blocks .* Red 8 patients with it Meets", text)
    assert "Caveat: The vectors were computed elsewhere" in text
    assert ("`" in text, "<a " in page) == (False, False)


def test_the_page_needs_a_file_of_its_own(cli):
    assert "Give each its own" in cli("diagnose", "--html", "a", "--json", "./a", expect=2).err


def test_release_dates():
    def released(value):
        return Config.parse({"candidates": {"encoder": "a/b", "released": value}}).candidates[0]

    assert released(2023).released == date(2023, 7, 1)
    assert released("2023-04-14").released == date(2023, 4, 14)
    assert released("2023-04").changed() == {}
    for wrong in ("04/05/2023", "2023-13"):
        with pytest.raises(InputError, match="released"):
            released(wrong)


def test_on_chest_x_rays_the_view_is_a_shortcut_to_edema(cli):
    document = cli(
        *("diagnose", shared("reference/nih_cxr.dinov2-small.npy"), "--json", "-"),
        *("--labels", shared("data/nih_cxr/labels.csv"), "--finding", "Edema"),
        *("--patient", "patient_id", "--site", "view"),
    ).json

    found = diagnosis_of(document, "Edema")
    for key, site in (("value", ""), ("with_rules", "view")):
        expected = reference_scores("nih_cxr", "dinov2-small", site)["Edema"]["score"]
        assert found["shortcuts"][key] == pytest.approx(expected, abs=1e-4)
    assert found["probe_auroc"]["across_sites"] > found["probe_auroc"]["value"]
