"""MLflow is away at the start, or goes away half-way."""

import socket
import time
import uuid

import pytest

from candor_registry.registry import connection
from candor_registry.workflows import evaluate as workflow
from tests.faults.support import champion, trained_on_the_data, verdicts
from tests.plugins.proxy import proxy_to
from tests.plugins.team import ADMIN

pytestmark = pytest.mark.xdist_group("sqlite")

MESSAGES = {
    "gone": "cannot be reached",
    "hang": "cannot be reached",
    401: "denies access",
    403: "denies access",
    500: "answers with error 500",
}


@pytest.fixture
def proxy(keyed_servers, monkeypatch):
    with proxy_to(keyed_servers("sqlite")) as started:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", started.address)
        monkeypatch.setenv("MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR", "0")
        monkeypatch.setenv("MLFLOW_HTTP_REQUEST_BACKOFF_JITTER", "0")
        monkeypatch.setenv("CANDOR_SIGNING_KEY", ADMIN.key.text())
        yield started


@pytest.fixture
def model():
    return f"m-{uuid.uuid4().hex[:8]}"


@pytest.mark.parametrize("scheme", ["http://", "postgresql+psycopg2://me:hunter2@"])
@pytest.mark.parametrize("variable", ["MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI"])
def test_a_store_that_refuses_or_never_answers_at_the_start(
    cli, study, encoders, client, monkeypatch, scheme, variable
):
    monkeypatch.setattr(connection, "FIRST_ANSWER_SECONDS", 1)
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    monkeypatch.setenv("MLFLOW_REGISTRY_URI", client.tracking_uri)
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        place = f"127.0.0.1:{port.getsockname()[1]}"
        monkeypatch.setenv(variable, scheme + place)
        refusing = cli("evaluate", encoders.sharp, expect=3).err
        port.listen()
        silent = cli("evaluate", encoders.sharp, expect=3).err

    for message in (refusing, silent):
        assert f"{place} cannot be reached" in message
        assert "hunter2" not in message
        assert "Reading images" not in message
    assert "MLFLOW_HTTP_REQUEST_TIMEOUT" in silent


@pytest.mark.slow
def test_an_upload_may_take_longer_than_the_first_answer(
    cli, study, encoders, proxy, model, monkeypatch
):
    def delay_the_weights(method, path):
        if method == "PUT" and path.endswith(".safetensors"):
            delayed.append(path)
            return connection.FIRST_ANSWER_SECONDS + 0.5
        return None

    delayed, proxy.fault = [], delay_the_weights
    monkeypatch.setattr(connection, "FIRST_ANSWER_SECONDS", 3)

    cli("evaluate", encoders.sharp, "--model", model)

    assert len(delayed) == 1


@pytest.mark.slow
def test_a_server_that_fails_half_way(cli, study, encoders, proxy, model, monkeypatch):
    study.grow(2)  # on the usual data, its overlap would block the other tests on this server
    cli("evaluate", encoders.sharp, "--model", model, "--promote", "champion")
    others = [str(encoders.keen), str(encoders.blind)]
    study.configure(model=model, candidates=[trained_on_the_data(encoders.sharp), *others])
    score, command = workflow.score_source, ["evaluate", "--promote", "champion", "--json", "-"]

    for fault, message in MESSAGES.items():
        asked = []

        def fail_from_now(*arguments, fault=fault, asked=asked):
            proxy.fault = lambda method, path: asked.append(path) or fault
            return score(*arguments)

        with monkeypatch.context() as patch:
            patch.setattr(workflow, "score_source", fail_from_now)
            if fault == "hang":
                patch.setattr(connection, "ANSWER_AFTER_OUTAGE_SECONDS", 0.2)
                patch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "2")
            finished = cli(*command, expect=3)
        proxy.fault = lambda *request: None

        champion_again, *scored = finished.json["candidates"]
        assert champion_again["training_overlap"] == 1
        assert [each["findings"]["Red"]["status"] for each in scored] == ["supported", "failed"]
        assert finished.err.count("Patients +/-") == 2
        assert all(message in each["error"]["message"] for each in finished.json["candidates"])
        (alarm,) = finished.json["alarms"]
        assert "(@champion), but MLflow may still hold its earlier pass" in alarm
        if fault in ("gone", "hang"):  # one request with its retries, and then only brief probes
            assert len([each for each in asked if "probe" not in each]) == 3

    cli(*command)
    assert (verdicts(model), champion(model)) == (["blocked", "pass", "blocked"], "2")


@pytest.mark.slow
def test_a_promotion_whose_outcome_is_unknown_says_so(cli, study, encoders, proxy, model):
    def go_after_the_alias(method, path):
        if method == "POST" and path.endswith("/alias"):
            proxy.fault = lambda *request: "gone"

    proxy.fault = go_after_the_alias
    finished = cli("evaluate", encoders.sharp, "--model", model, "--promote", "champion", expect=3)

    assert "@champion may be on version 1 now" in finished.err
    assert "Nothing was promoted" not in finished.out


@pytest.mark.slow
def test_a_promotion_is_refused_at_once_where_there_are_no_aliases(
    cli, study, encoders, proxy, model
):
    proxy.fault = lambda method, path: 404 if "/alias" in path else None
    finished = cli("evaluate", encoders.sharp, "--model", model, "--promote", "a", expect=2)
    assert "has no aliases" in finished.err
    assert "Reading images" not in finished.err

    proxy.fault = lambda method, path: 404
    finished = cli("gate", f"models:/{model}/1", expect=3)
    assert "with a web page" in finished.err
    assert "<" not in finished.err


@pytest.mark.slow
def test_a_rate_limit_is_waited_out_and_named(cli, study, proxy, model, monkeypatch):
    monkeypatch.setattr(connection, "FIRST_ANSWER_SECONDS", 1.5)
    answers, asked_at = ["2", "1", "1", "1"], []  # more than the retries for faults

    def limit(method, path):
        asked_at.append(time.monotonic())
        return answers.pop(0) if answers else None

    proxy.fault = limit
    assert "rate limit is reached. Waiting 2 s" in cli("register", "--model", model).err
    assert asked_at[1] - asked_at[0] >= 2

    proxy.fault = lambda method, path: "3600"
    message = " ".join(cli("register", "--model", model, expect=3).err.split())
    assert "has a rate limit, too long to wait out. Run it again in 3600 seconds" in message
