"""The article's label-dropout sweep: each rate's effect on the classes and on the null label."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import torch
from matplotlib.axes import Axes

from smallfm.data import spiral
from smallfm.flow.ode import integrate_ode
from smallfm.model.model import Model
from smallfm.model.storage import attach_network
from smallfm.render import charts
from smallfm.rewards.bumps import Bumps
from smallfm.scenes.theme import THEMES

from .settings import Settings
from .stages.sequence import train_stage

DROPOUT_RATES = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0)
PARTICLE_COUNT = 400
FIGURE_SIZE = (2100, 820)


def write_dropout_sweep(path: Path, settings: Settings) -> None:
    """Fine-tune one base flow at each rate. The top row shows the classes, the bottom the null."""
    with charts.write_chart(path, 2, len(DROPOUT_RATES), FIGURE_SIZE) as panels:
        model = Model(spiral.create_spiral(), Bumps(()))
        model = attach_network(model, "base", train_stage(model, "base", settings))
        for column, rate in enumerate(DROPOUT_RATES):
            flow = train_stage(model, "conditional", replace(settings, dropout=rate))
            model = replace(model, flow=flow)
            top, bottom = panels[column :: len(DROPOUT_RATES)]
            _plot_samples(top, f"dropout {rate:g}\nclasses", model, model.data.all_labels[:-1])
            _plot_samples(bottom, "null", model, [None] * spiral.CLASS_COUNT)


@torch.no_grad()
def _plot_samples(axes: Axes, title: str, model: Model, labels: Sequence[int | None]) -> None:
    """Scatter a batch of samples for each of `labels`, under a title with the off-class rate."""
    charts.style_plane_axes(axes, THEMES["light"])
    off_class_rates = []
    for seed, label in enumerate(labels):
        x0 = model.sample_noise(PARTICLE_COUNT, seed)
        x = integrate_ode(model.problem.bind_flow(label), x0).x
        charts.scatter_classes(axes, x, [-1 if label is None else label] * len(x), 4)
        off_class_rates.append(float(spiral.find_off_class(x, label).float().mean()))
    charts.set_titles(axes, f"{title}: {fmean(off_class_rates):.1%} off-class")
