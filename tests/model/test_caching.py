"""After a flow or a reward changes in place, each result equals that of a fresh pipeline."""

import pytest
import torch

from smallfm import GridWind, Pipeline, PointFlow, evaluate, evaluate_samples
from smallfm.control import hjb
from smallfm.evaluation import reference
from smallfm.evaluation.counting import count_evaluations
from smallfm.flow.hashing import hash_flow
from smallfm.flow.noise import sample_normal
from smallfm.rewards.pixels import PixelReward
from tests.support.gaussians import (
    compute_independent_velocity,
    compute_mean_x,
    create_gaussian_pipeline,
)
from tests.support.helpers import create_blobs


def test_soft_steering_follows_a_reward_that_changed_sign():
    sign = [1.0]
    pipe = create_gaussian_pipeline(lambda x: sign[0] * x[:, 0])
    assert compute_mean_x(pipe.sample(2_000, alpha=0.5)) == pytest.approx(0.5, abs=0.05)
    sign[0] = -1.0
    assert compute_mean_x(pipe.sample(2_000, alpha=0.5)) == pytest.approx(-0.5, abs=0.05)


def test_soft_steering_follows_weights_that_changed_in_place():
    pipe = Pipeline.from_pretrained()
    before = pipe.sample(64, 3, alpha=0.3).points
    pipe.model.flow.perceptron.layers[-1].bias += 0.2
    fresh = Pipeline.from_pretrained()
    fresh.model.flow.perceptron.layers[-1].bias += 0.2
    with fresh.model.flow.register_forward_hook(lambda *_: None):  # disables the cache
        expected = fresh.sample(64, 3, alpha=0.3).points
    assert torch.equal(pipe.sample(64, 3, alpha=0.3).points, expected)
    assert not torch.equal(expected, before)


def test_the_bundled_sample_bank_is_drawn_once(pipe):
    pipe.sample(64, 2, alpha=0.3, steps=4)
    with count_evaluations() as count:
        Pipeline.from_pretrained().sample(64, 2, alpha=0.5, steps=4)
    assert count.total == 64 * 4


def test_a_score_follows_a_flow_that_changed_during_part_of_the_time():
    drift = [0.0]

    def compute_velocity(x, t, label):
        return compute_independent_velocity(x, t) + drift[0] * max((t - 0.31) * (0.59 - t), 0)

    def compute_best_j(pipe):
        return evaluate(pipe.with_rival("denoised"), lams=[1], particles=8).rows[0].best_j

    pipe = create_gaussian_pipeline(flow=compute_velocity, dim=3)
    before = compute_best_j(pipe)
    drift[0] = 100.0
    # The drift integrates to 0.366, and the flow then scales it by 0.5 / σ_t, about 0.84.
    assert compute_best_j(pipe) - before == pytest.approx(0.31, abs=0.02)


def test_a_reference_for_a_users_function_is_not_stored(monkeypatch, tmp_path):
    monkeypatch.setenv("SMALLFM_CACHE", str(tmp_path))
    reference.compute_best_objectives(create_gaussian_pipeline(dim=1).model, None, [1.0], 4, 0)
    assert not list(tmp_path.iterdir())


def test_a_sample_score_follows_a_reward_that_changed_in_its_tail():
    bonus = [0.0]
    pipe = create_gaussian_pipeline(lambda x: x[:, 0] + bonus[0] * (x[:, 0] > 1.1))
    plain = sample_normal(200_000, 2, 1) / 2
    evaluate_samples(pipe, plain[:100], alpha=1.0)
    bonus[0] = 2.5
    generator = torch.Generator().manual_seed(0)
    exact = plain[torch.multinomial(pipe.reward(plain).exp(), 2_000, True, generator=generator)]
    score = evaluate_samples(pipe, exact, alpha=1.0)
    assert score.distance < 2 * score.floor


def test_default_settings_follow_a_reward_that_changed_scale():
    scale = [1.0]

    def create_baseline():
        return create_gaussian_pipeline(lambda x: scale[0] * x[:, 0]).with_rival("denoised")

    pipe = create_baseline()
    low, _ = pipe.lam_range
    pipe.sample(4, lam=1)
    scale[0] = 100.0
    assert pipe.lam_range[0] == pytest.approx(100 * low)
    assert torch.equal(pipe.sample(4, lam=1).points, create_baseline().sample(4, lam=1).points)


COARSE_GRID = hjb.Grid(48, 32, 8)


@pytest.mark.parametrize("changed", ["reward", "drift"])
def test_the_grid_control_follows_functions_that_changed(changed):
    values = {"reward": 1.0, "drift": 0.0}

    def compute_reward(x):
        return values["reward"] * x[:, 0].tanh()

    def compute_velocity(x, t, label):
        return compute_independent_velocity(x, t) + values["drift"]

    control, x = GridWind(compute_velocity, compute_reward, COARSE_GRID), sample_normal(8, 2, 0) / 2
    before = control(x, 0.5, None, 1.0)
    values[changed] = -1.0
    expected = GridWind(compute_velocity, compute_reward, COARSE_GRID)(x, 0.5, None, 1.0)
    assert torch.equal(control(x, 0.5, None, 1.0), expected)
    assert not torch.allclose(expected, before, atol=0.01)


def test_the_grid_control_is_solved_once_for_unchanged_functions(monkeypatch):
    data, solve, calls = create_blobs(), hjb.solve_hjb, []
    monkeypatch.setattr(hjb, "solve_hjb", lambda *arguments: calls.append(1) or solve(*arguments))
    flow, reward = PointFlow(data), lambda x: x[:, 0].tanh()
    pipe = Pipeline(data, reward, flow, GridWind(flow, reward, COARSE_GRID))
    pipe.wind(pipe.sample(8, lam=1).points, 0.5, None, 1)
    assert len(calls) == 1


def test_an_image_rewards_hash_covers_the_whole_decoder():
    reward = Pipeline.from_pretrained("fashion").model.reward
    before = reward.get_content_hash()
    reward.decoder.paint.bias += 1
    assert isinstance(reward, PixelReward)
    assert reward.get_content_hash() != before


def test_a_subclass_has_no_hash():
    class ShiftedFlow(PointFlow):
        pass

    assert hash_flow(PointFlow(create_blobs())) != hash_flow(PointFlow(create_blobs(), blur=0.1))
    assert hash_flow(ShiftedFlow(create_blobs())) is None
