import dataclasses

import numpy as np
import pandas as pd
import pytest
import torch

from candor_registry import InputError, candor_score, candor_scores

POINTS = np.random.default_rng(0).integers(1, 9, (10, 4)).astype(float)
LABELS = [1, 1, 1, 1, 0, 0, 0, 0, 0, np.nan]


def with_row_3(value):
    return np.where(np.arange(10)[:, None] == 3, value, POINTS)


@pytest.mark.parametrize(
    ("points", "labels"),
    [
        (POINTS.tolist(), [*LABELS[:-1], None]),
        (pd.DataFrame(POINTS), pd.Series(LABELS, index=range(10, 0, -1))),
        (POINTS.astype(np.uint8), pd.Series(LABELS, dtype="Int64")),
        (POINTS.astype(np.float16), pd.Series(LABELS).astype("boolean")),
        (POINTS, np.ma.masked_array([*LABELS[:-1], 1], mask=[0] * 9 + [1])),
        (torch.tensor(POINTS, requires_grad=True), torch.tensor(LABELS)),
        (torch.tensor(POINTS, dtype=torch.bfloat16), tuple(LABELS)),
    ],
)
def test_arrays_lists_series_and_tensors_agree(points, labels):
    assert candor_score(points, labels) == candor_score(POINTS, np.array(LABELS))


def test_inputs_are_left_alone_and_the_score_is_immutable():
    points = POINTS.copy()
    score = candor_score(points, LABELS)

    np.testing.assert_array_equal(points, POINTS)
    with pytest.raises(dataclasses.FrozenInstanceError):
        score.score = 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"embeddings": with_row_3(0)}, "row 3 is all zeros"),
        ({"embeddings": with_row_3(np.nan)}, "row 3 holds NaN"),
        ({"embeddings": with_row_3(np.inf)}, "row 3 holds NaN or infinity"),
        ({"embeddings": POINTS[:, :, None]}, "one vector per image"),
        ({"embeddings": POINTS * 1j}, "real numbers"),
        ({"embeddings": [[1, 2], [3]]}, "cannot be read"),
        ({"labels": LABELS[:5]}, r"shape \(10,\)"),
        ({"labels": [-1, *LABELS[1:]]}, "row 0 holds -1"),
        ({"labels": ["yes"] * 10}, "row 0 holds 'yes'"),
        ({"labels": np.array(["1"] * 10)}, "row 0 holds '1'"),
        ({"patients": ["a", np.nan] * 5}, "patients is missing in rows 1, 3"),
        ({"sites": "abc"}, "one value per embedding"),
        ({"confidence": 1}, r"\[0.5, 1\)"),
        ({"confidence": 0.4}, r"\[0.5, 1\)"),
        ({"confidence": "high"}, r"\[0.5, 1\)"),
    ],
)
def test_bad_input_is_a_value_error_that_names_it(change, message):
    with pytest.raises(ValueError, match=message) as raised:
        candor_score(**{"embeddings": POINTS, "labels": LABELS, **change})
    assert isinstance(raised.value, InputError)


@pytest.mark.parametrize("findings", [{}, LABELS, pd.DataFrame([[0, 1]] * 10, columns=["a", "a"])])
def test_findings_need_distinct_names(findings):
    with pytest.raises(InputError, match="distinct names"):
        candor_scores(POINTS, findings)
