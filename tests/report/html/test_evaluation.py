import base64
import html
import io
import re
from pathlib import Path

import mlflow
import numpy as np
import pytest
from PIL import Image, PngImagePlugin

from candor_registry import Config, candor_score
from candor_registry.gate.decision import decide
from candor_registry.registry.pages import refresh
from candor_registry.registry.session import RegistrySession
from candor_registry.report import artifacts, evidence
from candor_registry.report.html import evaluation
from candor_registry.report.html.reproducibility import config_text
from candor_registry.results import CandidateResult, Result
from tests.gate import builders

SCRIPT = "<script>alert(1)</script>|=1+1"


def text_of(page, section=None):
    pattern = f'<section id="{section}">(.*?)</section>' if section else "<main>(.*)</main>"
    words = re.sub(r"<[^>]*>", " ", re.search(pattern, page, re.S)[1])
    return " ".join(html.unescape(words).split())


def saved(name="report.html"):
    return Path(name).read_text(encoding="utf-8")


def logged(client, run_id):
    return mlflow.artifacts.load_text(
        f"{client.get_run(run_id).info.artifact_uri}/candor/report.html"
    )


@pytest.fixture
def vectors(study):
    """good.npy sees Red, but for row 2, whose label is wrong. flat.npy sees nothing."""
    good = np.random.default_rng(0).normal(size=(96, 6)) + 9
    good[12::12, 0] -= 18
    np.save("good.npy", good)
    np.save("flat.npy", np.ones((96, 3)))
    return good


def test_the_page_explains_each_candidate_and_repeats_the_run(cli, study, vectors):
    sites = np.where(np.arange(96) < 48, "North", "<b>South</b>")
    table = study.table.assign(ward=sites, kind="secret-cohort")
    study.save(table)
    data = {"labels": str(study.labels), "patient": "patient_id", "site": "ward"}
    study.configure(
        model=None,
        data={**data, "where": {"kind": "secret-cohort"}},
        findings={"Blue": None, SCRIPT: {"column": "Red", "max_score": 0.45}},
    )
    arguments = ("evaluate", "good.npy", "flat.npy", "--html", "report.html", "--json", "-")
    good, flat = first = cli(*arguments, expect=1).json["candidates"]

    page = saved()
    opening = text_of(page).partition("Candidates side by side")[0]
    assert "<h1>1 of 2 candidates passed</h1>" in page
    assert "The best is good.npy It is the only encoder that passes" in opening
    assert "verdict is blocked (exit code 1), because it required every candidate" in opening
    assert "under the policy in this run's config" in opening
    assert "`" not in text_of(page)
    assert flat["reasons"][0] in opening
    score = good["findings"][SCRIPT]
    assert f"{SCRIPT} ✓ {score['score']:.3f} ✕ 0.500" in text_of(page, "candidates")
    assert f"{score['lower']:.3f}\N{EN DASH}{score['upper']:.3f} 8 / 48 supported" in text_of(page)
    per_site = [
        candor_score(vectors[rows], table.Red[rows], patients=table.patient_id[rows]).score
        for rows in (sites == "North", sites != "North")
    ]
    expected = f"North <b>South</b> {SCRIPT} {per_site[0]:.3f} 4 / 24 {per_site[1]:.3f} 4 / 24"
    assert expected in text_of(page, "sites")
    assert f"{SCRIPT} row 2 " in text_of(page, "twins")
    assert re.search(r"(\d+) of \1 checks passed", text_of(page, "checks"))
    for unwanted in ("<script", "<b>South", "<img", "secret", "://", str(study.folder)):
        assert unwanted not in page

    config = html.unescape(re.search(r'<pre id="config">(.*?)</pre>', page, re.S)[1])
    Path("candor.yaml").write_text(config.replace("WITHHELD", "secret-cohort"))
    again = cli("evaluate", "--json", "-", expect=1).json["candidates"]
    assert [each["findings"] for each in again] == [each["findings"] for each in first]


def test_the_config_to_repeat_names_no_folder():
    paths = {key: f"/secret/{key}.csv" for key in ("labels", "images", "suite", "boxes")}

    assert "secret" not in config_text(Config.parse({"data": paths}), [])


def test_the_forest_draws_each_bar_where_its_bounds_are():
    policy = builders.policy({"A": {}, "B": {}, "C": {}})
    nothing = {"score": None, "se": None, "positive_patients": 0, "negative_patients": 0}
    decision = decide(
        policy, builders.record({"A": {}, "B": {"score": 0.48}, "C": nothing}, files=None)
    )

    page = evaluation.report_page(Result("blocked", [CandidateResult.of(decision)]))

    # The axis runs from 0.2 to 0.6.
    bars = np.array(re.findall(r'class="bar" x1="(.*?)%" x2="(.*?)%"', page), float)
    bounds = [(decision.findings[name].lower, decision.findings[name].upper) for name in "AB"]
    assert 0.2 + 0.4 * bars / 100 == pytest.approx(np.array(bounds), abs=1e-4)
    assert 'class="chance" x1="75.00%"' in page
    assert "too few, blocks" in page
    assert not re.search(r"\bnan\b", page)


def test_only_so_much_is_shown_and_what_blocks_comes_first(cli, study, vectors, monkeypatch):
    monkeypatch.setattr(evidence, "MAX_FINDINGS", 1)
    monkeypatch.setattr(evidence, "MAX_SITES", 1)
    study.save(study.table.assign(ward=["secret-alone"] * 2 + ["small"] * 30 + ["large"] * 64))
    study.configure(model=None, findings={"Red": None, "Hidden": {"gate": True}})

    cli("evaluate", "good.npy", "--site", "ward", "--html", "report.html", expect=1)

    shown = text_of(saved(), "sites")
    assert "For 1 of 2 findings" in shown
    assert "The largest 1 of 2 counted sites. large Hidden" in shown


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["evaluate", "good.npy", "--finding", "Rde"], "Rde"),
        (["evaluate", "absent.npy"], "absent.npy"),
        (["evaluate", "good.npy", "--log-pictures"], "--log-pictures needs a model"),
        (["evaluate", "--no-such-flag"], "--no-such-flag"),
        (["gate", "models:/absent/1"], "no registered model"),
    ],
)
def test_an_earlier_pass_does_not_outlive_a_failure(cli, study, vectors, arguments, cause):
    study.configure(model=None)
    Path("report.html").write_text("<main>Pass</main>")

    cli(*arguments, "--html", "report.html", expect=2)

    assert "Pass" not in saved()
    assert cause in text_of(saved())


def test_wrong_requests_are_refused_before_any_work(cli):
    assert "Add --html FILE" in cli("evaluate", "a/b", "--pictures", expect=2).err
    assert "--html cannot write ." in cli("evaluate", "a/b", "--html", ".", expect=2).err


def test_pictures_go_only_where_they_are_asked_for(cli, study, encoders, client):
    comment = PngImagePlugin.PngInfo()
    comment.add_text("comment", "secret name")
    for file in Path("images").iterdir():
        Image.open(file).save(file, pnginfo=comment)
    study.configure(findings=["Red", "Hidden"])

    def pictures(*flags):
        arguments = ("evaluate", encoders.sharp, "--html", "report.html", "--json", "-", *flags)
        run_id = cli(*arguments).json["candidates"][0]["run_id"]
        found = r'<img src="data:image/jpeg;base64,(.*?)" alt="Row (\d+)"'
        return re.findall(found, saved()), re.findall(found, logged(client, run_id))

    local, in_mlflow = pictures("--log-pictures")
    assert (len(local), len(in_mlflow)) == (0, 12)
    assert pictures("--pictures") == (in_mlflow, [])
    for encoded, row in in_mlflow:
        content, original = base64.b64decode(encoded), Image.open(study.table.path[int(row) - 2])
        colours = (
            np.mean(each, axis=(0, 1)) for each in (Image.open(io.BytesIO(content)), original)
        )
        assert next(colours) == pytest.approx(next(colours), abs=2)
        assert b"secret" not in content
    assert len(list(Path("mlruns").rglob("candor_forest?step?[01]?*.png"))) == 2


def test_the_description_and_the_report_show_a_waiver(cli, study, encoders, client):
    def described():
        return client.get_model_version("m", "1").description

    cli("evaluate", encoders.blind, expect=1)
    assert described().startswith("Blocked, mean 0.500: blind\n")
    assert "Blocked by the CANDOR gate, on 1 of 1 gated finding.\n" in described()

    waive = ("waive", "models:/m/1", "--finding", "Red", "--until", "2999-01-01", "--reason")
    cli(*waive, "agreed")
    assert "Passes the CANDOR gate with a waiver and 2 caveats." in described()
    cli("gate", "models:/m/1", "--html", "report.html")
    assert "Waived until 2999-01-01: Red (agreed)" in text_of(saved())
    assert "<code>waived</code>: It needs a waiver to pass." in saved()  # a caveat, so not muted
    assert "failed, waived no better than chance" in text_of(saved())
    assert "✓ Pass" not in saved()
    cli("compare", "--model", "m", "--html", "report.html")
    assert "leads, but passes only by a waiver" in text_of(saved())
    assert "Red (agreed)" in text_of(saved())


def test_no_failure_of_a_report_changes_the_verdict(cli, study, encoders, client, monkeypatch):
    def fail(*_, **__):
        raise RuntimeError("broken")

    run_id = cli("evaluate", encoders.sharp, "--json", "-").json["candidates"][0]["run_id"]
    assert "✓ Pass" in logged(client, run_id)
    top = text_of(logged(client, run_id)).partition("✓ Pass")[0]
    assert re.search(r"Judged on \d{4}-\d\d-\d\d \S+ UTC, under policy 1 of m\. ", top)
    assert "candor-registry gate models:/m/1" in top
    for owner, name in (
        (artifacts, "gather"),
        (evaluation, "render"),
        (RegistrySession, "log_plots"),
        (refresh, "model_lines"),
    ):
        monkeypatch.setattr(owner, name, fail)

    candidates = (encoders.sharp, encoders.keen)
    finished = cli("evaluate", *candidates, "--promote", "champion", "--html", "report.html")

    assert "Could not log the run's plots; the verdict stands" in finished.err
    assert logged(client, run_id) == saved() == evaluation.NO_REPORT
    assert "champion" in client.get_registered_model("m").aliases
    cli("gate", "models:/m/2")
