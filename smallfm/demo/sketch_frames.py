"""Frame bundles for a visitor's sketch, from the closed-form flow and the HJB solver's control.

The browser holds the work and sends it with each request. The server's caches are keyed by those
contents, so no visitor can receive another's data.
"""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from smallfm.control import hjb
from smallfm.control.grid import GridWind
from smallfm.core.errors import SmallFMError, format_value
from smallfm.core.types import LAM_RANGE
from smallfm.core.validation import validate_choice, validate_float
from smallfm.data import neighbours
from smallfm.data.arrays import SCALINGS
from smallfm.data.dataset import AnalyticDistribution, Dataset, LabelIndex
from smallfm.demo.sketch_archive import describe_training
from smallfm.demo.sketch_reward import RewardSpec
from smallfm.demo.sketches import BLUR, FINE_BLUR, MAX_POINTS
from smallfm.demo.validation import CoordinateRows, validate_coordinates, validate_text
from smallfm.flow.closed_form import PointFlow
from smallfm.model.model import Model
from smallfm.player.bundles import pack_figure
from smallfm.player.captions import CaptionBuilder
from smallfm.player.packing import PackedBundle
from smallfm.player.slider import UNCONTROLLED
from smallfm.player.views import FIGURE_SIZE
from smallfm.scenes.grids import KNOTS
from smallfm.scenes.layers import FigureSpec, Heatmap, Panel
from smallfm.scenes.scene import Scene
from smallfm.scenes.simulator import Simulator

FLOW_CACHE_SIZE = 8
MODEL_CACHE_SIZE = 6
RUN_CACHE_SIZE = 8
COARSE_SKETCH_GRID = hjb.Grid(nodes=160, flow_nodes=80, steps=24, flow_detail=2.5)
FINE_SKETCH_GRID = hjb.Grid(
    nodes=288, flow_nodes=96, steps=24, initial_half_width=3.4, flow_detail=2.5
)
COARSE_GRID_MAX_LAM = 2.0
BLUR_RADIUS = 3  # in standard deviations: it contains 99% of a blurred point's samples
FINE_PARTICLE_COUNT = 768  # small letters need more, smaller dots
FINE_DOT_SIZE = 0.8


@dataclass(frozen=True)
class Sketch:
    """One of `describe_source`'s sketches: the points of the class `name`, or of all if None."""

    points: CoordinateRows
    name: str | None
    blur: float
    scaling: str
    fingerprint: str

    @classmethod
    def from_request(cls, fields: Any) -> Sketch:
        if not isinstance(fields, dict) or not fields.get("points"):
            raise SmallFMError(f"sketch must be an object with points, not {format_value(fields)}.")
        name = fields.get("name")
        return cls(
            validate_coordinates("sketch.points", fields["points"], 2, MAX_POINTS),
            None if name is None else validate_text("sketch.name", name),
            validate_float("sketch.blur", fields.get("blur"), FINE_BLUR, BLUR),
            validate_choice("sketch.scaling", fields.get("scaling"), SCALINGS),
            validate_text("sketch.fingerprint", fields.get("fingerprint")),
        )

    @property
    def label(self) -> int | None:
        return None if self.name is None else LabelIndex(0)


@dataclass(frozen=True)
class FrameRequest:
    """A validated request for one frame bundle. Without a sketch, the panels are empty."""

    sketch: Sketch | None
    reward_spec: RewardSpec
    layout: str
    lam: float | None

    @classmethod
    def from_view(cls, view: dict[str, Any], slider_value: str) -> FrameRequest:
        sketch = None if view.get("sketch") is None else Sketch.from_request(view["sketch"])
        reward_spec = RewardSpec.from_request(view)
        layout = validate_choice("layout", view.get("layout"), ("pair", "single"))
        lam = _parse_lam(slider_value)
        is_controlled = sketch and (reward_spec.bumps or reward_spec.choices)
        return cls(sketch, reward_spec, layout, lam if is_controlled else None)

    def pack_bundle(self) -> PackedBundle:
        scene = Scene(layout=self.layout, size=FIGURE_SIZE)
        if not (sketch := self.sketch):
            return _pack_empty_figure(scene)
        captions = _create_caption_builder(sketch, self.reward_spec, select_sketch_grid(self.lam))
        lam = self.lam if captions.model.has_control else None
        scene = replace(scene, label=sketch.label, lam=lam)
        if sketch.blur < BLUR:
            scene = replace(scene, particles=FINE_PARTICLE_COUNT, dot_size=FINE_DOT_SIZE)
        training = describe_training(sketch.fingerprint, sketch.scaling, self.reward_spec)
        return captions.pack_scene(scene, training=training)


def select_sketch_grid(lam: float | None) -> hjb.Grid:
    """A small `lam` smooths V. At a large one, V has detail at the scale of the blur."""
    return FINE_SKETCH_GRID if lam is not None and lam > COARSE_GRID_MAX_LAM else COARSE_SKETCH_GRID


def create_sketch_model(sketch: Sketch, reward_spec: RewardSpec, grid: hjb.Grid) -> Model:
    """Return the model that the tab shows. It has no control if the reward is constant."""
    (flow, advection), reward = _create_flow(sketch, grid), reward_spec.create_reward()
    control = None if reward.is_flat else GridWind(flow, reward, grid, {sketch.label: advection})
    return Model(flow.data, reward, flow, control)


class _SketchCaptionBuilder(CaptionBuilder):
    """A phone shows one panel, but its table still compares with the uncontrolled flow."""

    def build_table(self, scene: Scene) -> list[list[str]]:
        return super().build_table(replace(scene, layout="pair"))

    def build_caption(self, scene: Scene) -> str:
        if not self.model.has_control:
            return "With no reward there is no wind. Add a bump, or compare two samples."
        if scene.layout == "pair" or scene.lam is None:
            return super().build_caption(scene)
        return f"The wind {self.describe_effect(scene)}."


def _parse_lam(slider_value: str) -> float | None:
    if slider_value == UNCONTROLLED:
        return None
    try:
        return validate_float("λ", float(slider_value), *LAM_RANGE)
    except ValueError:
        low, high = LAM_RANGE
        raise SmallFMError(
            f"λ must be from {low:g} to {high:g}, not {format_value(slider_value)}."
        ) from None


@lru_cache(MODEL_CACHE_SIZE)
def _create_caption_builder(
    sketch: Sketch, reward_spec: RewardSpec, grid: hjb.Grid
) -> _SketchCaptionBuilder:
    model = create_sketch_model(sketch, reward_spec, grid)
    return _SketchCaptionBuilder(Simulator(model, RUN_CACHE_SIZE))


@lru_cache(FLOW_CACHE_SIZE)
def _create_flow(sketch: Sketch, grid: hjb.Grid) -> tuple[PointFlow, list[Tensor]]:
    """Return the flow, and its advection on `grid`, which all rewards and values of λ share."""
    points, classes = torch.tensor(sketch.points), () if sketch.name is None else (sketch.name,)
    data = Dataset(points, torch.zeros(len(points), dtype=torch.long), classes)

    def find_off_class(x: Tensor, label: int | None) -> Tensor:
        """A stroke's point spacing is far below the blur, so it alone is too strict a limit."""
        is_beyond_blur = torch.cdist(x, points).amin(dim=1) > BLUR_RADIUS * sketch.blur
        return is_beyond_blur & neighbours.find_off_class(data, x, label)

    distribution = AnalyticDistribution(find_off_class, (), "")
    flow = PointFlow(replace(data, distribution=distribution), sketch.blur)
    return flow, hjb.compute_advection(flow, sketch.label, grid)


def _pack_empty_figure(scene: Scene) -> PackedBundle:
    panel = Panel("no points yet", ("",), (Heatmap(np.zeros((1, 2, 2))),))
    figure = FigureSpec((panel,) * (2 if scene.layout == "pair" else 1), ("",), (), KNOTS)
    caption = "Draw on the picture, type a word or upload a table, and noise will flow to it."
    return pack_figure(figure, scene, caption=caption)
