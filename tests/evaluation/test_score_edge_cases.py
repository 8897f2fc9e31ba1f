import math

import pytest

from smallfm import Pipeline, compare, evaluate, from_arrays
from smallfm.rewards.bumps import Bumps
from tests.support.helpers import create_blobs, expect_error


def test_only_controls_of_one_problem_are_compared(pipe):
    model, settings = pipe.model, {"lams": [1], "labels": [3], "particles": 8}
    others = {
        "flows": Pipeline(model.data, model.reward, model.base, model.control),
        "rewards": Pipeline(model.data, Bumps(model.reward.bumps[1:], True), model.flow),
        "classes": Pipeline(create_blobs(), model.reward, model.flow),
    }
    for part, other in others.items():
        with expect_error(f"'a' and 'b' have different {part}"):
            compare({"a": pipe, "b": other}, **settings)
    board = compare({"a": pipe, "b": Pipeline.from_pretrained()}, **settings)
    assert board["a"] == board["b"]


@pytest.fixture
def zero_flow_pipe():
    """No flow, in units that are the model's own."""
    data = from_arrays([[-1, -1], [1, 1]])
    data = type(data)(data.points, data.labels, ())
    return Pipeline(data, lambda x: (-x.square().sum(dim=1)).exp(), lambda x, t, label: 0 * x)


def test_the_normalized_gain_is_nan_when_no_gain_is_possible(zero_flow_pipe):
    score = evaluate(zero_flow_pipe, lambda x, *_: 0 * x + 0.01, lams=[1e6], particles=16)
    assert score.rows[0].j < -50
    assert math.isnan(score.captured[1e6])
