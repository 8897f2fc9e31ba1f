"""Builds the layers of one panel: particles, arrows, clusters, images and the background."""

import math
from dataclasses import dataclass, replace

import numpy as np

from smallfm.core.types import VIEW_HALF_WIDTH
from smallfm.model.steering import Steering
from smallfm.scenes.clusters import Cluster
from smallfm.scenes.grids import KNOTS, create_cell_centres
from smallfm.scenes.layers import (
    Annotation,
    Array,
    Arrows,
    Discs,
    Dots,
    Heatmap,
    ImageGrid,
    Layer,
    Panel,
    SelectedPath,
    TimedText,
    Trails,
)
from smallfm.scenes.scene import Scene
from smallfm.scenes.simulator import SimulatedRun, Simulator

TRAIL_COUNT = 48
MAX_TILE_COUNT = 25
MAX_ANNOTATIONS = 5
CLOCK_STEPS = 100
ARROWS_PER_SIDE = 13
HALF_LENGTH_SPEED = 0.7  # The speed at which an arrow has half its maximum length.
ARROW_OPACITY = np.interp(KNOTS, (0.88, 0.99), (1, 0.16))  # Fade out, to reveal the samples.

# Lengths as fractions of a panel's side.
ARROW_WIDTHS = {"flow": 1 / 270, "ink": 1 / 300, "wind": 1 / 220}
TRAIL_WIDTH = 1 / 330
SELECTED_PATH_WIDTH = 1 / 130
DATA_DIAMETER = 1 / 75
MAX_DISC_RADIUS = 0.125  # For a cluster that contains every particle.


@dataclass(frozen=True)
class PanelBuilder:
    """Builds the panels of one scene."""

    simulator: Simulator
    scene: Scene

    @property
    def shows_reward(self) -> bool:
        is_before_alignment = self.scene.layout in ("pretrained", "conditional")
        return self.scene.background != "none" and not is_before_alignment

    @property
    def tile_count(self) -> int:
        return min(self.scene.particles, MAX_TILE_COUNT)

    @property
    def _arrow_grid_size(self) -> int:
        return round(ARROWS_PER_SIDE * self.scene.arrow_density)

    def simulate_run(self, steering: Steering) -> SimulatedRun:
        return self.simulator.simulate_run(steering, self.scene.particles, self.scene.seed)

    def get_class_title(self, steering: Steering) -> str:
        data = self.simulator.model.data
        return data.get_title(data.resolve_label(steering.label))

    def build_flow_panel(
        self,
        title: str,
        steering: Steering,
        background: list[Layer] | None = None,
        particle_limit: int | None = None,
    ) -> Panel:
        """The moving particles and their velocity fields, over `background`."""
        run, is_controlled = self.simulate_run(steering), _is_controlled(steering)
        path = to_panel_coordinates(run.path[:, :particle_limit])
        layers = [*(background or self.build_background(steering)), *self._build_arrows(steering)]
        if self.scene.trails:
            layers.append(Trails(path, "particle", TRAIL_WIDTH, 0.5, TRAIL_COUNT))
        clusters = run.clusters if is_controlled else []
        if clusters:
            growth = np.interp(KNOTS, (0.8, 1), (0, 1))[:, None]
            centres = np.stack([cluster.centre for cluster in clusters], axis=1)
            fractions = np.stack([cluster.fraction for cluster in clusters], axis=1)
            layers.append(build_cluster_discs(centres, growth * fractions))
        layers.append(self.build_dots(run.path[:, :particle_limit]))
        uncontrolled = self.simulate_run(steering.uncontrolled).path[:, :particle_limit]
        layers.append(SelectedPath(to_panel_coordinates(uncontrolled), "ink", SELECTED_PATH_WIDTH))
        if is_controlled:
            layers.append(SelectedPath(path, "wind", SELECTED_PATH_WIDTH))
        annotations = tuple(
            replace(annotation, strings=_create_final_text(*annotation.strings))
            for annotation in build_cluster_annotations(clusters)
        )
        return Panel(title, _create_final_text(self.format_reward(run)), tuple(layers), annotations)

    def build_image_panel(self, title: str, steering: Steering) -> Panel:
        """The decoded images of the first `tile_count` particles."""
        count, scene = self.tile_count, self.scene
        images = self.simulator.decode_images(steering, count, scene.particles, scene.seed)
        column_count, (height, width) = math.ceil(count**0.5), images.shape[-2:]
        rows, columns = np.divmod(np.arange(count), column_count)
        centres = (np.stack([columns, column_count - 1 - rows], axis=1) + 0.5) / column_count

        def compute_boxes(zoom: float) -> list[list[float]]:
            sides = min(zoom / column_count, 1) * np.array([width, height]) / max(width, height)
            corners = (centres - sides / 2).clip(0, 1 - sides)
            return np.hstack([corners, np.broadcast_to(sides, corners.shape)]).round(4).tolist()

        note = _create_final_text(self.format_reward(self.simulate_run(steering)))
        return Panel(title, note, (ImageGrid(images, compute_boxes(0.97), compute_boxes(2.6)),))

    def build_dots(self, path: Array, colour: str = "particle") -> Dots:
        diameter = self.scene.dot_size * min(1.2, (512 / self.scene.particles) ** 0.25) / 80
        if self.scene.layout == "images":
            diameter *= 2.2
        return Dots(to_panel_coordinates(path), colour, diameter)

    def build_background(self, steering: Steering) -> list[Layer]:
        """The heatmap, and the data points of `steering.label`."""
        data = self.simulator.model.data
        points = data.select_points(data.resolve_label(steering.label))
        positions = to_panel_coordinates(self.simulator.project_to_view(points, steering.label))
        return [self.build_heatmap(steering), Dots(positions[None], "data", DATA_DIAMETER)]

    def build_heatmap(self, steering: Steering) -> Heatmap:
        """The reward, or −V. Uncontrolled and rescaled runs have no V."""
        if not self.shows_reward or self.simulator.needs_projection:
            return Heatmap(np.zeros((1, 2, 2)))
        if self.scene.background == "reward" or steering.lam is None or steering.rescale:
            return Heatmap(self.simulator.reward_map[None])
        return Heatmap(self.simulator.compute_value_map(steering.label, steering.lam))

    def format_reward(self, run: SimulatedRun) -> str:
        if not self.shows_reward or math.isnan(run.reward):
            return ""
        return f"reward {format_number(run.reward)}"

    def format_projection_note(self, runs: list[Steering]) -> str:
        """A prefix for the clock: the dimension, and the plane's fraction of the control energy."""
        if not self.simulator.needs_projection:
            return ""
        fractions = [self._compute_fields(run)[1] for run in runs if _is_controlled(run)]
        plane = f"a plane in {self.simulator.model.data.dim}-D"
        if not fractions:
            return f"{plane} · "
        bounds = dict.fromkeys(f"{bound:.0%}" for bound in (min(fractions), max(fractions)))
        return f"{plane}, with {' to '.join(bounds)} of the wind · "

    def _compute_fields(self, steering: Steering) -> tuple[list[Array], float]:
        """The flow and any control at the arrows, and the visible fraction of control energy."""
        simulator, scene, grid_size = self.simulator, self.scene, self._arrow_grid_size
        if simulator.needs_projection:
            return simulator.estimate_mean_fields(steering, grid_size, scene.particles, scene.seed)
        fields = [simulator.evaluate_field(steering.uncontrolled, grid_size)]
        if _is_controlled(steering):
            fields.append(simulator.evaluate_field(steering, grid_size))
        return fields, 1.0

    def _build_arrows(self, steering: Steering) -> list[Arrows]:
        if self.scene.arrows == "none":
            return []
        grid_size, fields = self._arrow_grid_size, self._compute_fields(steering)[0]
        fields_by_colour = dict(zip(("flow", "wind"), fields, strict=False))
        if self.scene.arrows == "total":
            fields_by_colour = {"ink": np.sum(fields, axis=0)}
        max_length, width_scale = 0.95 / grid_size, (ARROWS_PER_SIDE / grid_size) ** 0.75
        tails = to_panel_coordinates(create_cell_centres(grid_size).numpy())
        return [
            Arrows(
                values=max_length * _limit_length(field),
                colour=colour,
                width=width_scale * ARROW_WIDTHS[colour],
                tails=tails,
                min_length=max_length / 12,
                opacity=ARROW_OPACITY,
            )
            for colour, field in fields_by_colour.items()
        ]


def build_cluster_discs(centres: Array, fractions: Array) -> Discs:
    """Discs at `centres` (k, m, 2), with areas proportional to `fractions` (k, m)."""
    radii = MAX_DISC_RADIUS * np.sqrt(fractions)
    return Discs(to_panel_coordinates(centres), "particle", radii, 0.45)


def build_cluster_annotations(clusters: list[Cluster]) -> list[Annotation]:
    """Each cluster's percentage, on the side of its disc that has the most clearance."""
    fractions = [float(cluster.fraction[-1]) for cluster in clusters]
    obstacles = [
        (to_panel_coordinates(cluster.centre[-1]), MAX_DISC_RADIUS * fraction**0.5)
        for cluster, fraction in zip(clusters, fractions, strict=True)
    ]
    annotations = []
    for index, fraction in enumerate(fractions[:MAX_ANNOTATIONS]):
        (centre, radius), others = obstacles[index], obstacles[:index] + obstacles[index + 1 :]
        text_centres = {
            direction: centre + np.multiply(direction, (radius + 0.07, radius + 0.04))
            for direction in ((1, 0), (-1, 0), (0, 1), (0, -1))
        }
        direction = max(text_centres, key=lambda key: _measure_clearance(text_centres[key], others))
        obstacles.append((text_centres[direction], 0.06))
        x, y = (centre + radius * np.array(direction)).tolist()
        annotations.append(Annotation((f"{fraction:.0%}",), (x, y), direction, fraction))
    return annotations


def _measure_clearance(position: Array, obstacles: list[tuple[Array, float]]) -> float:
    """The distance to the panel's edge or the nearest (centre, radius) circle, at most 0.12."""
    distances = [np.linalg.norm(position - centre) - radius for centre, radius in obstacles]
    return float(np.min([0.12, 2 * (0.47 - abs(position - 0.5).max()), *distances]))


def to_panel_coordinates(x: Array) -> Array:
    """Convert view coordinates to fractions of a panel's side."""
    return x / (2 * VIEW_HALF_WIDTH) + 0.5


def format_number(value: float) -> str:
    """A number for a caption, or a dash for NaN."""
    if math.isnan(value):
        return "–"
    return f"{value:.2f}" if 0.005 <= abs(value) < 100 or value == 0 else f"{value:.3g}"


def _is_controlled(steering: Steering) -> bool:
    return steering.steering != steering.uncontrolled


def _create_final_text(text: str) -> TimedText:
    """Text about the final samples, which is displayed only when the clock reads t = 1.00."""
    return ("",) * CLOCK_STEPS + (text,) if text else ("",)


def _limit_length(velocity: Array) -> Array:
    """Map speeds to lengths in [0, 1), on the same scale for every field."""
    return velocity / (np.linalg.norm(velocity, axis=-1, keepdims=True) + HALF_LENGTH_SPEED)
