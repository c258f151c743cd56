import pytest

from tests.plugins.browser import page_at, set_alias
from tests.plugins.team import FAILING, Team


@pytest.mark.xdist_group("sqlite")
def test_the_alias_dialog_shows_the_refusal(keyed_servers):
    team = Team(keyed_servers("sqlite"))
    name = team.model()
    number, _ = team.version(name, FAILING)

    with page_at(team.address) as page:
        dialog = set_alias(page, name, number, "champion")
        shown = dialog.get_by_text("CANDOR gate:").inner_text()

    assert "cannot become @champion. A scores 0.610, no better than chance" in shown
    assert team.client.get_registered_model(name).aliases == {}
