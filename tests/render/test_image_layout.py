"""The layout for models of images."""

import numpy as np
import pytest
from PIL import Image

from smallfm import Pipeline
from smallfm.render import animate
from smallfm.scenes.arrangement import arrange_figure
from smallfm.scenes.layouts import build_figure
from smallfm.scenes.scene import Scene
from smallfm.scenes.simulator import Simulator

TILE_INDEX = 7
SIZE = (1500, 600)


@pytest.mark.parametrize(
    ("suffix", "options"),
    [("png", {}), pytest.param("gif", {"frames": 2}, marks=pytest.mark.integration)],
)
def test_a_tile_shows_the_image_of_its_sample(tmp_path, suffix, options):
    pipe = Pipeline.from_pretrained("fashion")
    lam = pipe.lam_range[0]
    fields = {"label": "Bag", "lam": lam, "layout": "images", "size": SIZE, "particles": 64}
    frame = Image.open(animate(pipe, tmp_path / f"figure.{suffix}", **fields, **options))
    frame.seek(frame.n_frames - 1)
    figure = build_figure(Simulator(pipe.model), Scene(**fields, **options))
    arrangement = arrange_figure(figure, SIZE)
    for panel_index, panel_lam in ((0, None), (2, lam)):
        box = figure.panels[panel_index].layers[0].boxes[TILE_INDEX]
        left, bottom, width, _ = arrangement.panel_size * np.array(box)
        origin_x, origin_y = arrangement.panel_origins[panel_index]
        x, y = origin_x + left, SIZE[1] - origin_y - bottom
        tile = frame.convert("L").resize((28, 28), box=(x, y - width, x + width, y))
        expected = pipe.sample(64, "Bag", panel_lam).images[TILE_INDEX, 0].numpy()
        assert abs(np.array(tile) / 255 - expected).mean() < 0.04
