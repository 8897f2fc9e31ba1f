"""Writes every standard figure that a model supports, with an index page."""

from html import escape
from pathlib import Path
from typing import Any

from smallfm.control.tilt import find_usable_alpha
from smallfm.core.files import replace_files_atomically
from smallfm.core.torch_modes import reset_torch_modes
from smallfm.hub.checksum import list_indexed_files, write_index
from smallfm.model.model import Model, ModelProvider
from smallfm.model.sample_bank import sample_bank
from smallfm.model.steering import Steering
from smallfm.model.storage import get_networks
from smallfm.render import charts, games, model_charts
from smallfm.render.encode import animate
from smallfm.render.model_charts import PlotFunction
from smallfm.scenes.scene import Scene
from smallfm.scenes.theme import resolve_theme

INDEX_NAME = "index.html"
GAME_ALPHAS = (0.1, 0.5, 1, 2, 5, 10, 20, 50, 100)
GAME_FILE_NAMES = [f"games-{index}.png" for index in range(len(GAME_ALPHAS))]
SOFT_ALPHA_MULTIPLIER = 0.15  # Of the default λ.
CAPTIONS = {
    "01-data": "The data and its classes.",
    "02-paths": "Training pairs are straight, and yet the learned paths bend.",
    "03-losses": "The losses in training.",
    "04-pretrained": "The pretrained flow.",
    "05-decisions": "When a particle's destination is decided.",
    "06-conditional": "The conditional flow of each class.",
    "07-reward": "The reward.",
    "08-before-after": "Before and after, on the same noise.",
    "09-rewards": "The mean reward of each label, without wind and with it.",
    "10-total-field": "The total field.",
    "11-flow-and-wind": "Grey flow and red wind.",
    "12-sweep": "As λ decreases, samples leave the class to gain reward.",
    "13-soft": "The λ wind concentrates samples in clusters, and soft steering keeps them spread.",
    "14-messages": "Forward message × backward message = marginal.",
    "15-images": "Images from the same noise, without wind and with it.",
}
INDEX_TEMPLATE = """<!doctype html>
<html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>smallfm: {name}</title>
<style>
body {{ margin: 2rem auto; padding: 0 1rem; max-width: 60rem; font: 1.1rem/1.5 system-ui;
  color: {theme.ink}; background: {theme.page} }}
figure {{ margin: 3rem 0 }} img {{ display: block; max-width: 100%; max-height: 80vh }}
a {{ color: {theme.particle} }} input {{ width: 20rem; vertical-align: middle }}
</style>
<h1>Flow matching and its alignment: {name}</h1>
<h2>The flow's story</h2>
{figures}
<h2>Two games: what a temperature does</h2>
<figure><figcaption>A temperature turns the best path into paths weighted by reward.</figcaption>
<label>Temperature α <input type="range" min="0" max="{max_game_index}" value="0"
  oninput="games.src = `games-${{this.value}}.png`"></label>
<img id="games" src="games-0.png" alt="The monkey and the lottery"></figure>
</html>"""


@reset_torch_modes()
def figures(
    pipe: ModelProvider, folder: str | Path, theme: str = "light", size: Any = (1280, 720)
) -> Path:
    """Draw the figures that the pipeline's trained stages support. Returns the index's path."""
    directory, model, style = Path(folder).expanduser(), pipe.model, Scene(size=size, theme=theme)
    size, colours = style.size, resolve_theme(style)
    stills, animations = _select_charts(model), _select_animations(model)
    listed_names = [*(f"{name}.png" for name in stills), *(f"{name}.gif" for name in animations)]
    names = [INDEX_NAME, *listed_names, *(f"{name}.pdf" for name in stills), *GAME_FILE_NAMES]
    with replace_files_atomically(directory, _list_owned_files, names, job=INDEX_NAME) as staging:
        for name, (plot, column_count) in stills.items():
            dpi = charts.compute_slide_dpi(size)
            figure, panels = charts.create_figure(1, column_count, size, colours, dpi)
            plot(panels, model, colours)
            for suffix in ("png", "pdf"):
                charts.save_figure(figure, staging / f"{name}.{suffix}")
        for name, options in animations.items():
            animate(pipe, staging / f"{name}.gif", size=size, theme=theme, **options)
        for name, alpha in zip(GAME_FILE_NAMES, GAME_ALPHAS, strict=True):
            games.render_games(alpha, colours, size).save(staging / name)
        index = INDEX_TEMPLATE.format(
            name=escape(model.data.name),
            theme=colours,
            figures="\n".join(map(_format_figure_html, sorted(listed_names))),
            max_game_index=len(GAME_ALPHAS) - 1,
        )
        write_index(staging / INDEX_NAME, index)
    return directory / INDEX_NAME


def _list_owned_files(directory: Path) -> list[str]:
    return list_indexed_files(directory / INDEX_NAME)


def _select_charts(model: Model) -> dict[str, tuple[PlotFunction, int]]:
    """Map the name of each supported chart to its plot function and column count."""
    is_planar, network_count = not model.data.space.needs_projection, len(get_networks(model))
    has_points = is_planar and len(model.data.points) > 0
    has_rewards = model.has_control and model.reward.is_available
    candidates: list[tuple[bool, str, PlotFunction, int]] = [
        (has_points, "01-data", model_charts.plot_data, 2),
        (has_points, "02-paths", model_charts.plot_paths, 2),
        (network_count > 0, "03-losses", model_charts.plot_losses, network_count),
        (has_points, "05-decisions", model_charts.plot_commitment, 2),
        (is_planar and not model.reward.is_flat, "07-reward", model_charts.plot_reward, 1),
        (has_rewards, "09-rewards", model_charts.plot_rewards_by_label, 1),
    ]
    return {name: (plot, columns) for supported, name, plot, columns in candidates if supported}


def _select_animations(model: Model) -> dict[str, dict[str, Any]]:
    """Map the name of each supported animation to its `Scene` keywords."""
    lam, label = model.default_lam, model.data.all_labels[len(model.data.classes) // 2]
    controlled = {"label": label, "lam": lam}
    scenes: dict[str, dict[str, Any]] = {}
    if model.base:
        scenes["04-pretrained"] = {"layout": "pretrained"}
    if model.flow:
        scenes["06-conditional"] = {"layout": "grid", "arrows": "none", "background": "none"}
    if model.has_control:
        scenes["08-before-after"] = {"layout": "pair", "arrows": "none", **controlled}
        scenes["10-total-field"] = {"layout": "pair", "arrows": "total", **controlled}
        scenes["11-flow-and-wind"] = {"layout": "pair", **controlled}
        scenes["12-sweep"] = {"layout": "sweep", "label": label, "frames": 24, "duration": 4.8}
    if model.flow and model.data.space.supports_grid:
        alpha = find_usable_alpha(sample_bank(model, Steering())[1], SOFT_ALPHA_MULTIPLIER * lam)
        soft = {"alpha": alpha, "arrows": "none"}
        if model.has_control:
            scenes["13-soft"] = {"layout": "soft", "lam": lam, **soft}
        scenes["14-messages"] = {"layout": "messages", "particles": 160, **soft}
    if model.has_control and model.data.space.has_images:
        scenes["15-images"] = {"layout": "images", **controlled}
    return scenes


def _format_figure_html(name: str) -> str:
    stem, _, suffix = name.rpartition(".")
    pdf_link = f' <a href="{stem}.pdf">PDF</a>' if suffix == "png" else ""
    image = f'<img src="{name}" alt="{CAPTIONS[stem]}">'
    return f"<figure><figcaption>{CAPTIONS[stem]}{pdf_link}</figcaption>{image}</figure>"
