"""Another pipeline runs, whole, at the worst moment of this one."""

from datetime import timedelta

import pytest

from candor_registry import evaluate
from candor_registry.config import Config
from candor_registry.gate.schema import tags
from candor_registry.workflows import evaluate as workflow
from tests.faults.support import champion, just_before, trained_on_the_data, verdicts, with_record
from tests.plugins.team import refused

pytestmark = pytest.mark.slow


@pytest.fixture(params=["stock", "guarded"])
def guard(request, client):
    return request.getfixturevalue("keyless") if request.param == "guarded" else None


def pipeline_of(candidate, verdict, **options):
    data = {"labels": "labels.csv", "patient": "patient_id"}
    config = Config.parse(
        {"model": "m", "data": data, "findings": ["Red", "Blue"], "candidates": [candidate]}
    )

    def run():
        result = evaluate(config, **options)
        assert result.verdict == verdict, result
        return result

    return run


def with_chance_scores(run, *, clock=timedelta()):
    """As on a machine whose driver spoils the vectors."""

    def spoilt(*arguments):
        scored = score(*arguments)
        record = scored.record
        chance = dict.fromkeys(("score", "positive_rate", "negative_rate"), 0.5)
        findings = {n: f.model_copy(update=chance) for n, f in record.findings.items()}
        return with_record(scored, findings=findings, scored_at=record.scored_at + clock)

    def spoilt_run():
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(workflow, "score_source", spoilt)
            return run()

    score = workflow.score_source
    return spoilt_run


def test_duplicates_share_their_newest_record(cli, study, encoders, keyless):
    passing = pipeline_of(str(encoders.sharp), "pass", promote="champion")
    with just_before("create_model_version", passing):
        passing()
    assert (verdicts(), champion()) == (["pass", "pass"], "1")
    cli("register", "--model", "prod", "--from", "m")
    cli("promote", "models:/m/1", "--to", "prod", "--alias", "live")

    result = with_chance_scores(pipeline_of(str(encoders.sharp), "blocked"))()

    assert result.candidates[0].version == "2"
    assert (verdicts(), verdicts("prod")) == (["blocked", "blocked"], ["blocked"])
    assert [(alarm.code, alarm.subject, alarm.values) for alarm in result.alarms] == [
        ("blocked_but_promoted", "models:/m/1", {"holds": ["@champion"]}),
        ("blocked_but_promoted", "models:/prod/1", {"holds": ["@live"]}),
    ]
    assert keyless.client.get_model_version("m", "1").tags[tags.VERDICT] == "blocked"
    keyless.client.delete_model_version("m", "2")
    for model in ("m", "prod"):
        with refused("newer record"):
            keyless.client.set_registered_model_alias(model, "other", "1")
    pipeline_of("models:/m/1", "pass")()
    assert (verdicts()[0], verdicts("prod")) == ("pass", ["pass"])


def test_a_pass_whose_duplicate_blocks_by_newer_scores(study, encoders, client):
    rival = with_chance_scores(pipeline_of(str(encoders.sharp), "blocked"))

    with just_before("create_model_version", rival):
        result = pipeline_of(str(encoders.sharp), "blocked", promote="champion")()

    assert "another run stored meanwhile" in result.candidates[0].reasons[0]
    assert result.candidates[0].findings["Red"].status == "supported"
    assert (verdicts(), champion()) == (["blocked", "blocked"], None)


def test_a_later_run_without_the_list_does_not_clear_its_duplicates_overlap(
    study, encoders, client
):
    rival = pipeline_of(str(encoders.sharp), "pass", promote="champion")

    with just_before("set_registered_model_tag", rival):
        result = pipeline_of(trained_on_the_data(encoders.sharp), "blocked")()

    assert verdicts() == ["blocked", "blocked"]
    alarm = result.alarms[0]
    assert (alarm.code, alarm.values) == ("blocked_but_promoted", {"holds": ["@champion"]})


def test_a_pass_is_not_written_over_a_block_from_meanwhile(study, encoders, client, monkeypatch):
    passing = pipeline_of(str(encoders.sharp), "pass")
    passing()
    blocked = pipeline_of(str(encoders.sharp), "blocked", promote="champion")
    rivals, decide = [with_chance_scores(blocked, clock=-timedelta(days=1))], workflow.decide

    def rival_first(*arguments):
        if rivals:
            rivals.pop()()
        return decide(*arguments)

    monkeypatch.setattr(workflow, "decide", rival_first)
    blocked()

    assert (verdicts(), champion()) == (["blocked"], None)
    passing()


@pytest.mark.parametrize("cause", ["scores", "overlap"])
def test_the_guard_closes_the_gap_between_reading_and_writing(
    study, encoders, keyless, monkeypatch, cause
):
    pipeline_of(str(encoders.sharp), "pass")()
    blocked = pipeline_of(str(encoders.sharp), "blocked")
    rival = with_chance_scores(blocked)
    if cause == "overlap":
        rival, score = (
            pipeline_of(trained_on_the_data(encoders.sharp), "blocked"),
            workflow.score_source,
        )
        ahead = [timedelta(), timedelta(days=1)]  # this run's record looks the newer

        def skewed(*arguments):
            scored = score(*arguments)
            return with_record(scored, scored_at=scored.record.scored_at + ahead.pop())

        monkeypatch.setattr(workflow, "score_source", skewed)

    with just_before("set_model_version_tag", rival, tags.RECORD):
        blocked()

    assert verdicts() == ["blocked"]


def test_a_promotion_that_races_a_policy_change(cli, study, encoders, guard):
    def register(min_patients):
        study.configure(gate={"min_patients": min_patients})
        cli("register")

    def race(*command):
        register(5)
        with just_before("set_registered_model_alias", lambda: register(50)):
            assert "needs 50 of each" in cli(*command, expect=1).out

    race("evaluate", encoders.sharp, "--promote", "champion")
    assert champion() is None

    register(5)
    cli("evaluate", encoders.keen, "--promote", "champion")
    race("promote", "models:/m/1", "--alias", "champion")
    assert champion() == "2"


def test_register_sees_an_alias_that_was_set_while_it_read_the_data(cli, study, encoders, client):
    cli("evaluate", encoders.sharp)
    study.configure(gate={"min_patients": 50})

    def promote():
        client.set_registered_model_alias("m", "champion", "1")

    with just_before("set_registered_model_tag", promote):
        assert "holds @champion but does not pass" in cli("register").out
