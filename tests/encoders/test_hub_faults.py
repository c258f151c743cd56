"""The Hub as it behaves on a bad day."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import mlflow
import numpy as np
import pytest
from PIL import Image

from candor_registry import CandorError
from candor_registry.encoders.hub import check_access, fetch
from tests.encoders.stand_in_hub import COMMIT, DROP, Fault
from tests.encoders.support import our_vectors
from tests.samples import tiny_timm

TOKEN = "hf_notARealToken"
GATED = {"X-Error-Code": "GatedRepo"}
BAD_TOKEN = {"X-Error-Message": "Invalid credentials in Authorization header"}
WEIGHTS = "model.safetensors"


@pytest.mark.parametrize("request_it", [fetch, check_access])
@pytest.mark.parametrize(
    ("where", "status", "headers", "token", "message"),
    [
        ("listing", 401, {}, None, r"HTTP 401.*for a private repository, set HF_TOKEN"),
        ("listing", 401, BAD_TOKEN, TOKEN, "rejects your token"),
        (WEIGHTS, 401, GATED, None, r"is gated. Accept the terms.*set HF_TOKEN"),
        (WEIGHTS, 403, GATED, TOKEN, "account has no access yet"),
        (WEIGHTS, 403, {}, TOKEN, "your token may read gated"),
        ("listing", 404, {"X-Error-Code": "RepoNotFound"}, TOKEN, "account needs access"),
        ("listing", 404, {"X-Error-Code": "RevisionNotFound"}, None, "no revision 'v2'"),
    ],
)
def test_a_refusal_is_not_retried(
    hub, monkeypatch, request_it, where, status, headers, token, message
):
    hub.faults.append(Fault(where, status, headers))
    if token:
        monkeypatch.setenv("HF_TOKEN", token)

    with pytest.raises(CandorError, match=message) as raised:
        request_it("lab/sharp", "v2")

    assert raised.value.exit_code == 2
    assert TOKEN not in str(raised.value)
    assert hub.tokens == {token and f"Bearer {token}"}
    assert (sum(where in request for request in hub.requests), hub.pauses) == (1, [])


PASSING = [
    ("listing", 429, "limiting requests"),
    ("listing", 500, r"HTTP 500\). Try again later"),
    (f"HEAD {WEIGHTS}", 429, "limiting requests"),
    (f"HEAD {WEIGHTS}", 500, "HTTP 500"),
    (f"GET {WEIGHTS}", 429, "limiting requests"),
    (f"GET {WEIGHTS}", 500, "HTTP 500"),
    (f"GET {WEIGHTS}", DROP, "connection to the Hub failed"),
]


@pytest.mark.parametrize(("where", "status", "message"), PASSING)
def test_a_fault_is_retried_and_then_reported(hub, where, status, message):
    fault = Fault(where, status)
    hub.faults.append(fault)

    with pytest.raises(CandorError, match=message) as raised:
        fetch("lab/sharp", None)
    assert raised.value.exit_code == 3
    assert 3 <= sum(where in request for request in hub.requests) <= 21

    fault.times = 2
    folder, _ = fetch("lab/sharp", None)
    assert (folder / WEIGHTS).read_bytes() == Path("served", WEIGHTS).read_bytes()


@pytest.mark.parametrize(
    ("headers", "pauses"), [({"Retry-After": "7"}, [7]), ({"RateLimit": '"api";r=0;t=40'}, [41])]
)
def test_it_waits_as_long_as_the_hub_asks(hub, headers, pauses):
    hub.faults.append(Fault("listing", 429, headers, times=1))

    fetch("lab/sharp", None)

    assert hub.pauses == pauses


def test_it_does_not_wait_for_an_hour(hub):
    hub.faults.append(Fault("listing", 429, {"Retry-After": "3600"}))

    with pytest.raises(CandorError, match="Wait 3600 s, or set HF_TOKEN"):
        fetch("lab/sharp", None)
    assert hub.pauses == []


def test_only_what_is_needed_is_downloaded(hub):
    check_access("lab/sharp", None)
    assert hub.requests == ["GET listing", f"HEAD {WEIGHTS}"]

    fetch("lab/sharp", None)
    downloads = {request[4:] for request in hub.requests if request.startswith("GET")}
    assert downloads == {"listing", "README.md", "config.json", WEIGHTS}


def test_the_cache_stands_in_for_a_fault_but_not_for_a_refusal(hub, monkeypatch, caplog):
    warm = fetch("lab/sharp", None)
    hub.faults.append(Fault("listing", 503))
    assert fetch("lab/sharp", None) == warm
    assert "comes from its cache" in caplog.text

    hub.faults[:] = [Fault("listing", 401)]
    with pytest.raises(CandorError, match="HTTP 401"):
        fetch("lab/sharp", None)

    hub.set_offline()
    hub.requests.clear()
    assert fetch("lab/sharp", None) == warm
    with pytest.raises(CandorError, match="not in the Hub cache, and HF_HUB_OFFLINE is set"):
        check_access("lab/other", None)
    assert hub.requests == []


@pytest.mark.parametrize(
    ("fault", "code"), [(Fault("listing", 403), 2), (Fault("listing", 500), 3)]
)
def test_a_failure_is_told_before_the_first_embedding(cli, study, encoders, hub, fault, code):
    study.configure(model=None)
    hub.faults.append(fault)

    finished = cli("evaluate", encoders.keen, "lab/sharp", "--json", "-", expect=code)

    assert finished.err.index("lab/sharp will not be scored") < finished.err.index("Loading keen")
    assert [each["verdict"] for each in finished.json["candidates"]] == ["pass", "error"]


def test_the_licence_and_the_parameter_count_are_logged_from_the_cache_too(cli, study, hub, client):
    count = sum(p.numel() for name, p in tiny_timm(1).named_parameters() if "fc." not in name)
    printed = cli("evaluate", "lab/sharp", "--dry-run").out
    assert f"{count:,} parameters, licence cc-by-nc-nd-4.0" in printed

    finished = cli("evaluate", "lab/sharp", "--json", "-")

    assert "Loading" not in finished.err
    (candidate,) = finished.json["candidates"]
    assert (candidate["licence"], candidate["parameters"]) == ("cc-by-nc-nd-4.0", count)
    params = client.get_run(candidate["run_id"]).data.params
    assert (params["licence"], params["parameters"]) == ("cc-by-nc-nd-4.0", str(count))


def test_a_version_with_its_weights_needs_no_hub(cli, study, encoders, hub, client, monkeypatch):
    def version(*arguments):
        (candidate,) = cli("evaluate", *arguments, "--json", "-").json["candidates"]
        assert (candidate["encoder"], candidate["revision"]) == ("lab/sharp", COMMIT)
        return candidate["version"]

    assert version("lab/sharp") == "1"
    assert "holds no weights" in cli("evaluate", "models:/m/1", "--store-weights", expect=2).err
    assert [version("lab/sharp", "--store-weights") for _ in range(2)] == ["2", "2"]
    shutil.rmtree("hub")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    hub.set_offline()

    served = mlflow.pyfunc.load_model("models:/m/2").predict(study.table[["path"]][:1])

    expected = our_vectors(encoders.sharp, pictures=[Image.open(study.table.path[0])])
    np.testing.assert_allclose(served, expected, atol=1e-6)
    assert version("models:/m/2") == "2"
    with pytest.raises(CandorError, match="not in the Hub cache"):
        mlflow.pyfunc.load_model("models:/m/1")


def test_a_stored_copy_cannot_pose_as_the_hubs_commit(cli, study, encoders, hub, client, tmp_path):
    """Else it would fill the commit's cache, and take its scores, with other weights."""
    shutil.copy(encoders.blind / WEIGHTS, tmp_path / "served")
    cli("evaluate", "lab/sharp", "--store-weights", expect=1)
    shutil.copy(encoders.sharp / WEIGHTS, tmp_path / "served")
    shutil.rmtree(tmp_path / "hub")
    shutil.rmtree(tmp_path / "cache")

    cli("evaluate", "models:/m/1", expect=1)
    assert "m version 2" in cli("evaluate", "lab/sharp").out


def test_the_endpoint_and_the_token_come_from_the_environment(hub, tmp_path):
    script = "from candor_registry.encoders.hub import fetch; print(fetch('lab/sharp', None)[0])"
    given = {"HF_ENDPOINT": hub.address, "HF_TOKEN": TOKEN, "HF_HUB_CACHE": str(tmp_path / "new")}

    folder = subprocess.check_output([sys.executable, "-c", script], env=os.environ | given)

    assert folder.decode().strip().endswith(COMMIT)
    assert hub.tokens == {f"Bearer {TOKEN}"}
