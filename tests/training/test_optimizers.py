"""The schedule, SOAP, Muon and mixed precision."""

from statistics import geometric_mean

import pytest
import torch

from smallfm.core.seeding import create_generator, use_generator
from smallfm.core.torch_modes import reset_torch_modes
from smallfm.flow.noise import sample_normal
from smallfm.training.loop import Schedule, create_adam, fit_module
from smallfm.training.muon import UPDATE_RMS, Muon
from smallfm.training.precision import use_mixed_precision
from smallfm.training.soap import SOAP


def test_the_learning_rate_warms_up_and_then_decays_linearly():
    schedule = Schedule(5, 1.0, final_learning_rate=0.2, warmup_fraction=0.2)
    rates = [schedule.compute_learning_rate(step) for step in range(5)]
    assert rates == pytest.approx([0.5, 0.9, 0.7, 0.5, 0.3])


def test_soap_reaches_a_lower_loss_than_adam_on_an_ill_conditioned_problem():
    def compute_final_loss(seed, optimizer):
        with use_generator(create_generator(seed)):
            x = torch.randn(200, 12) * torch.logspace(-2, 0, 12)
            x = x @ torch.linalg.qr(torch.randn(12, 12)).Q
            layer, target = torch.nn.Linear(12, 5), x @ torch.randn(12, 5)
        schedule = Schedule(300, 0.05, optimizer=optimizer)
        return fit_module("test", layer, lambda: (layer(x) - target).square().mean(), schedule)[-1]

    ratios = [compute_final_loss(s, create_adam) / compute_final_loss(s, SOAP) for s in range(6)]
    assert min(ratios) > 1
    assert geometric_mean(ratios) > 1.5


def test_muons_update_is_orthogonal_and_zero_for_a_dead_unit():
    weight = torch.zeros(9, 64, requires_grad=True)
    weight.grad = sample_normal(9, 64, 0) * torch.logspace(0, -1, 9)[:, None]
    weight.grad[-1] *= 1e-30
    optimizer = Muon([weight, torch.zeros(1, requires_grad=True)])
    optimizer.param_groups[0]["lr"] = 1 / (UPDATE_RMS * 64**0.5)
    optimizer.step()
    assert torch.linalg.svdvals(weight[:-1]).tolist() == pytest.approx([1] * 8, abs=0.35)
    assert not weight[-1].any()


def test_mixed_precision_caches_no_weights_inside_an_outer_autocast():
    layer, x = torch.nn.Linear(2, 1, bias=False), torch.ones(1, 2)
    with reset_torch_modes(grad=True):
        for value in (1.0, 2.0):
            layer.weight.data.fill_(value)
            with use_mixed_precision(enabled=True):
                output = layer(x)
            assert output.dtype == torch.bfloat16
            assert output.item() == 2 * value
