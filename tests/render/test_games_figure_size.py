import numpy as np
import pytest

from smallfm.render.games import render_games
from smallfm.scenes.theme import THEMES


@pytest.mark.parametrize("size", [(1280, 720), (1920, 1080), (1024, 768), (840, 1080)])
def test_games_figure_fills_width_without_clipping(size):
    image = render_games(0.125, THEMES["light"], size)
    rows, columns = np.nonzero(np.asarray(image).min(axis=2) < 200)
    assert image.size == size
    assert np.ptp(columns) > 0.9 * size[0]
    assert 0 < columns.min() < columns.max() < size[0] - 1
    assert 0 < rows.min() < rows.max() < size[1] - 1
