"""A value network whose gradient head includes the gradient of a potential."""

import pytest
import torch
from torch.testing import assert_close

from smallfm import Pipeline, ValueNet, hub
from smallfm.flow.noise import sample_normal


@pytest.fixture(scope="module")
def network():
    return Pipeline.from_pretrained("fashion").model.value_network


def test_the_control_is_the_same_in_inference_mode(network):
    x = sample_normal(4, network.config.dim, 0)
    expected = network(x, 0.5, 7, 0.1)
    with torch.inference_mode():
        assert_close(network(x.clone(), torch.full((4,), 0.5), 7, 0.1), expected)


def test_the_control_is_differentiable(network):
    x = sample_normal(1, network.config.dim, 0).double().requires_grad_()
    assert torch.autograd.gradcheck(lambda y: network(y, 0.5, 7, 0.1), x)


def test_the_potential_flag_is_saved(network, tmp_path):
    network.write(tmp_path)
    assert ValueNet.read(tmp_path).config.potential


def test_a_network_without_a_potential_keeps_the_first_releases_keys(tmp_path):
    ValueNet().write(tmp_path)
    assert "potential" not in hub.read_json(tmp_path / hub.CONFIG)
    assert not ValueNet.read(tmp_path).config.potential
