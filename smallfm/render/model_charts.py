"""Charts of a model: its data, trajectories, losses and reward, and when its samples commit."""

from collections.abc import Callable

import numpy as np
import torch
from matplotlib.axes import Axes
from torch import Tensor

from smallfm.core.seeding import create_generator
from smallfm.core.types import VIEW_HALF_WIDTH
from smallfm.data.neighbours import find_off_class, sample_farthest_points
from smallfm.flow.noise import sample_normal
from smallfm.flow.ode import iterate_ode_states
from smallfm.flow.paths import LINEAR_PATH
from smallfm.model import dynamics
from smallfm.model.model import Model
from smallfm.model.steering import Steering
from smallfm.model.storage import get_networks
from smallfm.render import charts
from smallfm.scenes.grids import evaluate_on_grid
from smallfm.scenes.text import truncate_text
from smallfm.scenes.theme import CLASS_COLOURS, Theme

PlotFunction = Callable[[list[Axes], Model, Theme], None]

PAIR_COUNT = 12
PARTICLE_COUNT = 2_000
COMMITMENT_RADIUS = 0.05


def plot_data(panels: list[Axes], model: Model, theme: Theme) -> None:
    """The data without and with its classes."""
    (pooled_axes, class_axes), data = panels, model.data
    for axes in panels:
        charts.style_plane_axes(axes, theme, 1.05)
    charts.scatter_points(pooled_axes, data.points, 12, color=theme.particle)
    charts.set_titles(pooled_axes, truncate_text(f"The data: {data.name}", 19))
    charts.scatter_classes(class_axes, data.points, data.labels, 12)
    for label, name in enumerate(data.classes):
        points = data.select_points(label)
        central_point = points[(points - points.mean(dim=0)).norm(dim=1).argmin()]
        charts.add_text_label(class_axes, name, central_point.tolist(), theme)
    charts.set_titles(class_axes, "Its classes")


def plot_paths(panels: list[Axes], model: Model, theme: Theme) -> None:
    """Straight training pairs, beside the most curved trajectories from the same noise."""
    points, paths = model.data.points, _select_curved_paths(model)
    half_width = float(paths.abs().max()) + 0.08
    visible_points = points[points.abs().amax(dim=1) < half_width]
    indices = torch.randint(len(visible_points), paths.shape[1:2], generator=create_generator(0))
    pairs = torch.stack([paths[0], visible_points[indices]])
    titles = ("Training pairs are straight", "The learned paths bend")
    notes = ("from noise ○ to any data point ●", "the most bent, from the same noise")
    for axes, lines, title, note in zip(panels, (pairs, paths), titles, notes, strict=True):
        charts.style_plane_axes(axes, theme, half_width)
        charts.scatter_points(axes, points, 8, color=theme.data, alpha=0.6)
        axes.plot(lines[..., 0], lines[..., 1], color=theme.particle, linewidth=2.8)
        charts.scatter_points(
            axes, lines[0], 90, fc=theme.panel, ec=theme.particle, linewidths=2, zorder=3
        )
        charts.scatter_points(axes, lines[-1], 90, color=theme.particle, zorder=3)
        charts.set_titles(axes, title, note)


def _select_curved_paths(model: Model) -> Tensor:
    """`PAIR_COUNT` separated trajectories near the origin that deviate most from their chords."""
    x0 = sample_normal(PARTICLE_COUNT, 2, 0)
    paths = dynamics.simulate(model, _select_earliest_flow(model), x0).path
    z = torch.view_as_complex(paths.contiguous())
    deviations = ((z - z[0]) * (z[-1] - z[0]).sgn().conj()).imag.abs().amax(dim=0)
    candidates = deviations.where(paths[0].abs().amax(dim=1) < 0.75, 0).topk(6 * PAIR_COUNT).indices
    return paths[:, candidates[sample_farthest_points(paths[0, candidates], PAIR_COUNT)]]


def plot_losses(panels: list[Axes], model: Model, theme: Theme) -> None:
    for axes, (stage, network) in zip(panels, get_networks(model).items(), strict=True):
        losses = network.history.get("loss", [])
        axes.plot(np.linspace(0, 100, len(losses)), losses, color=theme.particle, linewidth=2)
        charts.set_titles(axes, f"Loss: {stage}", "% of training")


def plot_reward(panels: list[Axes], model: Model, theme: Theme) -> None:
    (axes,), rewards = panels, evaluate_on_grid(model.reward, 256)
    charts.style_plane_axes(axes, theme)
    extent = (-VIEW_HALF_WIDTH, VIEW_HALF_WIDTH, -VIEW_HALF_WIDTH, VIEW_HALF_WIDTH)
    image = axes.imshow(rewards, charts.create_colormap(theme), origin="lower", extent=extent)
    charts.scatter_points(axes, model.data.points, 3, color=theme.particle)
    colourbar = axes.figure.colorbar(image, ax=axes, shrink=0.8)
    colourbar.ax.tick_params(colors=theme.ink, labelsize=charts.FONT_SIZE - 2)
    charts.set_titles(axes, "The reward, and the data")


def plot_rewards_by_label(panels: list[Axes], model: Model, theme: Theme) -> None:
    """Each label's mean reward, uncontrolled and at the default λ."""
    (axes,), labels, x0 = panels, model.data.all_labels, model.sample_noise(512, 0)
    for offset, name, lam, colour in (
        (-0.2, "no wind", None, theme.flow),
        (0.2, f"λ = {model.default_lam:g}", model.default_lam, theme.wind),
    ):
        runs = (dynamics.simulate(model, Steering(label, lam), x0) for label in labels)
        means = [float(model.reward(run.path[-1]).mean()) for run in runs]
        axes.bar(np.arange(len(labels)) + offset, means, 0.38, color=colour, label=name)
    names = [truncate_text(model.data.get_title(label), 7) for label in labels]
    style = charts.get_literal_text_style("".join(names))
    axes.set_xticks(range(len(labels)), names, rotation=90 if len(labels) > 9 else 0, **style)
    axes.margins(y=0.15)
    charts.add_legend(axes)
    charts.set_titles(axes, "Mean reward before and after, on the same noise")


def plot_commitment(panels: list[Axes], model: Model, theme: Theme) -> None:
    """The time from which a particle's predicted x₁ keeps its class, and its position."""
    noise_axes, curve_axes = panels
    flow, _ = dynamics.create_fields(model, _select_earliest_flow(model))
    data = model.data.subsample(500)
    states = list(iterate_ode_states(flow, sample_normal(PARTICLE_COUNT, 2, 0), steps=40))
    x1 = torch.stack([LINEAR_PATH.predict_x1(x, flow(x, t), t) for t, x, _ in states])
    labels = torch.stack([data.labels[torch.cdist(x, data.points).argmin(dim=1)] for x in x1])
    conditions = {
        "class is decided": labels == labels[-1],
        "spot is decided": (x1 - x1[-1]).norm(dim=2) < COMMITMENT_RADIUS,
        "on the data": torch.stack([~find_off_class(data, state.x, None) for state in states]),
    }
    times, line_styles = [state.t for state in states], ("-", "--", ":")
    for name, colour, line_style in zip(conditions, CLASS_COLOURS, line_styles, strict=False):
        if len(data.classes) > 1 or name != "class is decided":
            # The fraction of particles that meet the condition at every later time.
            fractions = conditions[name].flip(0).cumprod(dim=0).flip(0).float().mean(dim=1)
            curve_axes.plot(times, 100 * fractions, line_style, color=colour, lw=3, label=name)
    charts.add_legend(curve_axes, "upper left")
    charts.set_titles(curve_axes, "The shape shows late", "t", "% of particles, from then on")
    charts.style_plane_axes(noise_axes, theme, 2.6)
    charts.scatter_classes(noise_axes, states[0].x, labels[-1], 14)
    charts.set_titles(noise_axes, "Noise, by its final class")


def _select_earliest_flow(model: Model) -> Steering:
    return Steering(stage="base" if model.base else "conditional")
