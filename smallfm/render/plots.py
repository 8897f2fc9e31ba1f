"""Plots a scoreboard."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter

from smallfm.render import charts
from smallfm.scenes.text import truncate_text
from smallfm.scenes.theme import CLASS_COLOURS

MARKERS = "osD^v<>PX"
MIN_GAIN_PERCENT = -25  # An entry far below the uncontrolled flow would compress the others.


@dataclass(frozen=True)
class ScoreCurve:
    """One entry's results at each of the ascending `lams`. Errors are standard errors.

    `captured` is the fraction of the best known gain. The last three are means over labels, so
    `reward_errors` is an upper bound.
    """

    name: str
    lams: Sequence[float]
    captured: Sequence[float]
    captured_errors: Sequence[float]
    distances: Sequence[float]
    rewards: Sequence[float]
    reward_errors: Sequence[float]


class NotebookFigure(Figure):
    """A figure that a notebook displays without pyplot."""

    def _repr_png_(self) -> bytes:
        self.savefig(buffer := io.BytesIO(), format="png", dpi=75)
        return buffer.getvalue()


def plot_scoreboard(curves: Sequence[ScoreCurve]) -> Figure:
    """Captured gain against λ, and reward against distance. `curves` are in rank order."""
    figure, (gain, tradeoff) = charts.create_figure(1, 2, (1400, 560), figure_class=NotebookFigure)
    handles: list[Any] = []
    for index, curve in enumerate(curves):
        style: dict[str, Any] = {
            "color": CLASS_COLOURS[index % len(CLASS_COLOURS)],
            "marker": MARKERS[index % len(MARKERS)],
            "linewidth": 2,
        }
        percentages, errors = 100 * np.array([curve.captured, curve.captured_errors])
        handles.append(gain.errorbar(curve.lams, percentages, errors, **style))
        tradeoff.errorbar(curve.distances, curve.rewards, curve.reward_errors, **style)
    gain.set_xscale("log")
    gain.set_xticks(curves[-1].lams, minor=False)
    gain.minorticks_off()
    gain.xaxis.set_major_formatter(FormatStrFormatter("%g"))
    gain.set_ylim(bottom=max(min(gain.get_ylim()[0], 0), MIN_GAIN_PERCENT))
    charts.set_titles(gain, "Share of the best known gain", "λ", "%")
    charts.set_titles(tradeoff, "What the reward costs", "distance from the plain flow", "reward")
    labels = [f"{rank}. {truncate_text(curve.name, 12)}" for rank, curve in enumerate(curves, 1)]
    legend = figure.legend(handles, labels, loc="outside right center", frameon=False, fontsize=15)
    for text in legend.get_texts():
        text.set(**charts.get_literal_text_style(text.get_text()))
    return figure
