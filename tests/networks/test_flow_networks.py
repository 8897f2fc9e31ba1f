import pytest
import torch
from torch.testing import assert_close

from smallfm import BaseFlow, ConditionalFlow
from smallfm.flow.noise import sample_normal
from smallfm.flow.ode import integrate_ode
from smallfm.networks.flows import FlowConfig
from smallfm.training.stages.flows import RECIPES


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_new_conditional_flow_equals_its_base_exactly(recipe):
    base = BaseFlow(FlowConfig(dim=5, shape=RECIPES[recipe].base.architecture))
    flow, x = ConditionalFlow.from_base(base, 3), sample_normal(9, 5, 0)
    for label in (0, 2, None, torch.arange(9) % 4):
        assert torch.equal(flow(x, 0.4, label), base(x, 0.4))


def test_networks_follow_the_dtype_and_device_of_their_input(pipe):
    x = sample_normal(6, 2, 0)
    for field in (pipe.model.base, pipe.model.flow, lambda *a: pipe.model.control(*a, 1.0)):
        assert_close(field(x.double(), 0.5, 2), field(x, 0.5, 2).double(), atol=1e-4, rtol=1e-4)
        assert field(x.to("meta"), 0.5, 2).device.type == "meta"
    assert integrate_ode(lambda x, t: pipe.model.flow(x, t), x.to("meta")).x.device.type == "meta"
