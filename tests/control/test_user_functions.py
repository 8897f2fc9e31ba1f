"""What smallfm assumes of a user's function holds, or is named in an error."""

import math

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close

from smallfm import GridWind, Pipeline, PointFlow, evaluate, from_arrays, sample_rival, training
from smallfm.core.registry import list_methods
from smallfm.evaluation.reference import compute_best_objectives
from smallfm.flow.noise import sample_normal
from tests.support.gaussians import (
    compute_independent_velocity,
    compute_mean_x,
    compute_ot_velocity,
    create_gaussian_pipeline,
    get_first_coordinate,
)
from tests.support.helpers import create_blobs, expect_error


@pytest.mark.parametrize("method", ["smc", "adjoint_matching", "flow_grpo"])
def test_an_compute_ot_velocity_is_refused_where_the_score_is_needed(method):
    pipe = create_gaussian_pipeline(flow=compute_ot_velocity)
    with expect_error("assumes.*independent coupling"):
        sample_rival(pipe, method, alpha=0.5)


def test_best_of_n_needs_no_coupling():
    pipe = create_gaussian_pipeline(flow=compute_ot_velocity)
    run = sample_rival(pipe, "best_of_n", 4_000, strength=2)
    assert compute_mean_x(run) == pytest.approx(0.5 / math.sqrt(math.pi), abs=0.03)


def compute_rotating_velocity(x, t, label):
    return compute_independent_velocity(x, t) + x.flip(1) * torch.tensor([1.0, -1.0])


@pytest.mark.parametrize("flow", [compute_ot_velocity, compute_rotating_velocity])
def test_soft_steering_reaches_the_tilted_distribution_under_any_coupling(flow):
    pipe = create_gaussian_pipeline(flow=flow)
    for run in (pipe.sample(2_000, alpha=0.5), sample_rival(pipe, "soft", 2_000, alpha=0.5)):
        assert run.points.mean(dim=0).tolist() == pytest.approx([0.5, 0], abs=0.04)
        assert run.points.std(dim=0).tolist() == pytest.approx([0.5, 0.5], abs=0.04)


@pytest.mark.integration
def test_soft_steering_tilts_the_distribution_of_a_guided_flow(pipe):
    plain = pipe.sample(4_000, 3, guidance=3, path=False)
    expected = (plain.reward / 0.2).softmax(dim=0) @ plain.reward
    steered = pipe.sample(2_000, 3, alpha=0.2, guidance=3, path=False)
    assert float(steered.reward.mean()) == pytest.approx(float(expected), abs=0.015)


@pytest.mark.parametrize("label", [2, None])
def test_the_bundled_flow_passes_the_coupling_test_as_a_plain_function(pipe, label):
    wrapped = Pipeline(pipe.model.data, pipe.model.reward, pipe.velocity)
    points = wrapped.sample(64, label, alpha=0.3).points
    assert (points - pipe.sample(64, label, alpha=0.3).points).norm(dim=1).mean() < 0.02


REWARDS_WITHOUT_GRADIENT = {
    "no_grad": torch.no_grad()(lambda x: x[:, 0].tanh()),
    "numpy": lambda x: np.tanh(x.numpy()[:, 0]),
    "detached with parameters": lambda x: x.detach()[:, 0] * torch.ones(1, requires_grad=True),
    "step": lambda x: (4 * x[:, 0]).floor(),
}


@pytest.mark.parametrize("baseline", list_methods("guidance"))
@pytest.mark.parametrize("kind", REWARDS_WITHOUT_GRADIENT)
def test_a_baseline_refuses_a_reward_with_no_gradient(baseline, kind):
    pipe = create_gaussian_pipeline(REWARDS_WITHOUT_GRADIENT[kind])
    with expect_error("the reward has no gradient"):
        pipe.with_rival(baseline).sample(4, lam=1)


def test_only_baselines_that_differentiate_the_flow_need_its_gradient():
    pipe = create_gaussian_pipeline(flow=torch.no_grad()(compute_independent_velocity))
    assert pipe.with_rival("reward-gradient").sample(4, lam=1).energy.all()
    with expect_error("the flow has no gradient"):
        pipe.with_rival("denoised").sample(4, lam=1)


@pytest.mark.parametrize("part", ["reward", "flow"])
def test_the_reference_is_as_good_without_autograd(part):
    parts = {"reward": lambda x: x.sum(dim=1).tanh(), "flow": compute_independent_velocity}

    def compute_best_j():
        model = create_gaussian_pipeline(**parts, dim=5).model
        with torch.no_grad():
            return float(compute_best_objectives(model, None, [1.0], 8, 0).mean())

    expected = compute_best_j()
    parts[part] = torch.no_grad()(parts[part])
    assert compute_best_j() == pytest.approx(expected, abs=2e-3)


def test_scoring_in_many_dimensions_needs_autograd():
    pipe = create_gaussian_pipeline(REWARDS_WITHOUT_GRADIENT["no_grad"], dim=40)
    with expect_error("more than 32 dimensions.*the reward has no gradient"):
        evaluate(pipe, lambda x, *_: 0 * x, lams=[1], particles=4)


def test_training_beyond_2d_refuses_a_reward_with_no_gradient(tmp_path):
    with expect_error("the reward has no gradient"):
        training.train(
            tmp_path, from_arrays(sample_normal(50, 3, 0)), REWARDS_WITHOUT_GRADIENT["no_grad"]
        )
    assert not list(tmp_path.glob("[!.]*"))


@pytest.mark.parametrize("role", ["flow", "reward", "control"])
@pytest.mark.parametrize("layer", [nn.BatchNorm1d(2), nn.Dropout(0.5)], ids=type)
def test_a_layer_in_training_mode_is_refused_before_it_runs(role, layer):
    network = nn.Sequential(nn.Linear(2, 2), layer).eval()
    parts = {"flow": lambda x, *_: network(x), "reward": lambda x: network(x)[:, 0]}
    pipe = create_gaussian_pipeline(**{role: parts[role]} if role in parts else {})
    options = {"lam": 1, "wind": parts["flow"]} if role == "control" else {}
    pipe.sample(8, **options)
    state = {name: value.clone() for name, value in network.train().state_dict().items()}
    with expect_error(rf"The {role} calls a {type(layer).__name__} in training mode.*\.eval\(\)"):
        pipe.sample(8, **options)
    assert_close(dict(network.state_dict()), state, rtol=0, atol=0)


def test_from_flow_refuses_batch_normalization_in_training_mode():
    network = nn.BatchNorm1d(2)
    with expect_error("training mode"):
        create_gaussian_pipeline(flow=lambda x, *_: network(x))
    assert network.num_batches_tracked == 0


def test_parts_may_modify_their_argument_in_place():
    def sample(multiply):
        parts = (
            lambda x: multiply(x, 2)[:, 0],
            lambda x, t, label: multiply(x, -0.5),
            lambda x, t, label, lam: multiply(x, 0.1),
        )
        run = Pipeline(create_blobs(), *parts).sample(16, lam=1)
        return run.path, run.reward, run.energy

    assert_close(sample(torch.Tensor.mul_), sample(torch.Tensor.mul))


def test_a_users_control_is_differentiable_in_x(pipe):
    x = sample_normal(3, 2, 0).requires_grad_()
    u = pipe.with_wind(lambda x, *_: 3 * x).wind(x, 0.5, None, 1)
    assert_close(torch.autograd.grad(u.sum(), x)[0], torch.full((3, 2), 3.0))


def test_the_grid_control_refuses_3d_points():
    data = from_arrays(sample_normal(9, 3, 0))
    control = GridWind(PointFlow(data), get_first_coordinate)
    with expect_error("GridWind needs 2-D points.*3-D"):
        Pipeline(data, get_first_coordinate, PointFlow(data), control)
    with expect_error("GridWind needs 2-D points.*3-D"):
        control(data.points, 0.5, None, 1.0)


def test_a_blend_with_optimal_transport_is_refused():
    def compute_velocity(x, t, label):
        return compute_independent_velocity(x, t).lerp(compute_ot_velocity(x, t), 0.3)

    with expect_error("independent coupling"):
        sample_rival(create_gaussian_pipeline(flow=compute_velocity), "smc", 8, alpha=0.5)


def test_a_bundled_network_with_changed_weights_is_tested_for_its_coupling():
    pipe = Pipeline.from_pretrained()
    sample_rival(pipe, "smc", 8, alpha=0.5)
    pipe.model.flow.perceptron.layers[-1].weight *= 0.3
    with expect_error("independent coupling"):
        sample_rival(pipe, "smc", 8, alpha=0.5)


def test_a_baseline_refuses_a_reward_that_is_normalized_by_its_batch():
    pipe = create_gaussian_pipeline(lambda x: x[:, 0] - x[:, 0].mean())
    with expect_error("depends on the other samples in its batch"):
        pipe.with_rival("denoised").sample(8, lam=1)


@pytest.mark.parametrize(
    "reward", [lambda x: x[:, 0].sqrt(), lambda x: x[:, 0] + torch.randn(len(x))]
)
def test_a_noisy_or_partly_undefined_reward_does_not_change_the_samples(reward):
    expected = create_gaussian_pipeline().sample(32).points
    assert_close(create_gaussian_pipeline(reward).sample(32).points, expected)


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_compiled_network_runs_compiled_and_is_still_checked():
    network, calls = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2)).eval(), []

    def count_calls(graph, _):
        return lambda *inputs: calls.append(1) or graph(*inputs)

    compiled = torch.compile(network, backend=count_calls, fullgraph=True)
    pipe = create_gaussian_pipeline(flow=lambda x, *_: compiled(x))
    pipe.sample(8, steps=10)
    assert len(calls) == 9
    network.train()
    with expect_error("training mode"):
        pipe.sample(8, steps=10)
