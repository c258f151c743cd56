from dataclasses import astuple

import numpy as np
import pytest

from candor_registry import candor_samples, candor_score
from candor_registry.metric.subgroups import site_scores


def test_a_sites_score_is_that_of_its_rows_alone():
    rng = np.random.default_rng(0)
    points, patients, sites = rng.normal(size=(120, 4)), *rng.integers(0, [[50], [2]], (2, 120))
    common = rng.choice([0, 1, np.nan], 120)
    labels = {"common": common, "only elsewhere": common * (sites == 0)}
    discordance = {
        name: candor_samples(points, each, patients=patients, sites=sites)
        for name, each in labels.items()
    }
    rows = np.flatnonzero(sites == 1)

    found = site_scores(discordance, labels, patients, rows, 0.9)

    alone = candor_score(points[rows], common[rows], patients=patients[rows], confidence=0.9)
    assert list(found) == ["common"]
    assert astuple(found["common"]) == pytest.approx(astuple(alone))
