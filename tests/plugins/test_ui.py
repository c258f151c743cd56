import json

import pytest
from playwright.sync_api import expect

from tests.plugins.browser import metric_by_run_name, page_at, set_alias, watch
from tests.plugins.team import ADMIN, FAILING, Team

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("sqlite")]

SCRIPT = "<script>alert(1)</script>|=1+1"
MARKUP = "1. **a** _b_ [c](http://127.0.0.1/d) www.e.test `f` :tada: @g \\ &amp; <img src=h>"


def test_the_alias_dialog_shows_the_refusal(keyed_servers):
    team = Team(keyed_servers("sqlite"))
    name = team.model()
    number, _ = team.version(name, FAILING)

    with page_at(team.address) as page:
        dialog = set_alias(page, name, number, "champion")
        shown = dialog.get_by_text("CANDOR gate:").inner_text()

    assert shown.endswith("CANDOR gate: Version 1 is blocked (A). Other alias changes were saved.")
    assert team.client.get_registered_model(name).aliases == {}


def test_mlflow_compares_the_candidates_and_shows_the_report(
    keyed_servers, cli, study, encoders, monkeypatch
):
    address = keyed_servers("sqlite")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", address)
    monkeypatch.setenv("CANDOR_SIGNING_KEY", ADMIN.key.text())
    gated = {"column": "Red", "gate": True}
    study.configure(model="shown", findings={"Blue": None, SCRIPT: gated, MARKUP: gated})
    arguments = ("evaluate", encoders.sharp, encoders.blind, "--json", "-")
    sharp, blind = cli(*arguments, expect=1).json["candidates"]
    runs = {each["version"]: each["run_id"] for each in (sharp, blind)}
    experiment = Team(address).client.get_run(blind["run_id"]).info.experiment_id
    expect.set_options(timeout=90_000)

    with page_at(address) as page:
        page.set_viewport_size({"width": 1400, "height": 2400})  # rows are drawn only in view
        trouble = watch(page, address)
        for route in (
            f'compare-model-versions?name="shown"&runs={json.dumps(runs)}',
            f'compare-runs?runs={json.dumps([*runs.values()])}&experiments=["{experiment}"]',
        ):
            page.goto(f"/#/{route}")
            page.get_by_text("2 Versions" if "versions" in route else "2 Runs").wait_for()
            assert metric_by_run_name(page, "candor/Blue") == pytest.approx(
                {each["encoder"]: each["findings"]["Blue"]["score"] for each in (sharp, blind)},
                abs=1e-3,
            )

        page.goto(f"/#/models/shown/versions/{blind['version']}")
        table = page.locator("table", has_text="Upper bound")
        expect(table.locator("td:first-child")).to_have_text([SCRIPT, MARKUP, "Blue"])
        description = table.locator("..")
        caveats = [f"Caveat {each['code']}: {each['text']}" for each in blind["caveats"]]
        expect(description.locator("li")).to_have_text(blind["reasons"] + caveats)
        assert description.locator("a, img, script, em, strong, code, ol").count() == 0
        assert "summary-1" not in description.inner_text()

        run = f"/#/experiments/{experiment}/runs/{blind['run_id']}"
        page.goto(f"{run}/artifacts/candor/report.html")
        report = page.frame_locator("iframe")
        expect(report.locator("h1")).to_contain_text("Blocked")
        expect(report.locator(".forest .blocks th")).to_have_text([SCRIPT, MARKUP])
        expect(report.locator(".forest .blocks .dot").first).to_be_visible()
        assert report.locator("script").count() == 0

    assert trouble == []
