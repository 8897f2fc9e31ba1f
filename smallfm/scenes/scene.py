"""`Scene`: the options of a figure in any output format, each validated on its own."""

import re
from collections.abc import Callable, Mapping, Sized
from dataclasses import dataclass
from functools import partial
from typing import Any

from smallfm.core.errors import SmallFMError, attach_error_key, format_value
from smallfm.core.registry import list_methods
from smallfm.core.validation import (
    MAX_SEED,
    to_python_scalar,
    validate_choice,
    validate_float,
    validate_int,
)
from smallfm.model.steering import FLOW_STAGES, MAX_GUIDANCE, Steering, create_option

LAYOUTS = {
    "single": "one class",
    "pair": "uncontrolled and controlled, on the same noise",
    "images": "an image model's samples, uncontrolled and controlled, beside their latents",
    "grid": "every class, and all together",
    "sweep": "the samples as λ decreases",
    "pretrained": "the data beside the base flow",
    "conditional": "the base flow beside the conditional one",
    "versus": "the control beside the baselines or entries that --versus names",
    "rescaled": "the learned control beside the λ = 1 control divided by λ",
    "soft": "the λ control beside soft steering",
    "messages": "forward message × backward message = marginal",
}
ARROW_MODES = ("parts", "total", "none")
BACKGROUND_MODES = ("reward", "value", "none")
THEME_NAMES = ("light", "dark")
MAX_PARTICLES = 100_000
MAX_FRAMES = 3_000
MAX_GIF_FPS = 50  # Browsers slow down faster GIFs.
DEFAULT_DURATION_SECONDS = 2.4
MIN_SIDE = 64
MAX_SIDE = 4_096
MAX_COMPARED_RUNS = 12
MAX_TITLE_LENGTH = 300


@dataclass(frozen=True)
class Scene(Steering):
    """The options of a figure. The fields of `Steering` come first, as in `Pipeline.sample`."""

    lam: Any = create_option(
        None, "The regularization weight λ. Repeat for a panel each. [default: no control]"
    )
    seed: int = create_option(0, "The seed of the noise.")
    particles: int = create_option(512, "The number of particles in each panel.")
    layout: str = create_option(
        "single", "; ".join(f"{name}: {summary}" for name, summary in LAYOUTS.items()) + "."
    )
    versus: Any = create_option((), f"{', '.join(list_methods('guidance'))}. Repeat for more.")
    arrows: str = create_option("parts", "parts (flow and control), total or none.")
    background: str = create_option("reward", "reward, value or none.")
    trails: bool = create_option(False, "Draw the particles' trajectories so far.")
    theme: str = create_option("light", "light or dark.")
    title: str = create_option("", "A heading above the panels.")
    text_scale: float = create_option(1.0, "Multiplies the font size.")
    dot_size: float = create_option(1.0, "Multiplies the diameter of a sample.")
    arrow_density: float = create_option(1.0, "Multiplies the 13 arrows per side.")
    colours: Any = create_option((), "ROLE=COLOUR, such as wind=#00aa55. Repeat for more.")
    follow: int | None = create_option(
        None, "Draw this particle's uncontrolled and controlled trajectories."
    )
    size: tuple[int, int] = create_option(
        (512, 512), "Width and height in pixels, such as 1280x720."
    )
    frames: int = create_option(48, "The number of frames in an animation.")
    duration: float | None = create_option(None, "Seconds of motion. [default: 2.4]")
    hold: float = create_option(1.2, "Seconds for which the last frame is held.")
    time: float = create_option(1.0, "The time t, from 0 to 1, that a still shows.")

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, validate in _VALIDATORS.items():
            value = getattr(self, name)
            # None is valid exactly where it is the default.
            if value is not None or getattr(Scene, name) is not None:
                with attach_error_key(name):
                    object.__setattr__(self, name, validate(name, value))
        if self.follow is not None:
            with attach_error_key("follow"):
                validate_int("follow", self.follow, 0, self.particles - 1)

    @property
    def lams(self) -> tuple[float | None, ...]:
        """The λ of each controlled panel."""
        return self.lam if isinstance(self.lam, tuple) else (self.lam,)

    @property
    def duration_seconds(self) -> float:
        """`duration`. Its default increases if a GIF could not show every frame otherwise."""
        if self.duration is not None:
            return self.duration
        return max(DEFAULT_DURATION_SECONDS, self.frames / MAX_GIF_FPS)


def _validate_lams(name: str, value: Any) -> Any:
    """Several λ become a tuple. One λ is left for the model to validate against its range."""
    if isinstance(value, str) or not isinstance(value, Sized):
        return value
    validate_int(f"The number of values of {name}", len(value), 1, MAX_COMPARED_RUNS)
    lams: Any = value
    if len(lams) == 1:
        return to_python_scalar(lams[0])
    return tuple(validate_float(name, lam, 1e-12, 1e12) for lam in lams)


def _validate_size(name: str, value: Any) -> tuple[int, ...]:
    if isinstance(value, str) and (match := re.fullmatch(r"(\d{1,9})[xX×](\d{1,9})", value)):
        value = int(match[1]), int(match[2])
    if not isinstance(value, tuple | list) or len(value) != 2:
        raise SmallFMError(
            f"{name} must be (width, height) or WIDTHxHEIGHT, such as 1280x720,"
            f" not {format_value(value)}."
        )
    return tuple(validate_int(f"Each side of {name}", side, MIN_SIDE, MAX_SIDE) for side in value)


def _validate_names(name: str, value: Any) -> tuple[str, ...]:
    items = [value] if isinstance(value, str) else value
    if not isinstance(items, tuple | list) or not all(isinstance(item, str) for item in items):
        raise SmallFMError(f"{name} must be a name or a list of names, not {format_value(value)}.")
    validate_int(f"The number of names in {name}", len(items), 0, MAX_COMPARED_RUNS)
    return tuple(items)


def _validate_title(name: str, value: Any) -> str:
    if not isinstance(value, str) or len(value) > MAX_TITLE_LENGTH:
        raise SmallFMError(
            f"{name} must be a string of at most {MAX_TITLE_LENGTH} characters,"
            f" not {format_value(value)}."
        )
    return value


def _validate_colours(name: str, value: Any) -> tuple[tuple[str, str], ...]:
    """Return sorted (role, colour) pairs, which are hashable, unlike a dict."""
    pairs = list(value.items()) if isinstance(value, Mapping) else value
    if not isinstance(pairs, tuple | list) or not all(
        isinstance(pair, tuple | list) and [*map(type, pair)] == [str, str] for pair in pairs
    ):
        raise SmallFMError(f"{name} must map roles to colours, not {format_value(value)}.")
    return tuple(sorted(dict(pairs).items()))


def _validate_bool(name: str, value: Any) -> bool:
    if value not in (True, False):
        raise SmallFMError(f"{name} must be true or false, not {format_value(value)}.")
    return bool(value)


_VALIDATORS: dict[str, Callable[[str, Any], Any]] = {
    "lam": _validate_lams,
    "alpha": partial(validate_float, low=1e-12, high=1e12),
    "stage": partial(validate_choice, choices=FLOW_STAGES),
    "guidance": partial(validate_float, low=0, high=MAX_GUIDANCE),
    "rescale": _validate_bool,
    "seed": partial(validate_int, low=0, high=MAX_SEED),
    "particles": partial(validate_int, low=1, high=MAX_PARTICLES),
    "layout": partial(validate_choice, choices=LAYOUTS),
    "versus": _validate_names,
    "arrows": partial(validate_choice, choices=ARROW_MODES),
    "background": partial(validate_choice, choices=BACKGROUND_MODES),
    "trails": _validate_bool,
    "theme": partial(validate_choice, choices=THEME_NAMES),
    "title": _validate_title,
    "text_scale": partial(validate_float, low=0.25, high=4),
    "dot_size": partial(validate_float, low=0.1, high=10),
    "arrow_density": partial(validate_float, low=0.25, high=4),
    "colours": _validate_colours,
    "size": _validate_size,
    "frames": partial(validate_int, low=1, high=MAX_FRAMES),
    "duration": partial(validate_float, low=0.02, high=300),
    "hold": partial(validate_float, low=0, high=300),
    "time": partial(validate_float, low=0, high=1),
}
