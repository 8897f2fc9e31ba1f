import numpy as np
import pytest

from smallfm import Pipeline, from_arrays, training
from smallfm.flow.noise import sample_normal
from smallfm.rewards.table import tabulate_with_error_check
from tests.support.helpers import create_blobs, expect_error


def test_training_refuses_a_reward_that_its_table_cannot_resolve(tmp_path):
    generator = np.random.default_rng(0)
    rows = np.column_stack([generator.lognormal(10.8, 1.0, 2_000), generator.normal(40, 9, 2_000)])
    with expect_error("table with cells of.*varies too quickly"):
        training.train(
            tmp_path, from_arrays(rows), lambda x: (-(((x[:, 0] - 40_000) / 2_000) ** 2) / 2).exp()
        )
    assert not list(tmp_path.glob("[!.]*"))


@pytest.mark.parametrize(
    "reward",
    [
        lambda x: (x.norm(dim=1) < 0.2).float(),
        lambda x: (4 * x[:, 0]).floor(),
        lambda x: (-(x / 0.03).square().sum(dim=1) / 2).exp(),
        lambda x: 1e4 + x[:, 0],
    ],
)
def test_steps_and_narrow_bumps_that_the_table_resolves_are_accepted(reward):
    table, x = (
        tabulate_with_error_check(reward, create_blobs().units, create_blobs()),
        sample_normal(2_000, 2, 0).clamp(-3, 3) / 3,
    )
    assert (table(x) - reward(x)).abs().mean() < 0.02


def test_saving_refuses_a_reward_that_its_table_cannot_resolve(pipe, tmp_path):
    oscillating = Pipeline(pipe.model.data, lambda x: (400 * x[:, 0]).sin(), pipe.model.flow)
    with expect_error("varies too quickly"):
        oscillating.save_pretrained(tmp_path / "model")
