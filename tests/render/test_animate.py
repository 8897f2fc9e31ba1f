import math

import imageio_ffmpeg
import numpy as np
import pytest
from PIL import Image, ImageSequence

from smallfm.core.types import VIEW_HALF_WIDTH
from smallfm.render import Scene, animate, encode
from smallfm.render.painter import Painter
from smallfm.scenes.arrangement import arrange_figure
from smallfm.scenes.layouts import build_figure
from smallfm.scenes.scene import LAYOUTS
from smallfm.scenes.simulator import Simulator
from smallfm.scenes.theme import THEMES
from tests.support.helpers import expect_error, read_visible_files
from tests.support.pixels import count_pixels, read_frames

STILL = {"label": 3, "lam": 1.0, "particles": 64, "size": (320, 180)}
ANIMATION = STILL | {"frames": 5}
THEME = THEMES["light"]


@pytest.fixture(scope="module")
def controlled_gif(pipe, tmp_path_factory):
    path = tmp_path_factory.mktemp("gif") / "a.gif"
    return animate(pipe, path, label=3, lam=1.0, duration=2, hold=1.5)


def test_gif_loops_and_holds_its_last_frame(controlled_gif):
    with Image.open(controlled_gif) as image:
        delays = [frame.info["duration"] for frame in ImageSequence.Iterator(image)]
        assert (image.size, image.info["loop"], len(delays)) == ((512, 512), 0, 48)
    assert sum(delays) == 3500
    assert delays[-1] > 1500


def test_gif_shows_every_layer(controlled_gif):
    frame = read_frames(controlled_gif)[35]
    for colour in (THEME.particle, THEME.flow, THEME.wind, THEME.data, THEME.peak, THEME.ink):
        assert count_pixels(frame, colour) > 100


def test_uncontrolled_gif_has_no_control_arrows(pipe, tmp_path):
    frames = read_frames(animate(pipe, tmp_path / "a.gif", label=3, frames=3))
    assert [count_pixels(frame, THEME.wind) for frame in frames] == [0, 0, 0]


def test_particles_are_drawn_at_the_sampled_positions(pipe, tmp_path):
    (frame,) = read_frames(animate(pipe, tmp_path / "a.png", label=5, lam=2, particles=20, seed=4))
    spec = build_figure(Simulator(pipe.model), Scene(5, 2.0, particles=20))
    arrangement = arrange_figure(spec, (512, 512))
    positions = pipe.sample(20, 5, 2.0, seed=4).points.numpy() / (2 * VIEW_HALF_WIDTH) + 0.5
    x, y = (arrangement.panel_origins[0] + arrangement.panel_size * positions).astype(int).T
    assert count_pixels(frame[511 - y, x][None], THEME.particle) == 20


def test_last_gif_frame_matches_the_still_for_any_frame_count(pipe, tmp_path):
    paths = (animate(pipe, tmp_path / "a.gif", **STILL, frames=count) for count in (1, 4, 23))
    last_frames = [read_frames(path)[-1] for path in paths]
    assert all(np.array_equal(frame, last_frames[0]) for frame in last_frames)
    (still,) = read_frames(animate(pipe, tmp_path / "a.png", **STILL))
    assert abs(still - last_frames[0].astype(int)).mean() < 3


@pytest.mark.parametrize("suffix", ["gif", "mp4", "png", "pdf", "svg"])
def test_output_bytes_depend_only_on_the_scene(pipe, tmp_path, suffix, monkeypatch):
    scene = ANIMATION if suffix in ("gif", "mp4") else STILL
    expected = animate(pipe, tmp_path / f"a.{suffix}", **scene).read_bytes()
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "86400")
    assert animate(pipe, tmp_path / f"b.{suffix.upper()}", **scene).read_bytes() == expected
    assert animate(pipe, tmp_path / f"c.{suffix}", **scene, seed=1).read_bytes() != expected


def test_mp4_has_the_requested_size_and_duration(pipe, tmp_path):
    path = animate(pipe, tmp_path / "a.mp4", **ANIMATION, duration=1, hold=1)
    metadata = next(imageio_ffmpeg.read_frames(path))
    assert (metadata["size"], metadata["duration"]) == ((320, 180), 2)
    assert metadata["pix_fmt"].startswith("yuv420p")


def test_mp4_decodes_to_the_drawn_colours_under_bt709(pipe, tmp_path, monkeypatch):
    colours = [(217, 43, 31), (30, 160, 60), (30, 90, 220), (255, 255, 255)]
    frames = [np.full((180, 320, 4), (*colour, 255), np.uint8) for colour in colours]
    monkeypatch.setattr(Painter, "iterate_frames", lambda *_: iter(frames))
    path = animate(pipe, tmp_path / "a.mp4", **STILL, frames=4, hold=0)
    bt709_arguments = ["-vf", "scale=in_color_matrix=bt709:flags=accurate_rnd+full_chroma_int"]
    metadata, *decoded = imageio_ffmpeg.read_frames(path, output_params=bt709_arguments)
    assert "(tv, bt709" in metadata["pix_fmt"]
    assert abs(np.array([list(frame[:3]) for frame in decoded]) - colours).max() <= 2


def test_numbered_frames_replace_a_longer_sequence(pipe, tmp_path):
    for frame_count in (5, 3):
        animate(pipe, tmp_path / "frames" / "f-%02d.png", **STILL, frames=frame_count)
    assert sorted(read_visible_files(tmp_path)) == [f"frames/f-0{k}.png" for k in range(3)]


def test_every_layout_and_option_changes_the_gif(pipe, tmp_path, monkeypatch):
    simulator = Simulator(pipe.model, 64)
    monkeypatch.setattr(encode, "Simulator", lambda _: simulator)  # Share runs between the GIFs.
    required = {
        "soft": {"alpha": 0.2},
        "messages": {"alpha": 0.2, "lam": None},
        "grid": {"label": None},
        "pretrained": {"label": None, "lam": None},
        "versus": {"versus": "reward-gradient"},
        "sweep": {"lam": None},
        "conditional": {"lam": None},
    }
    variants = [
        *({"layout": name, **required.get(name, {})} for name in LAYOUTS if name != "images"),
        {"title": "A"},
        {"text_scale": 1.5},
        {"dot_size": 2},
        {"arrow_density": 0.5},
        {"colours": {"wind": "green"}},
        {"follow": 1},
        {"follow": 2},
        {"lam": [1, 2]},
        {"arrows": "total"},
        {"arrows": "none"},
        {"background": "value"},
        {"background": "none"},
        {"trails": True},
        {"theme": "dark"},
        {"guidance": 3},
        {"lam": None, "alpha": 0.1},
    ]
    paths = (animate(pipe, tmp_path / "a.gif", **ANIMATION | variant) for variant in variants)
    assert len({path.read_bytes() for path in paths}) == len(variants)


@pytest.mark.parametrize(
    ("name", "scene", "message"),
    [
        ("a.webm", {}, r"\.gif, \.mp4, \.png, \.pdf, \.svg"),
        ("missing/a.gif", {}, "No such file.*directory that exists"),
        ("a.mp4", {"size": (321, 180)}, "even .* size=321x180"),
        ("a.gif", {"size": (10**6, 100)}, "from 64 to 4,096"),
        ("a.gif", {"frames": 240, "duration": 2}, "50 frames a second, but frames=240"),
        ("a.gif", {"layout": "grid", "label": 3}, "label has no effect in the grid.* label=3"),
        pytest.param("a" * 300 + ".png", {}, "too long", id="long name"),
        ("a.gif", {"frames": 100, "size": (4000, 4000)}, "at most 1,000,000,000"),
        ("a.gif", {"frames": 0}, "frames"),
        ("a.gif", {"hold": math.nan}, "hold"),
        ("a.gif", {"layout": "messages"}, "needs an alpha"),
        ("a.gif", {"background": "value"}, "needs a lam"),
        ("a.gif", {"label": "nine"}, "Unknown label"),
    ],
)
def test_invalid_scene_raises_and_writes_no_file(pipe, tmp_path, name, scene, message):
    with expect_error(message):
        animate(pipe, tmp_path / name, **scene)
    assert not list(tmp_path.iterdir())
