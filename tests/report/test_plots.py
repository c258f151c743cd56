import subprocess
import sys
from datetime import UTC, datetime
from types import SimpleNamespace

import matplotlib
import numpy as np
import pytest
from PIL import ImageColor

from candor_registry.gate.decision import decide
from candor_registry.report import plots
from candor_registry.report.evidence import Evidence
from candor_registry.report.scales import shade
from candor_registry.results import CandidateResult
from tests.gate import builders

NO_SCORE = {"score": None, "se": None, "positive_patients": 0, "negative_patients": 0}
BLUE, ORANGE, WHITE = (0x14, 0x58, 0x9F), (0xA8, 0x43, 0x00), (255, 255, 255)


def judged(scores):
    policy = builders.policy({name: {} for name in scores})
    return decide(policy, builders.record(scores, files=None)).findings


def columns_of(image, colour, top, bottom):
    """The columns in which these pixel rows hold the colour."""
    return np.flatnonzero((np.asarray(image)[top:bottom] == colour).all(axis=2).any(axis=0))


def test_the_forest_draws_each_bar_where_its_bounds_are():
    findings = judged({"A": {}, "B": {"score": 0.48}, "C": NO_SCORE})

    image = plots.forest("title", findings)

    # The axis runs from 0.2 to 0.6, over the pixels 320 to 740.
    assert image.getpixel((320 + 105, 150 + 4)) == BLUE  # A's dot, at 0.3
    for name, colour, y in (("A", BLUE, 150), ("B", ORANGE, 190)):
        bar = columns_of(image.crop((0, 0, 750, 300)), colour, y, y + 1)
        bounds = np.array([findings[name].lower, findings[name].upper])
        assert bar[[0, -1]] == pytest.approx(320 + (bounds - 0.2) / 0.4 * 420, abs=2)
    assert columns_of(image, ORANGE, 210, 250).min() > 840  # C has a status, but no bar
    assert image.height >= image.width  # or MLflow would show the blank above it


def test_a_title_gives_the_day_and_the_policy_before_the_name():
    policy = builders.policy({"A": {}})
    result = CandidateResult.of(decide(policy, builders.record({"A": {}}, files=None)))
    day = f"{datetime.now(UTC):%Y-%m-%d}"

    stored = policy.model_copy(update={"serial": 7})
    assert plots.dated_title(result, stored) == f"Pass on {day} under policy 7: owner/name"
    assert plots.dated_title(result, None).startswith(f"Pass on {day} under the run's config")


def test_the_site_map_shades_each_cell_and_leaves_a_missing_one_white():
    good, weak = SimpleNamespace(score=0.1), SimpleNamespace(score=0.4)
    sites = [("North", {"A": good, "B": weak}), ("South", {"B": good})]

    image = plots.site_map("title", Evidence(["A", "B"], sites, 2, {}))

    dark, light = (ImageColor.getrgb(shade(each.score)[0]) for each in (good, weak))
    cells = [[image.getpixel((x, y)) for x in (330, 710)] for y in (150, 190)]
    assert cells == [[dark, WHITE], [light, dark]]


@pytest.mark.filterwarnings("error::UserWarning")
def test_names_stay_text_within_their_column_whatever_the_users_style():
    findings = judged({name: {} for name in ("$\\nocommand{$", "W" * 200, "肺炎\n\x00")})
    expected = plots.forest("$x^2$", findings)

    style = {"text.usetex": True, "figure.facecolor": "k", "figure.autolayout": True}
    with matplotlib.rc_context(style):
        assert plots.forest("$x^2$", findings) == expected
    assert (np.asarray(expected)[130:250, 300:315] == 255).all()


def test_matplotlib_loads_only_to_draw_and_pyplot_never():
    script = (
        "import sys\n"
        "from candor_registry.report import plots\n"
        "assert 'matplotlib' not in sys.modules\n"
        "plots.forest('No findings', {})\n"
        "assert 'matplotlib.pyplot' not in sys.modules"
    )

    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
