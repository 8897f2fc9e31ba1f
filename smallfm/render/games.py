"""Plots the two tabular games, the monkey and the lottery, at one temperature."""

from functools import cache

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import ListedColormap
from PIL import Image

from smallfm.core.cancellation import raise_if_cancelled
from smallfm.render import charts
from smallfm.scenes.theme import CLASS_COLOURS, Theme
from smallfm.soft import games

ALPHA_RANGE = (0.1, 100.0)
SIZE = (1100, 480)
TRAJECTORY_COUNT = 30
# The size in pixels at the default DPI, and each game's (left, bottom, width, height) as fractions.
LANDSCAPE_LAYOUT = SIZE, ((0.02, 0.04, 0.43, 0.8), (0.555, 0.16, 0.415, 0.68))
PORTRAIT_LAYOUT = (560, 720), ((0.1, 0.5, 0.85, 0.44), (0.15, 0.105, 0.8, 0.28))


def render_games(alpha: float, theme: Theme, size: tuple[int, int] = SIZE) -> Image.Image:
    """Both games, side by side or stacked for a portrait `size`. The font scales with `size`."""
    layout_size, boxes = PORTRAIT_LAYOUT if size[1] > size[0] else LANDSCAPE_LAYOUT
    dpi = charts.DPI * min(size[0] / layout_size[0], size[1] / layout_size[1])
    figure, panels = charts.create_figure(1, 2, size, theme, dpi, wspace=0)
    # The layout keeps its aspect ratio, and is centred.
    scale = np.divide(layout_size, charts.DPI * figure.get_size_inches())
    plot_functions = (_plot_monkey, _plot_lottery)
    for plot, axes, (*corner, width, height) in zip(plot_functions, panels, boxes, strict=True):
        raise_if_cancelled()
        left, bottom = 0.5 + (np.array(corner) - 0.5) * scale
        axes.set_position((left, bottom, width * scale[0], height * scale[1]))
        plot(axes, alpha, theme)
    raise_if_cancelled()
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")


def compute_arrival_probability(alpha: float) -> float:
    game = games.monkey()
    return float(game.solve(alpha).marginals[-1] @ game.terminal)


def compute_purchase_probability(alpha: float, backup: str) -> float:
    return float(games.lottery().solve(alpha, backup).policy[0, 0, games.BUY])


def get_lottery_terms() -> tuple[float, float, float]:
    """A ticket's price, its prize, and its probability of winning."""
    game = games.lottery()
    initial, lost, won = game.rewards
    price, prize = initial[games.SKIP] - initial[games.BUY], won[games.SKIP] - lost[games.SKIP]
    return price, prize, game.transitions[0, games.BUY, -1]


def _plot_monkey(axes: Axes, alpha: float, theme: Theme) -> None:
    maze, plan = games.parse_maze(), games.monkey().solve(alpha)
    visits = plan.marginals.sum(axis=0).reshape(maze.shape)
    axes.imshow(visits, charts.create_colormap(theme), vmin=0, vmax=1.2, interpolation="nearest")
    walls = np.ma.masked_where(maze != "#", visits)
    axes.imshow(walls, ListedColormap([theme.ink]), interpolation="nearest")
    jitter = np.random.default_rng(0).uniform(-0.3, 0.3, (2, TRAJECTORY_COUNT, 1))
    rows, columns = np.unravel_index(plan.sample(TRAJECTORY_COUNT)[0], maze.shape) + jitter
    axes.plot(columns.T, rows.T, color=theme.particle, linewidth=1.1, alpha=0.45)
    for symbol, name, colour in (("S", "start", theme.wind), ("G", "goal", CLASS_COLOURS[2])):
        row, column = np.argwhere(maze == symbol)[0]
        axes.plot(column, row, "o", color=colour, markersize=24, markeredgecolor=theme.page)
        charts.add_text_label(axes, name, (column, row + 0.95), theme)
    axes.set(xticks=[], yticks=[], xlim=(-0.5, maze.shape[1] - 0.5), ylim=(len(maze) - 0.5, -0.5))
    axes.spines[:].set_visible(False)
    axes.set_anchor("NW")
    probability = compute_arrival_probability(alpha)
    charts.set_titles(axes, f"The monkey at α = {alpha:.3g}: {probability:.0%} arrive")


def _plot_lottery(axes: Axes, alpha: float, theme: Theme) -> None:
    for backup, colour, line_style in (
        ("optimistic", theme.wind, "-"),
        ("variational", theme.particle, "--"),
    ):
        probability = compute_purchase_probability(alpha, backup)
        label, point = f"{backup}: {probability:.0%}", (np.log10(alpha), 100 * probability)
        axes.plot(*_compute_purchase_curve(backup), line_style, color=colour, lw=2.5, label=label)
        axes.plot(*point, "o", color=colour, markersize=12, clip_on=False)
    axes.set_xticks([-1, 0, 1, 2], ["0.1", "1", "10", "100"])
    axes.set_yticks([0, 50, 100], ["0%", "50%", "100%"])
    charts.add_legend(axes, "center left")
    price, prize, win_probability = get_lottery_terms()
    terms = f"Price {price:g}, prize {prize:g}, odds 1 in {1 / win_probability:g}"
    charts.set_titles(axes, f"The lottery: who buys a ticket?\n{terms}", "temperature α")


@cache
def _compute_purchase_curve(backup: str) -> tuple[np.ndarray, list[float]]:
    alphas = np.geomspace(*ALPHA_RANGE, 60)
    return np.log10(alphas), [100 * compute_purchase_probability(alpha, backup) for alpha in alphas]
