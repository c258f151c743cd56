"""The guarded server shows its web UI today's verdict, though no command has run."""

import json
import math
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
import requests
from mlflow.server import handlers
from playwright.sync_api import expect

from candor_mlflow import pages
from tests.plugins.browser import metric_by_run_name, page_at, watch
from tests.plugins.conftest import DATABASES, on_server
from tests.plugins.team import ADMIN, FAILING, Team, waiver_text
from tests.registry.pages.support import assert_pages_agree, clock_moved, decisions


def from_ui(team, method, route, **given):
    sent = {"query_string" if method == "GET" else "json": given}
    return team.app.test_client().open(f"/ajax-api/2.0/mlflow/{route}", method=method, **sent).json


def tags_in(entity):
    return {each["key"]: each["value"] for each in entity.get("tags", ())}


def lapsed_model(team):
    """A model whose version shows the pass of a waiver that has since expired."""
    name = team.model()
    number, location = team.version(name, FAILING)
    until = datetime.now(UTC).date() - timedelta(days=1)
    team.client.set_model_version_tag(
        name, number, "candor.waiver.A", waiver_text(location, until=until)
    )
    team.client.set_model_version_tag(name, number, "candor.gate", "pass")
    team.client.update_model_version(name, number, "Mine.")
    return name


@pytest.fixture
def lapsed(keyed):
    return lapsed_model(keyed)


def test_a_versions_page_is_brought_up_to_date_for_the_ui_alone(keyed, lapsed):
    assert keyed.client.get_model_version(lapsed, "1").tags["candor.gate"] == "pass"

    shown = from_ui(keyed, "GET", "model-versions/get", name=lapsed, version="1")["model_version"]

    assert tags_in(shown)["candor.gate"] == "blocked"
    assert shown["description"].startswith("Blocked, mean 0.610: owner/name\n")
    assert shown["description"].endswith("\n\nMine.")


def test_so_is_its_run(keyed, lapsed, client, monkeypatch):
    monkeypatch.setattr(handlers, "_tracking_store", client._tracking_client.store)
    run_id = client.create_run("0", tags={"candor.gate": "pass"}).info.run_id
    keyed.client.set_model_version_tag(lapsed, "1", "candor.run", run_id)

    from_ui(keyed, "GET", "model-versions/get", name=lapsed, version="1")

    run = client.get_run(run_id).data
    assert (run.tags["candor.gate"], run.metrics["candor_passed"]) == ("blocked", 0)


def test_the_models_page_has_the_table_and_no_json(keyed, lapsed):
    (row,) = from_ui(keyed, "GET", "model-versions/search", filter=f"name='{lapsed}'")[
        "model_versions"
    ]
    model = from_ui(keyed, "GET", "registered-models/get", name=lapsed)["registered_model"]
    (listed,) = from_ui(keyed, "GET", "registered-models/search")["registered_models"]

    assert tags_in(row)["candor.gate"] == "blocked"
    assert "candor.record" in tags_in(row)
    assert "candor.score.A" not in tags_in(row)
    assert model["description"].startswith("**No version passes")
    assert set(tags_in(model)) == set(tags_in(listed)) == {"candor.history"}
    assert "candor.policy" in keyed.client.get_registered_model(lapsed).tags


@pytest.mark.parametrize("team", [*map(on_server, DATABASES)], indirect=True)
def test_requests_that_arrive_together_all_get_todays_verdict(team):
    """A page sends several at once, and each finds the same tags to be missing."""
    address = f"{team.address}/ajax-api/2.0/mlflow/registered-models/get"

    def description(name):
        answer = requests.get(address, {"name": name}, timeout=60).json()
        return answer["registered_model"].get("description", "")

    with ThreadPoolExecutor(4) as pool:
        for _ in range(5):
            for shown in pool.map(description, [lapsed_model(team)] * 4):
                assert shown.startswith("**No version passes")


def test_a_fault_in_refreshing_costs_only_the_refresh(keyed, lapsed, monkeypatch):
    monkeypatch.setattr(pages, "refresh", lambda *_: 1 / 0)

    assert "model_version" in from_ui(keyed, "GET", "model-versions/get", name=lapsed, version="1")


def test_the_ui_gets_a_short_refusal_that_says_what_was_saved(keyed, lapsed):
    alias = from_ui(keyed, "POST", "registered-models/alias", name=lapsed, alias="a", version="1")
    copy = {"name": keyed.model(governed=False), "source": f"models:/{lapsed}/1"}

    assert (
        alias["message"] == "CANDOR gate: Version 1 is blocked (A). Other alias changes were saved."
    )
    assert from_ui(keyed, "POST", "model-versions/create", **copy)["message"] == (
        "CANDOR gate: Version 1 is blocked (A). A new model was still created, empty."
    )


@pytest.mark.slow
@pytest.mark.xdist_group("postgresql")
def test_in_a_browser_every_page_agrees_with_the_gate(
    keyed_servers, cli, study, encoders, monkeypatch
):
    address = keyed_servers("postgresql")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", address)
    monkeypatch.setenv("CANDOR_SIGNING_KEY", ADMIN.key.text())
    client, findings = Team(address).client, {"Red": None, "Hidden": {"gate": False}}
    waive = ("waive", "models:/pages/1", "--finding", "Hidden", "--reason", "agreed", "--until")
    expect.set_options(timeout=60_000)

    def check(page, verdict):
        """Open the pages as a person would, and compare them with `gate`."""
        decision = decisions("pages")["1"]
        assert decision.verdict == verdict
        runs = {v.version: v.run_id for v in client.search_model_versions("name = 'pages'")}
        word = "Blocked" if verdict == "blocked" else "Waived" if decision.waivers else "Pass"
        page.goto("/#/models/pages")
        page.reload()  # the UI keeps what it has read until then
        expect(page.locator("tr", has_text="@champion").first).to_contain_text(word)
        page.goto("/#/models/pages/versions/1")
        expect(page.locator("p", has_text=": sharp").first).to_contain_text(word)
        page.goto(f"/#/experiments/{client.get_run(runs['1']).info.experiment_id}/runs/{runs['1']}")
        expect(page.locator("p", has_text=": sharp").first).to_contain_text(word)
        page.goto(f'/#/compare-model-versions?name="pages"&runs={json.dumps(runs)}')
        page.get_by_text("2 Versions").wait_for()
        page.get_by_role("switch").last.click()  # "Show diff only"
        assert metric_by_run_name(page, "candor_passed")["sharp"] == decision.passed
        shown = metric_by_run_name(page, "candor_mean")["sharp"]
        assert shown == pytest.approx(decision.mean_score, abs=1e-3, nan_ok=True)
        assert assert_pages_agree(client, "pages")[0] == verdict
        return shown

    with page_at(address) as page:
        page.set_viewport_size({"width": 1400, "height": 2400})  # rows are drawn only in view
        trouble = watch(page, address)
        study.configure(model="pages", findings=findings)
        cli("evaluate", encoders.sharp, encoders.blind, "--promote", "champion")
        check(page, "pass")
        study.configure(model="pages", findings=findings | {"Hidden": {"gate": True}})
        cli("register")
        check(page, "blocked")
        cli(*waive, "2999-01-01")
        check(page, "pass")
        client.delete_model_version_tag("pages", "1", "candor.waiver.Hidden")
        check(page, "blocked")
        with clock_moved(-2) as then:
            cli(*waive, then)
        assert client.get_model_version("pages", "1").tags["candor.gate"] == "pass"
        check(page, "blocked")
        study.grow(24)
        cli("register")
        assert math.isnan(check(page, "blocked"))

    assert trouble == []
