import random

import pytest
from mlflow.utils.validation import _validate_metric_name, _validate_model_version_tag

from candor_registry._utils.stored_json import BadDocumentError
from candor_registry.gate.schema import tags
from candor_registry.gate.signing.trust import Signer
from tests.gate.builders import policy


@pytest.mark.parametrize("name", ["Edema", "Pleural_Thickening", "No Finding", "Пневмоторакс"])
def test_plain_names_are_kept(name):
    assert tags.score_tag(name) == f"candor.score.{name}"


def test_the_mapping_of_other_names_is_fixed():
    assert tags.finding_key("Nodule (calcified)") == "Nodule_calcified--b6ff19f42d92"


def test_any_name_gets_a_valid_key_of_its_own():
    rng = random.Random(0)
    alphabet = "ab ./:(),@+'<|-e\u0301"
    names = {"".join(rng.choices(alphabet, k=rng.randint(1, 5))) for _ in range(3000)}
    names |= {"x" * 300, "x" * 301, *(tags.finding_key(name) for name in names)}

    keys = {tags.finding_key(name) for name in names}

    assert len(keys) == len(names)
    for key in keys:
        assert ":" not in key
        _validate_model_version_tag(f"candor.score.{key}", "0")
        _validate_metric_name(f"candor_upper/{key}")


def long_policy(serial):
    return Signer().dump(policy({f"finding {index}": {} for index in range(200)}, serial=serial))


def test_a_long_policy_switches_with_its_last_write():
    old, new = long_policy(1), long_policy(2)
    stored = tags.policy_tags(old, 1)

    for key, value in tags.policy_tags(new, 2).items():
        assert tags.policy_text(stored) == old
        assert len(value) <= 5000
        stored[key] = value

    assert tags.policy_text(stored) == new


def test_a_missing_part_is_noticed():
    stored = tags.policy_tags(long_policy(1), 1)
    del stored[next(iter(stored))]

    with pytest.raises(BadDocumentError, match="missing or was edited"):
        tags.policy_text(stored)
