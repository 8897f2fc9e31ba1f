import torch
from hypothesis import given, settings, strategies as st
from torch.testing import assert_close

from smallfm.flow import lattice
from smallfm.flow.noise import sample_normal


@settings(max_examples=12)
@given(st.floats(1e-4, 0.1), st.integers(0, 999))
def test_the_envelope_equals_a_search_between_the_nodes(cost, seed):
    frequencies = 2 * sample_normal(3, 2, seed).clamp(-1.5, 1.5)

    def evaluate_function(x):
        return (x @ frequencies.T).sin().mean(dim=1)

    nodes, fine = lattice.create_nodes(25, 1.0), lattice.create_nodes(145, 1.0)
    searched = (evaluate_function(fine) + cost * (12 * torch.cdist(nodes, fine)).square()).amin(
        dim=1
    )
    actual = lattice.compute_moreau_envelope(evaluate_function(nodes).view(25, 25), cost).flatten()
    assert_close(actual, searched, atol=0.006, rtol=0)
