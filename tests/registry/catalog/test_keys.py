import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from candor_registry.gate.schema import tags
from candor_registry.registry.catalog.keys import catalog_key, our_key

NAMES = st.lists(st.sampled_from([*"._- x/:é", "2E", "_x2E_", "Mass"]), min_size=1).map("".join)


@settings(derandomize=True)
@given(NAMES)
def test_every_finding_gets_a_key_that_is_accepted_and_leads_back(name):
    for key in (tags.score_tag(name), tags.waiver_tag(name), tags.waiver_tag(name, "a=b")):
        assert not re.search(r"[.,\-=/:]", catalog_key(key))
        assert our_key(catalog_key(key)) == key


@pytest.mark.parametrize(
    ("key", "stored"),
    [
        ("candor.record", "candor_record"),
        ("candor.waiver", "candor_waiver"),
        ("candor.blocking_subgroups", "candor_blocking_subgroups"),
        ("candor.score.Pleural_Thickening", "candor_score_Pleural_Thickening"),
        ("candor.policy.2-ab.0", "candor_policy_2_x2D_ab_x2E_0"),
    ],
)
def test_the_stored_keys(key, stored):
    assert (catalog_key(key), our_key(stored)) == (stored, key)
