"""Writes a scene as GIF, MP4, HTML, numbered PNG frames, or a PNG, PDF or SVG still."""

from collections.abc import Callable, Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import imageio.v2 as imageio
import imageio.v3 as iio

from smallfm.core.errors import SmallFMError, format_value
from smallfm.core.files import write_atomically
from smallfm.core.torch_modes import reset_torch_modes
from smallfm.core.types import ControlFunction
from smallfm.model.entries import resolve_entries
from smallfm.model.model import ModelProvider
from smallfm.player.document import render_scene_document
from smallfm.render import gif
from smallfm.render.charts import save_figure
from smallfm.render.frames import FRAME_NUMBER_PATTERN, write_frames
from smallfm.render.inline import FigurePath
from smallfm.render.painter import Painter
from smallfm.scenes.layouts import build_figure
from smallfm.scenes.scene import MAX_GIF_FPS, Scene
from smallfm.scenes.simulator import Simulator
from smallfm.scenes.validation import create_scene, validate_scene

KINDS_BY_SUFFIX = {
    ".gif": "animation",
    ".mp4": "animation",
    ".png": "still",
    ".pdf": "still",
    ".svg": "still",
    ".html": "player",
}
# By default ffmpeg converts with BT.601 and writes no tag, while players assume BT.709 for HD.
BT709_FILTER = (
    "scale=out_color_matrix=bt709:out_range=tv:flags=accurate_rnd,"
    "setparams=colorspace=bt709:color_primaries=bt709:color_trc=bt709:range=tv"
)


@reset_torch_modes()
def animate(
    pipe: ModelProvider | Mapping[str, ModelProvider | ControlFunction],
    path: str | Path,
    **scene: Any,
) -> Path:
    """Draw a pipeline's scene to `path`. The keywords are the fields of `Scene`.

    The suffix selects the format: .gif or .mp4 for an animation, .html for the player, and .png,
    .pdf or .svg for a still. A name such as `frames/%03d.png` writes every frame. A notebook
    displays the returned path as the figure. Several entries, as `compare` takes them, get a
    panel each.
    """
    if isinstance(pipe, ModelProvider):
        simulator = Simulator(pipe.model)
    elif scene.get("layout", "versus") != "versus":
        raise SmallFMError(
            "Several entries are drawn side by side."
            f" Remove layout={format_value(scene['layout'])}.",
            key="layout",
        )
    else:
        entries = resolve_entries(pipe)
        simulator = Simulator(next(iter(entries.values())), entries=entries)
        scene = {"layout": "versus", "versus": list(entries), **scene}
    path, options = Path(path).expanduser(), create_scene(simulator.model, scene)
    validate_output(simulator, options, path)
    write_scene(simulator, options, path)
    return FigurePath(path)


def get_output_kind(path: Path) -> str:
    """Return "animation", "still", "player" or "set of frames", according to the file name."""
    suffix = path.suffix.lower()
    if suffix not in KINDS_BY_SUFFIX:
        raise SmallFMError(
            f"Cannot write {path}: its suffix must be one of {', '.join(KINDS_BY_SUFFIX)}.",
            key="file",
        )
    if suffix == ".png" and FRAME_NUMBER_PATTERN.search(path.name):
        return "set of frames"
    return KINDS_BY_SUFFIX[suffix]


def validate_output(simulator: Simulator, scene: Scene, path: Path) -> None:
    """Raise `SmallFMError` if the model or the format of `path` does not support `scene`."""
    validate_scene(simulator, scene, get_output_kind(path))
    if path.suffix.lower() == ".gif":
        _validate_gif(scene)
    if path.suffix.lower() == ".mp4":
        _validate_mp4(scene)


def write_scene(simulator: Simulator, scene: Scene, path: Path) -> None:
    """Write a scene that has passed `validate_output`."""
    kind = get_output_kind(path)
    if kind == "set of frames":
        write_frames(Painter(build_figure(simulator, scene), scene), path)
        return
    with write_atomically(path) as temporary_path:
        if kind == "player":
            temporary_path.write_text(render_scene_document(simulator, scene), encoding="utf-8")
        else:
            painter = Painter(build_figure(simulator, scene, is_still=kind == "still"), scene)
            _WRITERS_BY_SUFFIX[path.suffix.lower()](painter, temporary_path)


def encode_gif(painter: Painter) -> bytes:
    scene = painter.scene
    delays = gif.compute_delays(scene.frames, scene.duration_seconds, scene.hold)
    frames = painter.iterate_frames(painter.compute_frame_times())
    return gif.encode_frames(frames, delays, painter.theme, painter.compute_image_palette())


def encode_png(painter: Painter) -> bytes:
    pixels = next(painter.iterate_frames([painter.scene.time]))[..., :3]
    return iio.imwrite("<bytes>", pixels, plugin="pillow", extension=".png")


def _validate_gif(scene: Scene) -> None:
    frames, (width, height) = scene.frames, scene.size
    if frames > MAX_GIF_FPS * scene.duration_seconds + 1e-6:
        raise SmallFMError(
            f"A GIF shows at most {MAX_GIF_FPS} frames a second, but frames={frames} and"
            f" duration={scene.duration_seconds:g}. Increase duration, or use .mp4.",
            key="frames",
        )
    if frames * width * height > gif.MAX_PIXELS:
        raise SmallFMError(
            f"A GIF has at most {gif.MAX_PIXELS:,} pixels over all frames, but frames={frames} and"
            f" size={width}x{height}. Reduce either, or use .mp4.",
            key="frames",
        )


def _validate_mp4(scene: Scene) -> None:
    if find_spec("imageio_ffmpeg") is None:
        raise SmallFMError("MP4 needs the mp4 extra: pip install imageio-ffmpeg", key="file")
    width, height = scene.size
    if width % 2 or height % 2:
        raise SmallFMError(
            f"MP4 needs an even width and height, not size={width}x{height}.", key="size"
        )


def _write_mp4(painter: Painter, path: Path) -> None:
    fps = painter.scene.frames / painter.scene.duration_seconds
    arguments = f"-vf {BT709_FILTER} -preset veryfast -threads 2 -movflags +faststart".split()
    with imageio.get_writer(
        path, "FFMPEG", fps=fps, quality=7, macro_block_size=2, output_params=arguments
    ) as writer:
        for pixels in painter.iterate_frames(painter.compute_frame_times()):
            writer.append_data(pixels)
        for _ in range(round(painter.scene.hold * fps)):
            writer.append_data(pixels)
    # imageio does not report that ffmpeg's final writes failed, as they do on a full disk.
    try:
        iio.immeta(path, plugin="FFMPEG")
    except (OSError, RuntimeError) as error:
        raise OSError("ffmpeg could not finish it") from error


def _write_vector_still(painter: Painter, path: Path) -> None:
    save_figure(painter.create_figure(painter.scene.time), path)


_WRITERS_BY_SUFFIX: dict[str, Callable[[Painter, Path], object]] = {
    ".gif": lambda painter, path: path.write_bytes(encode_gif(painter)),
    ".mp4": _write_mp4,
    ".png": lambda painter, path: path.write_bytes(encode_png(painter)),
    ".pdf": _write_vector_still,
    ".svg": _write_vector_still,
}
