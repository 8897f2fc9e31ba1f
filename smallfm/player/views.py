"""The main player of the page and the static site: its form, and the scene for a form's values."""

from dataclasses import replace
from typing import Any

from smallfm.control import tilt
from smallfm.core.errors import SmallFMError, format_value
from smallfm.core.registry import METHODS, list_methods
from smallfm.core.validation import validate_choice, validate_float
from smallfm.model.model import Model
from smallfm.model.sample_bank import sample_bank
from smallfm.model.steering import Steering
from smallfm.player.form import ALL_CLASSES, Choice, create_class_choice
from smallfm.player.slider import UNCONTROLLED, format_slider_value
from smallfm.scenes.scene import Scene
from smallfm.scenes.validation import find_unused_fields

FIGURE_SIZE = (880, 496)
STEPS = {"pretrained": "1 Pretrained", "conditional": "2 Conditional", "aligned": "3 Aligned"}
COMPARISONS = {
    "pair": "no wind",
    "rescaled": "the λ = 1 wind, divided by λ",
    **{name: f"the {METHODS[name].title} baseline" for name in list_methods("guidance")},
    "soft": "soft steering, at temperature α",
    "messages": "soft steering's messages",
}
# The α slider's values, in units of the reward's span.
RELATIVE_TEMPERATURES = (0.05, 0.07, 0.1, 0.15, 0.2, 0.3, 0.5, 0.7, 1, 1.5, 2, 3.2)
MAX_NUMBER_LENGTH = 40


def list_choices(model: Model) -> list[Choice]:
    """The class field, and a field for the `STEPS` whose stages are trained."""
    is_trained = (model.base, model.base and model.flow, model.has_control)
    steps = {step: STEPS[step] for step, trained in zip(STEPS, is_trained, strict=True) if trained}
    if not steps:
        model.get_flow("base")  # raises the "not trained yet" error
    middle_label = model.data.all_labels[len(model.data.classes) // 2]
    return [
        create_class_choice(model.data, middle_label),
        Choice("step", "The story", steps, [*steps][-1]),
    ]


def list_comparisons(model: Model) -> dict[str, str]:
    """The entries of `COMPARISONS` that can be drawn for this model."""
    excluded: set[str] = set()
    if not model.reward.is_available:
        excluded |= {*list_methods("guidance"), "soft", "messages"}
    if model.data.dim > tilt.MAX_DIM:
        excluded.add("soft")
    if not model.data.space.supports_grid:
        excluded.add("messages")
    titles = COMPARISONS | {"rescaled": f"the λ = {model.default_lam:g} wind, divided by λ"}
    return {name: title for name, title in titles.items() if name not in excluded}


def list_temperatures(model: Model) -> list[str]:
    """The α slider's values, from the smallest at which every label has enough samples."""
    alphas = [model.reward.span * fraction for fraction in RELATIVE_TEMPERATURES]
    if model.flow and "soft" in list_comparisons(model):
        banks = (sample_bank(model, Steering(label)) for label in model.data.all_labels)
        min_alpha = max(tilt.find_usable_alpha(rewards, alphas[0]) for _, rewards in banks)
        alphas = [min_alpha, *(alpha for alpha in alphas if alpha > min_alpha)]
    return list(map(format_slider_value, alphas))


def parse_view(model: Model, view: dict[str, Any], slider_value: Any) -> Scene:
    """Validate a request's form values, which are untrusted, and return their scene."""
    step = validate_choice("step", view.get("step", "aligned"), STEPS)
    comparison = validate_choice("compare", view.get("compare", "pair"), COMPARISONS)
    class_names = create_class_choice(model.data, None).options
    label = validate_choice("label", view.get("label"), class_names)
    lam = None
    if slider_value != UNCONTROLLED:
        lam = model.validate_lam(_parse_number("λ", slider_value))
    seed = _parse_number("seed", view.get("seed", "0"))
    layout = comparison if step == "aligned" else step
    if layout in list_methods("guidance"):
        layout = "pair" if lam is None else "versus"
    scene = Scene(
        label=None if label == ALL_CLASSES else class_names[label],
        lam=lam,
        seed=int(seed) if seed.is_integer() else seed,  # type: ignore[arg-type]
        layout=layout,
        versus=(comparison,) if layout == "versus" else (),
        arrows=view.get("arrows", "parts"),
        background=view.get("background", "reward"),
        trails=validate_choice("trails", view.get("trails", "false"), ("true", "false")) == "true",
        size=FIGURE_SIZE,
    )
    if layout in ("soft", "messages"):
        alpha = _parse_number("α", view.get("temperature"))
        scene = replace(scene, alpha=validate_float("α", alpha, 1e-12, 1e12))
    defaults = {name: getattr(Scene, name) for name in find_unused_fields(scene, "player")}
    scene = replace(scene, **defaults)
    if scene.background == "value" and (not scene.lam or scene.versus):
        return replace(scene, background="reward")
    return scene


def _parse_number(name: str, text: Any) -> float:
    try:
        return float(text[:MAX_NUMBER_LENGTH])
    except TypeError, ValueError, KeyError:
        raise SmallFMError(f"{name} must be a number, as text, not {format_value(text)}.") from None
