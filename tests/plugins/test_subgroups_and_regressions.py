"""The server gates subgroups and regressions, on each database."""

import numpy as np
import pytest

from candor_registry.gate.schema import tags
from candor_registry.workflows.gate import gate
from tests.gate.builders import attribute
from tests.plugins.team import Team, refused, waiver_text

TWO = {"A": {}, "B": {}}


def test_14_findings_in_25_subgroups_are_stored_and_gated(team):
    rng, names = np.random.default_rng(0), [f"Pleural finding number {n}" for n in range(14)]
    values, attributes = [f"Hôpital numéro {n}" for n in range(5)], list("abcde")
    findings = {name: {} for name in names}
    model = team.model(
        findings=findings, subgroups=dict.fromkeys(attributes, "none_failed"), values=values
    )

    def scores(worst):
        each = {v: (round(rng.uniform(0.1, 0.3), 12), 123) for v in values}
        return attribute(each | worst, names)

    passing = {name: scores({}) for name in attributes}
    failing = passing | {"e": scores({values[4]: 0.6})}
    blocked, location = team.version(model, findings, subgroups=failing, revision="other")

    team.assert_promotable(model, team.version(model, findings, subgroups=passing)[0])
    team.assert_unpromotable(
        model, blocked, "numéro 4 scores 0.600.* gives 11 more reasons.*waive --subgroup"
    )
    assert gate(f"models:/{model}/{blocked}").candidates[0].blocking == names

    subgroup = f"e={values[4]}"
    waiver = waiver_text(location, None, subgroup=subgroup)
    team.client.set_model_version_tag(model, blocked, tags.waiver_tag(None, subgroup), waiver)
    team.client.set_registered_model_alias(model, "champion", blocked)


def with_a_regression(team):
    """Return a model, and a version with a better mean than its champion's but worse on A."""
    model = team.model(findings=TWO, max_regression=0.05)
    holder, _ = team.version(model, {"A": {"score": 0.2}, "B": {"score": 0.4}})
    team.client.set_registered_model_alias(model, "champion", holder)
    scores = {"A": {"score": 0.3}, "B": {"score": 0.1}}
    return model, *team.version(model, scores, revision="other")


def test_a_regression_is_refused_until_it_is_waived(team):
    model, number, location = with_a_regression(team)
    request = {"name": model, "alias": "champion", "version": number}

    with refused("A scores 0.300, which is 0.100 worse than version 1"):
        team.client.set_registered_model_alias(model, "champion", number)
    assert team.http("POST", "registered-models/alias", **request).status_code == 400
    assert int(team.client.get_registered_model(model).aliases["champion"]) == 1

    team.client.set_registered_model_alias(model, "champion", "1")
    team.client.set_registered_model_alias(model, "unheld", number)
    team.client.set_model_version_tag(model, number, tags.waiver_tag("A"), waiver_text(location))
    assert team.http("POST", "registered-models/alias", **request).status_code == 200


def test_removing_the_alias_first_lets_no_regression_through(team):
    model, number, _ = with_a_regression(team)
    team.client.delete_registered_model_alias(model, "champion")

    with refused("0.100 worse than version 1.* held the alias last"):
        team.client.set_registered_model_alias(model, "champion", number)
    team.client.set_registered_model_alias(model, "champion", "1")

    team.client.delete_model_version(model, "1")
    team.client.set_registered_model_alias(model, "champion", number)


@pytest.mark.slow
@pytest.mark.xdist_group("sqlite")
def test_the_alias_dialog_shows_a_regression(keyed_servers):
    from tests.plugins.browser import page_at, set_alias

    team = Team(keyed_servers("sqlite"))
    model, number, _ = with_a_regression(team)

    with page_at(team.address) as page:
        shown = set_alias(page, model, number, "champion").get_by_text("CANDOR gate:").inner_text()

    assert f"Version {number} is much worse than version 1 (A)." in shown
    assert int(team.client.get_registered_model(model).aliases["champion"]) == 1
