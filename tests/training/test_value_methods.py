"""Each value method learns a known optimum, and its network saves and loads."""

import math
import shutil
from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from smallfm import Pipeline, ValueNet, evaluate
from smallfm.control.learned import NetworkControl
from smallfm.control.problem import AlignmentProblem
from smallfm.core.registry import get_method
from smallfm.core.seeding import create_generator
from smallfm.flow.noise import sample_normal
from smallfm.flow.ode import create_time_grid, integrate_ode
from smallfm.networks.perceptron import Architecture
from smallfm.player.captions import CaptionBuilder
from smallfm.player.views import parse_view
from smallfm.scenes.simulator import Simulator
from smallfm.training import cli, train
from smallfm.training.loop import Schedule
from smallfm.training.methods.common import create_value_network
from smallfm.training.methods.costates import CostateConfig, compute_costate_targets
from smallfm.training.methods.dual_pinn import DualPINNConfig
from smallfm.training.methods.naive_pinn import NaivePINNConfig
from smallfm.training.methods.rollout import RolloutConfig, train_rollout
from smallfm.training.methods.vgg_flow import VGGFlowConfig
from tests.support.helpers import expect_error, run_command
from tests.support.quadratic import compute_quadratic_reward
from tests.support.server import VIEW
from tests.support.training import minimize_training

SMALL_ARCHITECTURE = Architecture((32, 32), fourier_count=0, time_frequency_count=1)
SHORT_CONFIGS = {
    "naive-pinn": NaivePINNConfig(SMALL_ARCHITECTURE, Schedule(300, 2e-2), batch_size=128),
    "dual-pinn": DualPINNConfig(
        SMALL_ARCHITECTURE, Schedule(30, 2e-2), Schedule(300, 2e-2), 128, 128
    ),
    "vgg-flow": VGGFlowConfig(SMALL_ARCHITECTURE, Schedule(200, 2e-2), particle_count=64),
}


@pytest.mark.parametrize("method", SHORT_CONFIGS)
def test_a_pde_method_learns_the_linear_quadratic_optimum(method):
    """With v = −x/2 and r = −|x|²/4, the Riccati equation gives u = −x / (3 e^(1 − t) − 1).

    The gain rises from 0.16 at t = 0.1 to 0.43 at t = 0.9. Without the flow's term it is 0.34 to
    0.48, and from the boundary condition alone 0.5.
    """
    problem = AlignmentProblem(lambda x, *_: -x / 2, lambda x: compute_quadratic_reward(x) / 2, 2)
    train_network = get_method(method).implementation
    network = train_network(problem, create_generator(0), config=SHORT_CONFIGS[method])
    control = NetworkControl(network.requires_grad_(False), problem.flow, problem.reward)
    x = sample_normal(500, 2, 1)
    for t in (0.1, 0.5, 0.9):
        expected = -x / (3 * math.exp(1 - t) - 1)
        assert (control(x, t, None, 1.0) - expected).norm() < 0.08 * x.norm()


@pytest.mark.integration
@pytest.mark.parametrize("dim", [RolloutConfig().max_dim, 12])
def test_the_rollout_method_learns_the_quadratic_optimum_in_high_dimensions(dim):
    problem = AlignmentProblem(lambda x, *_: 0 * x, compute_quadratic_reward, dim)
    network = train_rollout(problem, create_generator(0), 0.05).requires_grad_(False)
    x0 = sample_normal(500, dim, 1)
    uncontrolled = problem.reward(x0).mean()
    for lam in (0.1, 1.0, 5.0):
        end = integrate_ode(lambda x, t: 0 * x, x0, lambda x, t, lam=lam: network(x, t, None, lam))
        achieved = (problem.reward(end.x) - lam / 2 * end.energy).mean()
        optimal = uncontrolled * lam / (1 + lam)
        assert (achieved - uncontrolled) / (optimal - uncontrolled) > 0.97
        assert (end.x - x0 * lam / (1 + lam)).norm() < 0.08 * x0.norm()


def test_a_costate_is_the_reward_gradient_propagated_backward_through_the_flow():
    problem, config = AlignmentProblem(lambda x, *_: x, lambda x: x[:, 0], dim=3), CostateConfig()
    network = create_value_network(problem, "rollout", create_generator(0), potential=True)
    for weight in network.parameters():
        weight.data.zero_()
    x0, label, lam = sample_normal(5, 3, 0), torch.zeros(5).long(), torch.ones(5)
    _, targets = compute_costate_targets(problem, network, x0, label, lam, config)
    jacobian = (1 - torch.tensor(create_time_grid(config.solver_steps)[:-1])).exp()
    expected = (1 - config.damping) * jacobian[:, None, None] * torch.eye(3)[0].expand(5, 3)
    assert_close(targets, expected, rtol=0.1, atol=1e-6)


@pytest.mark.parametrize(
    "method",
    ["rollout", "naive-pinn", "dual-pinn", pytest.param("vgg-flow", marks=pytest.mark.integration)],
)
def test_a_methods_saved_network_loads_with_its_declared_capabilities(
    monkeypatch, model_directory, method
):
    minimize_training(monkeypatch)
    arguments = ("value", model_directory, "--method", method, "--quick", "--overwrite")
    assert run_command(cli.main, *arguments) is None
    pipe, x = Pipeline.from_pretrained(model_directory), sample_normal(5, 2, 0)
    assert ValueNet.from_pretrained(model_directory).config.method == method
    assert pipe.sample(5, 3, 0.5).energy.gt(0).all()
    assert pipe.wind(x.requires_grad_(), 0.5, None, 1.0).requires_grad
    scene = replace(parse_view(pipe.model, VIEW, "0.1"), particles=64)
    assert "λ = 0.1" in CaptionBuilder(Simulator(pipe.model)).build_table(scene)[0]
    if method != "rollout":
        assert "trained for λ = 1" in repr(pipe)
        assert_close(pipe.wind(x, 0.5, 3, 4.0), pipe.wind(x, 0.5, 3, 1.0) / 4)
    if "pinn" in method:
        assert pipe.value(x, 0.5, 3, 1.0).shape == (5,)
    with expect_error("λ = 1 alone" if "pinn" in method else "has no V"):
        pipe.value(x, 0.5, 3, 2.0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "min_captured_gain"),
    [("rollout", 0.9), ("vgg-flow", 0.7), ("dual-pinn", 0.15), ("naive-pinn", 0.05)],
)
def test_a_full_training_captures_gain_on_the_spiral(model_directory, method, min_captured_gain):
    shutil.rmtree(model_directory / "value")
    pipe = train(model_directory, stages=["value"], method=method)
    assert evaluate(pipe, lams=[1.0]).captured[1.0] >= min_captured_gain
