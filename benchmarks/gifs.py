"""GIF rendering against matplotlib's FuncAnimation with PillowWriter, on the same networks."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from matplotlib.animation import FuncAnimation, PillowWriter
from matplotlib.figure import Figure

from benchmarks.timing import measure_python_process, print_table, time_interleaved
from smallfm import Pipeline
from smallfm.core.types import VIEW_HALF_WIDTH
from smallfm.flow.lattice import create_nodes
from smallfm.render import animate, charts
from smallfm.scenes.grids import KNOTS, create_cell_centres
from smallfm.scenes.layers import FigureSpec
from smallfm.scenes.panels import ARROWS_PER_SIDE
from smallfm.scenes.theme import THEMES

THEME = THEMES["light"]
ARROW_TAILS = create_cell_centres(ARROWS_PER_SIDE)
HEATMAP_SIZE = 160
MARGINS = {"left": 0.03, "right": 0.97, "bottom": 0.05, "top": 0.93, "wspace": 0.04, "hspace": 0.12}
# layout, size, frame count, round count
SCENES = (("single", (512, 512), 48, 7), ("grid", (1760, 900), 80, 2))


def create_panel(pipe, axes, label, lam, seed):
    """Create the scene's artists once, and return a function that updates them to time t."""
    run = pipe.sample(512, label, lam, seed)
    get_positions = partial(FigureSpec((), (), (), KNOTS).interpolate_array, run.path.numpy())
    charts.style_plane_axes(axes, THEME)
    reward = pipe.reward(create_nodes(HEATMAP_SIZE, VIEW_HALF_WIDTH)).view(HEATMAP_SIZE, -1)
    extent = (-VIEW_HALF_WIDTH, VIEW_HALF_WIDTH) * 2
    axes.imshow(reward, charts.create_colormap(THEME), origin="lower", extent=extent)
    axes.scatter(*pipe.model.data.select_points(label).T, s=12, color=THEME.data, linewidths=0)
    zeros = np.zeros((2, len(ARROW_TAILS)))
    quivers = [
        axes.quiver(*ARROW_TAILS.T, *zeros, color=colour, scale=14)
        for colour in (THEME.flow, THEME.wind)
    ]
    dots = axes.scatter(*get_positions(KNOTS[0]).T, s=11, color=THEME.particle, linewidths=0)

    def update_artists(t):
        fields = (pipe.velocity(ARROW_TAILS, t, label), pipe.wind(ARROW_TAILS, t, label, lam))
        for quiver, field in zip(quivers, fields, strict=True):
            quiver.set_UVC(*(field / (field.norm(dim=1, keepdim=True) + 0.7)).T)
        dots.set_offsets(get_positions(t))
        axes.set_title(f"label {label}, λ = {lam:g}, t = {t:.2f}")

    return update_artists


@torch.no_grad()
def render_with_func_animation(pipe, path, labels, lam, seed, size, frames):
    figure = Figure((size[0] / 100, size[1] / 100), 100)
    shape = (1, 1) if len(labels) == 1 else (2, 4)
    grid = figure.subplots(*shape, squeeze=False, gridspec_kw=MARGINS)
    updates = [
        create_panel(pipe, axes, label, lam, seed)
        for axes, label in zip(grid.flat, labels, strict=True)
    ]
    times = (1 - np.linspace(1, 0, frames) ** 1.5).tolist()
    animation = FuncAnimation(figure, lambda t: [update(t) for update in updates], times)
    animation.save(path, PillowWriter(fps=20))


def compare_renderers(pipe, directory, layout, size, frame_count, round_count):
    labels = [3] if layout == "single" else pipe.model.data.all_labels
    paths = (directory / "smallfm.gif", directory / "matplotlib.gif")

    def get_options(seed):
        # λ and the seed differ in each round, so that no round is a cache hit.
        return {"lam": 1 + seed / 10, "seed": seed, "size": size, "frames": frame_count}

    jobs = [
        lambda seed: animate(pipe, paths[0], label=labels[-1], layout=layout, **get_options(seed)),
        lambda seed: render_with_func_animation(pipe, paths[1], labels, **get_options(seed)),
    ]
    seconds, baseline_seconds = time_interleaved(jobs, round_count)
    return (
        f"{layout}, {size[0]} × {size[1]}, {frame_count} frames",
        f"{seconds:.2f} s",
        f"{baseline_seconds:.2f} s",
        f"{baseline_seconds / seconds:.1f}×",
        *(f"{path.stat().st_size / 1e6:.2f} MB" for path in paths),
    )


def main():
    pipe = Pipeline.from_pretrained()
    with TemporaryDirectory() as directory:
        headings = ("scene", "smallfm", "FuncAnimation", "ratio", "our size", "its size")
        print_table(
            headings, (compare_renderers(pipe, Path(directory), *scene) for scene in SCENES)
        )
        result = measure_python_process("-m", "smallfm", "figures", directory)
        print(f"`smallfm figures`: {result.seconds:.1f} s")
