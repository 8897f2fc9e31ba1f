from threading import Event

import pytest

from smallfm.core.cancellation import Cancelled, cancel_on
from smallfm.render.painter import Painter
from smallfm.scenes.layouts import build_figure
from smallfm.scenes.scene import Scene
from smallfm.scenes.simulator import Simulator


def test_frame_loop_stops_at_next_frame(pipe):
    scene, cancelled = Scene(particles=8, size=(64, 64)), Event()
    frames = Painter(build_figure(Simulator(pipe.model), scene), scene).iterate_frames([0, 1])
    with cancel_on(cancelled):
        next(frames)
        cancelled.set()
        with pytest.raises(Cancelled):
            next(frames)
