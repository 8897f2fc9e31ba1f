from smallfm.scenes.layers import Arrows
from smallfm.scenes.layouts import build_figure
from smallfm.scenes.scene import Scene
from smallfm.scenes.simulator import Simulator


def test_an_arrow_is_far_narrower_than_its_cell(pipe):
    (panel,) = build_figure(Simulator(pipe.model), Scene(3, 1.0, particles=8)).panels
    widths = [layer.width for layer in panel.layers if isinstance(layer, Arrows)]
    assert len(widths) == 2
    assert all(1 / 500 < width < 1 / 100 for width in widths)
