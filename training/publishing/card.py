"""The model card and its preview, measured on the weights in the model directory."""

import re
import string
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from huggingface_hub import ModelCard, ModelCardData

from smallfm import hub
from smallfm.core.errors import SmallFMError
from smallfm.core.parallel import run_in_parallel
from smallfm.core.torch_modes import reset_torch_modes
from smallfm.data.neighbours import can_find_off_class
from smallfm.evaluation.report import OFF_CLASS_RATE_TITLES, format_percent
from smallfm.evaluation.scores import DEFAULT_PARTICLE_COUNT, LAM_MULTIPLIERS
from smallfm.evaluation.trials import Trial, run_trials
from smallfm.hub.checksum import append_checksum, has_valid_checksum
from smallfm.model.model import Model
from smallfm.model.off_class import measure_off_class_rates
from smallfm.model.storage import get_networks
from smallfm.pipeline import Pipeline
from smallfm.render import animate

TEMPLATE_DIRECTORY = Path(__file__).parents[2] / "hub_card"
LOAD_STATEMENT = re.compile(r"^(pipe = Pipeline\.from_pretrained\().*$", re.MULTILINE)
CHECKSUM_LINE = re.compile(r"\n<!-- [0-9a-f]{8} -->\n")
MIN_PARTICLES_PER_LABEL = 64
METRIC_NAMES = ("reward_before", "reward_after", "energy", "j")


@dataclass(frozen=True)
class CardConfig:
    """How much the card measures.

    The table has a row for each of `relative_lams`, in units of the model's default λ. It averages
    over labels, which share `total_particle_count`.
    """

    off_class_particle_count: int = 5_000
    relative_lams: tuple[float, ...] = LAM_MULTIPLIERS
    total_particle_count: int = 1_024
    preview_frame_count: int = 32


def write_card(directory: Path, config: CardConfig = CardConfig()) -> None:
    """Add README.md and preview.gif to a staged model directory."""
    pipe = Pipeline.from_pretrained(directory)
    write_preview(pipe, directory / hub.PREVIEW, config)
    (directory / hub.CARD).write_text(render_card(pipe.model, config), encoding="utf-8")


def write_preview(pipe: Pipeline, path: Path, config: CardConfig = CardConfig()) -> None:
    model = pipe.model
    if model.data.space.has_images and model.flow:
        layout, size = "images", (880, 350)
    elif model.has_control:
        layout, size = "pair", (720, 400)
    else:
        layout, size = "single", (400, 400)
    options = {"layout": layout, "size": size, "frames": config.preview_frame_count}
    animate(pipe, path, **_get_example_arguments(model), **options, arrows="none")


@reset_torch_modes()
def render_card(model: Model, config: CardConfig = CardConfig()) -> str:
    """The card's Markdown, which ends with its checksum."""
    data, networks, noun = model.data, get_networks(model), model.data.space.sample_noun
    arguments = "".join(
        f", {key}={value!r}" for key, value in _get_example_arguments(model).items()
    )
    off_class_rates = measure_off_class_rates(model, config.off_class_particle_count)
    particle_count = config.total_particle_count // len(data.all_labels)
    particle_count = min(max(particle_count, MIN_PARTICLES_PER_LABEL), DEFAULT_PARTICLE_COUNT)
    commands = (network.history.get("command", "") for network in networks.values())
    card = ModelCard.from_template(
        ModelCardData(library_name="smallfm", tags=["flow-matching", "alignment", "toy"]),
        template_str=(TEMPLATE_DIRECTORY / "model.md").read_text(encoding="utf-8"),
        name=escape_markdown(data.name),
        space=data.space,
        example=f"{noun} = pipe.sample(512{arguments}).{noun}",
        stages=list(networks),
        classes=[escape_markdown(name) for name in data.classes],
        control=model.describe_control(),
        off_class_rates=[
            (OFF_CLASS_RATE_TITLES[name], format_percent(rate))
            for name, rate in off_class_rates.items()
            if rate is not None
        ],
        rows=_measure_table_rows(model, config.relative_lams, particle_count),
        particle_count=particle_count,
        commands=list(dict.fromkeys(commands)),
        lam_range="{:g} to {:g}".format(*model.lam_range) if model.has_control else "",
        credit=model.credit,
    )
    return append_checksum(f"{card}\n")


def set_card_repo(directory: Path, repo: str) -> None:
    """Make the card's example load from `repo`, and not from the current directory."""
    edit_card(directory, lambda text: LOAD_STATEMENT.sub(rf'\1"{repo}")', text))


def edit_card(directory: Path, transform: Callable[[str], str]) -> None:
    """Apply `transform` to the card in `directory`, if there is one.

    The old checksum is removed, since it could confirm a guess at the old text. A card that the
    user has not edited gets a new one.
    """
    path = directory / hub.CARD
    if not path.exists():
        return
    try:
        text = transform(CHECKSUM_LINE.sub("", path.read_text(encoding="utf-8")))
    except UnicodeDecodeError as error:
        raise SmallFMError(f"The Hub accepts {hub.CARD} only in UTF-8. Convert it.") from error
    is_unedited = has_valid_checksum(path.read_bytes())
    path.write_text(append_checksum(text) if is_unedited else text, encoding="utf-8")


def escape_markdown(text: str) -> str:
    """`text` on one line, with its punctuation as HTML entities so that it renders literally."""
    entities = {ord(mark): f"&#{ord(mark)};" for mark in string.punctuation}
    return " ".join(text.split()).translate(entities)


def _get_example_arguments(model: Model) -> dict[str, Any]:
    if model.flow is None:
        return {"stage": "base"}
    return {"lam": model.default_lam} if model.has_control else {}


def _measure_table_rows(
    model: Model, relative_lams: Sequence[float], particle_count: int
) -> list[list[str]]:
    if not (model.has_control and model.reward.is_available):
        return []
    lams = [float(f"{multiplier * model.default_lam:.6g}") for multiplier in relative_lams]
    trials_by_label = run_in_parallel(
        lambda label: run_trials(model, label, lams, particle_count, 0), model.data.all_labels
    )
    return [_format_table_row(model, trials) for trials in zip(*trials_by_label, strict=True)]


def _format_table_row(model: Model, trials: Sequence[Trial]) -> list[str]:
    """The means over `trials`, which have the same λ and one label each."""
    lam = f"{trials[0].lam:g}"
    if not all(trial.converged for trial in trials):
        return [lam, "not converged", *[""] * len(METRIC_NAMES)]
    means = [trial.compute_means() for trial in trials]
    cells = [f"{fmean(row[name] for row in means):.3f}" for name in METRIC_NAMES]
    on_class = fmean(row["on_class"] for row in means) if can_find_off_class(model.data) else None
    return [lam, *cells, format_percent(on_class)]
