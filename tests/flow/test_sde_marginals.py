"""The SDE has the marginals of its flow."""

import pytest

from smallfm.core.seeding import create_generator
from smallfm.flow.noise import sample_normal
from smallfm.flow.sde import MEMORYLESS_NOISE_LEVEL, SDESolver
from tests.support.gaussians import compute_independent_velocity


@pytest.mark.parametrize("noise_level", [0.0, 0.7, MEMORYLESS_NOISE_LEVEL])
def test_sde_preserves_the_flows_distribution_at_any_noise_level(noise_level):
    solver, x0 = SDESolver(48, noise_level), sample_normal(40_000, 2, 0)
    *_, last = solver.iterate_transitions(compute_independent_velocity, x0, create_generator(1))
    assert float(last.next_x.var()) == pytest.approx(0.25, rel=0.02)
