"""The `smallfm` command. Heavy imports are lazy, so that `--help` is fast."""

import atexit
import gc
import json
import re
from dataclasses import Field, fields
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from smallfm.core.command_line import create_app, report_errors, with_options
from smallfm.scenes.scene import THEME_NAMES, Scene
lazy from smallfm import render
lazy from smallfm.demo.page import serve
lazy from smallfm.evaluation import report, scores
lazy from smallfm.model.off_class import measure_off_class_rates
lazy from smallfm.pipeline import Pipeline

app = create_app("Watch noise flow to a class, and a control steer it towards reward.")

Source = Annotated[
    str | None,
    Option(help="A model directory or a Hub repo. [default: $SMALLFM_MODEL, or the bundled model]"),
]
Revision = Annotated[str | None, Option(help="A branch, tag or commit of the Hub repo.")]

# The type and default of each `Scene` field that the command line spells differently.
SCENE_OPTION_OVERRIDES = {
    "label": (str | None, None),
    "lam": (list[float] | None, None),
    "versus": (list[str] | None, None),
    "colours": (list[str] | None, None),
    "size": (str, "{}x{}".format(*Scene.size)),
}


def _create_scene_option(field: Field[Any]) -> tuple[Any, Any]:
    hint, default = SCENE_OPTION_OVERRIDES.get(field.name, (field.type, field.default))
    return Annotated[hint, Option(f"--{field.name.replace('_', '-')}", **field.metadata)], default


@app.command("app")
def serve_page(
    model: Source = None,
    revision: Revision = None,
    port: Annotated[int | None, Option(min=1, max=65535, help="[default: 7860 or next]")] = None,
) -> None:
    """Serve the page."""
    serve(Pipeline.from_pretrained(model, revision=revision), port)


@app.command("render")
@with_options({field.name: _create_scene_option(field) for field in fields(Scene)})
def render_scene(
    out: Annotated[Path, Argument(help=".gif, .mp4, .html, .png, .pdf, .svg, or frames/%03d.png")],
    model: Source = None,
    revision: Revision = None,
    **options: Any,
) -> None:
    """Draw an animation or a still. The suffix of OUT selects the format."""
    options["lam"] = options["lam"] or None
    options["versus"] = options["versus"] or ()
    options["colours"] = [pair.partition("=")[::2] for pair in options["colours"] or ()]
    Scene(**options)  # validate before the slow import of torch

    pipe, label = Pipeline.from_pretrained(model, revision=revision), options["label"]
    if label is not None and label not in pipe.classes and re.fullmatch(r"\d{1,9}", label):
        options["label"] = int(label)
    print(render.animate(pipe, out, **options))


@app.command("talk")
def render_talk(file: Path, model: Source = None, revision: Revision = None) -> None:
    """Draw every figure that a TOML file lists, unless it is up to date."""
    paths = render.talk(file, model, revision)
    print("\n".join(map(str, paths)) or "Every figure is up to date.")


@app.command("figures")
def render_figures(
    directory: Path,
    model: Source = None,
    revision: Revision = None,
    theme: Annotated[str, Option(help=" | ".join(THEME_NAMES))] = Scene.theme,
    size: Annotated[str, Option(help="The size of every figure.")] = "1280x720",
) -> None:
    """Draw the standard figures into DIRECTORY, with an index page."""
    pipe = Pipeline.from_pretrained(model, revision=revision)
    print(render.figures(pipe, directory, theme, size))


@app.command("evaluate")
def evaluate_model(
    model: Source = None,
    revision: Revision = None,
    lam: Annotated[list[float] | None, Option(help="Repeat for more. [default: six]")] = None,
    particles: Annotated[int | None, Option(help="For each label. [default: 256]")] = None,
    seed: int = 0,
    as_json: Annotated[bool, Option("--json", help="Print JSON and no tables.")] = False,
) -> None:
    """Measure the control's normalized gain, and the flows' off-class rates."""
    pipe, score = Pipeline.from_pretrained(model, revision=revision), None
    if pipe.model.has_control:
        particle_count = scores.DEFAULT_PARTICLE_COUNT if particles is None else particles
        score = scores.evaluate(pipe, lams=lam, particles=particle_count, seed=seed)
    off_class_rates = measure_off_class_rates(pipe.model)
    if as_json:
        summary = {
            "model": pipe.model.name,
            "method": pipe.model.describe_control(),
            "stray": off_class_rates,
        }
        print(json.dumps(summary | (score.as_json() if score else {}), indent=1))
    else:
        report.print_report(pipe.model, score, off_class_rates)


def main() -> None:
    # Imports allocate so many objects that the default GC threshold would add half a second.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    with report_errors():
        app()
