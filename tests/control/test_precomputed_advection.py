import torch

from smallfm import GridWind, PointFlow
from smallfm.control import hjb
from smallfm.data.shapes import create_word
from smallfm.flow.lattice import create_nodes
from smallfm.rewards.default import create_unit_bumps


def test_precomputed_advection_gives_same_control_without_calling_flow():
    flow, grid = PointFlow(create_word("ok", 50)), hjb.Grid(32, 24, 6)
    reward, x = create_unit_bumps([[0.3, 0.2]]), create_nodes(5, 1)
    control = GridWind(None, reward, grid, {1: hjb.compute_advection(flow, 1, grid)})
    assert torch.equal(control(x, 0.5, 1, 0.3), GridWind(flow, reward, grid)(x, 0.5, 1, 0.3))
