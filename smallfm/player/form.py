"""The inputs of a player's template: its form fields, its settings and its preloaded bundles."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from itertools import product

from smallfm.core.errors import SmallFMError
from smallfm.core.parallel import run_in_parallel
from smallfm.data.dataset import Dataset
from smallfm.player.bundles import MIN_FONT_SIZE, pack_error
from smallfm.player.packing import PackedBundle
from smallfm.scenes.theme import Theme

ALL_CLASSES = "-1"
MAX_BUTTON_COUNT = 12
MAX_BUTTON_CHARACTERS = 40

View = dict[str, str]
"""The form's values by field name, without λ."""


@dataclass(frozen=True)
class Choice:
    """A single-select form field. `options` maps each value to its caption."""

    name: str
    title: str
    options: dict[str, str]
    value: str

    @property
    def uses_buttons(self) -> bool:
        """Whether the options fit in a row of radio buttons. Otherwise the field is a select."""
        character_count = sum(map(len, self.options.values()))
        return len(self.options) <= MAX_BUTTON_COUNT and character_count <= MAX_BUTTON_CHARACTERS


@dataclass(frozen=True)
class PlayerSpec:
    """The argument of the `render_player` macro. `settings` comes from `serialize_settings`."""

    choices: Sequence[Choice]
    lam_values: list[str]
    initial_lam: str
    size: tuple[int, int]
    settings: str
    time: float = 1.0
    id_prefix: str = ""


@dataclass
class PreloadedBundles:
    """Frame bundles embedded in the HTML. `views[view key][slider value]` names a root blob."""

    views: dict[str, dict[str, str]] = field(default_factory=dict)
    blobs: dict[str, str] = field(default_factory=dict)

    def add(self, view: View, slider_value: str, bundle: PackedBundle) -> None:
        # The key must match `createViewKey` in player.js.
        key = "&".join(sorted(f"{name}={value}" for name, value in view.items()))
        self.views.setdefault(key, {})[slider_value] = bundle.root
        self.blobs |= bundle.blobs


def create_class_choice(data: Dataset, label: int | None) -> Choice:
    options = {str(index): name for index, name in enumerate(data.classes)} | {ALL_CLASSES: "all"}
    return Choice("label", "Class", options, ALL_CLASSES if label is None else str(int(label)))


def preload_bundles(
    choices: Sequence[Choice], lam_values: list[str], pack: Callable[[View, str], PackedBundle]
) -> PreloadedBundles:
    """Call `pack` for every view and slider value. A `SmallFMError` becomes an error bundle."""
    names = [choice.name for choice in choices]
    combinations = product(*(choice.options for choice in choices))
    views = [dict(zip(names, values, strict=True)) for values in combinations]
    jobs = list(product(views, lam_values))

    def run_job(job: tuple[View, str]) -> PackedBundle:
        try:
            return pack(*job)
        except SmallFMError as error:
            return pack_error(error)

    preloaded = PreloadedBundles()
    for job, bundle in zip(jobs, run_in_parallel(run_job, jobs), strict=True):
        preloaded.add(*job, bundle)
    return preloaded


def serialize_settings(
    themes: dict[str, Theme], preloaded: PreloadedBundles, *, follows_host_theme: bool = False
) -> str:
    """The JSON of `PlayerSettings` in types.d.ts.

    With `follows_host_theme`, Gradio's `dark` class selects the theme, and not the media query.
    """
    colours = {
        name: asdict(theme) | {"shades": theme.compute_shades().tolist()}
        for name, theme in themes.items()
    }
    settings = {"minFontSize": MIN_FONT_SIZE, "followsHostTheme": follows_host_theme}
    return json.dumps({"themes": colours, **settings, **vars(preloaded)})
