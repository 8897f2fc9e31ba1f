from copy import deepcopy

import pytest
import torch
from torch.overrides import TorchFunctionMode

from smallfm.core.seeding import create_generator, use_generator
from smallfm.networks.decoder import Decoder
from smallfm.networks.flows import BaseFlowNetwork, ConditionalFlowNetwork, FlowConfig
from smallfm.networks.value import ValueConfig, ValueNetwork

POINTS = torch.linspace(-1, 1, 6).reshape(3, 2)
FACTORIES_AND_ARGUMENTS = {
    "base": (BaseFlowNetwork, (0.5,)),
    "conditional": (lambda: ConditionalFlowNetwork(FlowConfig(classes=2)), (0.5, 1)),
    "value": (lambda: ValueNetwork(ValueConfig(classes=2, method="rollout")), (0.5, 1, 1.0)),
    "decoder": (Decoder, ()),
}


class CallRecorder(TorchFunctionMode):
    def __init__(self):
        self.names = set()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        self.names.add(function.__name__)
        return function(*args, **kwargs or {})


@pytest.fixture(params=FACTORIES_AND_ARGUMENTS)
def network_and_arguments(request):
    create_network, arguments = FACTORIES_AND_ARGUMENTS[request.param]
    with use_generator(create_generator(0)):
        return create_network(), arguments


def test_matching_input_casts_no_weight(network_and_arguments):
    network, arguments = network_and_arguments
    with CallRecorder() as recorder:
        network(POINTS, *arguments)
    assert "silu" in recorder.names
    assert "to" not in recorder.names


def test_input_of_another_dtype_gives_the_converted_networks_output_and_gradient(
    network_and_arguments,
):
    network, arguments = network_and_arguments
    x = POINTS.double().requires_grad_()
    actual, expected = network(x, *arguments), deepcopy(network).double()(x, *arguments)
    assert actual.dtype == torch.float64
    assert torch.equal(actual, expected)
    assert torch.equal(*(torch.autograd.grad(y.sum(), x)[0] for y in (actual, expected)))


def test_input_of_another_dtype_trains_the_weights_in_their_own_dtype(network_and_arguments):
    network, arguments = network_and_arguments
    network(POINTS.double(), *arguments).sum().backward()
    assert {weight.grad.dtype for weight in network.parameters()} == {torch.float32}


def test_input_on_another_device_does_not_move_the_network(network_and_arguments):
    network, arguments = network_and_arguments
    assert network(POINTS.to("meta"), *arguments).device.type == "meta"
    assert {weight.device.type for weight in network.parameters()} == {"cpu"}


def test_hook_disables_the_content_hash():
    network = BaseFlowNetwork()
    assert network.get_content_hash() == network.compute_fingerprint()
    network.perceptron.register_forward_hook(lambda *_: None)
    assert network.get_content_hash() is None


def test_user_subclass_has_no_content_hash():
    class ZeroFlow(BaseFlowNetwork):
        def forward(self, x, t, label=None):
            return torch.zeros_like(x)

    assert ZeroFlow().get_content_hash() is None
