"""Baselines and stochastic controls are computed once a step, and held."""

import random
from itertools import pairwise

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from smallfm import evaluate
from smallfm.flow.held import HeldControlSolver
from smallfm.flow.noise import sample_normal
from smallfm.flow.ode import create_time_grid
from smallfm.render import animate
from tests.support.gaussians import (
    create_gaussian_pipeline,
)


@pytest.mark.parametrize("rate", [1, 200])
def test_a_held_control_meets_the_analytic_solution_of_a_linear_flow(rate):
    x = x0 = sample_normal(16, 2, 0)
    energy = torch.zeros(16)
    for start, end in pairwise(create_time_grid(24)):
        u, decay = x.cos(), np.exp(-rate * (end - start)).item()
        x, energy = decay * x + (1 - decay) / rate * u, energy + (end - start) * u.square().sum(1)
    *_, state = HeldControlSolver(24).iterate_states(
        lambda x, t: -rate * x, x0, lambda x, t: x.cos()
    )
    assert_close((state.x, state.energy), (x, energy), atol=2e-3, rtol=0)


@pytest.mark.parametrize("steps", [None, 20])
def test_dps_equals_a_plain_loop(pipe, steps):
    run = pipe.with_rival("denoised", 0.1).sample(64, 3, 0.1, steps=steps and 2 * steps)
    x, step_count = run.path[0], 2 * steps if steps else 48
    for start, end in pairwise(create_time_grid(step_count)):
        leaf, dt = x.clone().requires_grad_(), end - start
        v = pipe.velocity(leaf, start, 3)
        (u,) = torch.autograd.grad(pipe.reward(leaf + (1 - start) * v).sum(), leaf)
        x = x + dt * (pipe.velocity(x + dt / 2 * (v.detach() + u), start + dt / 2, 3) + u)
    assert run.held_steps == step_count
    assert (run.points - x).norm(dim=1).median() < 1e-3


def test_a_baseline_states_its_step_count(pipe):
    score = evaluate(pipe.with_rival("denoised"), lams=[1], labels=[3])
    assert score.captured[1] == pytest.approx(0.7, abs=0.05)
    assert (score.rows[0].held_steps, score.rows[0].evaluations) == (48, 3 * 48)
    assert "48 held steps" in str(score)


RANDOM_CONTROLS = {
    "torch": lambda x, *_: torch.randn_like(x),
    "numpy": lambda x, *_: np.random.normal(size=x.shape),
    "python": lambda x, *_: 0 * x + random.gauss(),
    "early only": lambda x, t, *_: torch.randn_like(x) if t < 0.3 else 0 * x,
    "own generator": lambda x, *_, generator=np.random.default_rng(0): generator.normal(
        0, 1, x.shape
    ),
}


@pytest.mark.parametrize("kind", RANDOM_CONTROLS)
def test_a_random_control_gives_a_run(pipe, kind):
    run = pipe.sample(64, 3, 1, wind=RANDOM_CONTROLS[kind])
    assert (run.held_steps, len(run.path)) == (24, 25)
    assert run.energy.all()


@pytest.mark.parametrize("steps", [None, 60])
def test_white_noise_has_its_analytic_variance_and_energy(steps):
    pipe = create_gaussian_pipeline(flow=lambda x, *_: 0 * x)
    run = pipe.sample(4_000, lam=1, wind=RANDOM_CONTROLS["torch"], steps=steps)
    variance = float(np.square(np.diff(create_time_grid(steps or 24))).sum())
    assert float((run.points - run.path[0]).var()) == pytest.approx(variance, rel=0.05)
    assert float(run.energy.mean()) == pytest.approx(2 * pipe.model.noise_scale**2, rel=0.02)


def test_a_stochastic_player_repeats_with_two_threads(tmp_path):
    pipe = create_gaussian_pipeline().with_wind(RANDOM_CONTROLS["torch"])
    thread_count, state = torch.get_num_threads(), torch.get_rng_state()
    torch.set_num_threads(2)
    try:
        files = [animate(pipe, tmp_path / f"{k}.html", lam=1, particles=8) for k in range(2)]
    finally:
        torch.set_num_threads(thread_count)
    assert files[0].read_bytes() == files[1].read_bytes()
    assert torch.equal(torch.get_rng_state(), state)


def test_a_control_whose_result_ignores_the_drawn_numbers_is_an_ode(pipe):
    def compute_control(x, t, label, lam):
        random.random()  # as another thread might
        return -x

    run = pipe.sample(16, 3, 1, wind=compute_control)
    assert run.held_steps is None
    assert torch.equal(run.points, pipe.sample(16, 3, 1, wind=lambda x, *_: -x).points)
