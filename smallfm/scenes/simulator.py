"""Simulates and caches a model's runs and fields, as arrays in view coordinates."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import torch
from torch import Tensor

from smallfm.control.guidance import GuidanceControl
from smallfm.core.caching import open_run_cache
from smallfm.core.torch_modes import reset_torch_modes
from smallfm.core.types import Field
from smallfm.data.dataset import Label
from smallfm.flow.ode import DEFAULT_STEPS
from smallfm.model import dynamics
from smallfm.model.model import Model
from smallfm.model.steering import Steering
from smallfm.scenes import grids
from smallfm.scenes.clusters import Cluster, find_clusters
from smallfm.scenes.grids import FIELD_KNOT_STRIDE, FIELD_KNOTS
from smallfm.scenes.layers import Array
from smallfm.scenes.projection import Plane, estimate_mean_field

REWARD_GRID_SIZE = 160
PLANE_PARTICLE_COUNT = 96
MAX_MEAN_FIELD_PARTICLES = 1_024
IMAGE_KNOT_STRIDE = DEFAULT_STEPS // 3
KNOTS_PER_BATCH = 7


@dataclass(frozen=True, eq=False)
class SimulatedRun:
    """Trajectories `path` (knots, n, 2) in view coordinates, and their mean reward and energy.

    `states` (knots, n, d) holds the same trajectories before any projection.
    """

    path: Array
    reward: float
    energy: float
    states: Tensor
    held_steps: int | None = None
    is_projected: bool = False

    @cached_property
    def clusters(self) -> list[Cluster]:
        """None for a projected run, in which distant points can overlap."""
        return [] if self.is_projected else find_clusters(self.path)


@dataclass(frozen=True)
class EntrySteering(Steering):
    """Steering by the control of the entry or baseline `name`, instead of the model's own."""

    name: str = ""


class Simulator:
    """Caches the last `cache_size` runs and fields, so that scenes can share them."""

    def __init__(
        self, model: Model, cache_size: int = 16, entries: Mapping[str, Model] | None = None
    ) -> None:
        self.model, self.entries = model, entries or {}
        self.needs_projection = model.data.space.needs_projection
        self.simulate_run = lru_cache(cache_size)(self._simulate_run)
        self.evaluate_field = lru_cache(cache_size)(self._evaluate_field)
        self.estimate_mean_fields = lru_cache(cache_size)(self._estimate_mean_fields)
        self.decode_images = lru_cache(cache_size)(self._decode_images)
        self.fit_plane = lru_cache(None)(self._fit_plane)

    @cached_property
    def reward_map(self) -> Array:
        return grids.normalize_range(grids.evaluate_on_grid(self.model.reward, REWARD_GRID_SIZE))

    def resolve_model(self, steering: Steering) -> Model:
        """The model with the control that `steering` selects."""
        if not isinstance(steering, EntrySteering):
            return self.model
        if steering.name in self.entries:
            return self.entries[steering.name]
        return self.model.replace_control(GuidanceControl(steering.name, self.model.problem))

    def project_to_view(self, x: Tensor, label: Label) -> Array:
        """Points (..., d) in view coordinates, (..., 2)."""
        return (self.fit_plane(label).project_points(x) if self.needs_projection else x).numpy()

    @open_run_cache()
    def compute_value_map(self, label: Label, lam: float) -> Array:
        """−V at `FIELD_KNOTS`, in [0, 1]. A nearly constant V is not stretched to full contrast."""
        index, (low, high) = self.model.data.resolve_label(label), self.model.reward.bounds
        values = grids.evaluate_over_time(lambda x, t: -self.model.compute_value(x, t, index, lam))
        minimum = np.quantile(values, 0.02, axis=(1, 2), keepdims=True)
        span = np.maximum(values.max(axis=(1, 2), keepdims=True) - minimum, (high - low) / 4)
        return ((values - minimum) / span).clip(0, 1)

    @reset_torch_modes()
    def _simulate_run(self, steering: Steering, particles: int, seed: int) -> SimulatedRun:
        """The same run as `Pipeline.sample`, whatever the number of frames."""
        model = self.resolve_model(steering)
        x0 = model.sample_noise(particles, seed)
        states, energies, held_steps = dynamics.simulate(model, steering, x0, seed)
        reward = float(model.reward(states[-1]).mean()) if model.reward.is_available else math.nan
        path, energy = self.project_to_view(states, steering.label), float(energies.mean())
        return SimulatedRun(path, reward, energy, states, held_steps, self.needs_projection)

    @reset_torch_modes()
    def _fit_plane(self, label: Label) -> Plane:
        """One plane for every λ and seed, so that the view stays fixed when they change."""
        model, x0 = self.model, self.model.sample_noise(PLANE_PARTICLE_COUNT, 0)
        steering = Steering(label) if model.flow else Steering(stage="base")
        uncontrolled = dynamics.create_dynamics(model, steering)
        samples, controls = [uncontrolled.integrate_in_steps(x0, DEFAULT_STEPS, 1).path[-1]], []
        if model.value_network is not None:
            for lam in (model.default_lam, model.lam_range[0]):
                controlled = dynamics.create_dynamics(model, Steering(label, lam))
                states = controlled.integrate_in_steps(x0, DEFAULT_STEPS, DEFAULT_STEPS + 1).path
                assert controlled.total_control is not None
                samples.append(states[-1])
                controls.append(_evaluate_along(controlled.total_control, states).flatten(0, 1))
        return Plane.fit(samples, controls)

    @reset_torch_modes()
    def _estimate_mean_fields(
        self, steering: Steering, grid_size: int, particles: int, seed: int
    ) -> tuple[list[Array], float]:
        """The mean flow and any mean control on the plane, each (knots, cells, 2).

        Also returns the fraction of ∫|u|² dt that lies in the plane, or NaN without a control.
        """
        states = self.simulate_run(steering, particles, seed).states[:, :MAX_MEAN_FIELD_PARTICLES]
        plane, queries = self.fit_plane(steering.label), grids.create_cell_centres(grid_size)
        flow, control = dynamics.create_fields(self.resolve_model(steering), steering, seed)
        points = plane.project_points(states[::FIELD_KNOT_STRIDE])

        def estimate_means(vectors: Tensor) -> Array:
            pairs = zip(points, plane.project_vectors(vectors), strict=True)
            return np.stack([estimate_mean_field(*pair, queries) for pair in pairs])

        mean_flow = estimate_means(_evaluate_along(flow, states))
        if control is None:
            return [mean_flow], math.nan
        controls = _evaluate_along(control, states)
        plane_energy, total_energy = (
            np.trapezoid(u.square().sum(dim=(1, 2)), FIELD_KNOTS)
            for u in (controls @ plane.axes.T, controls)
        )
        return [mean_flow, estimate_means(controls)], float(plane_energy / max(total_energy, 1e-30))

    @reset_torch_modes()
    def _decode_images(self, steering: Steering, count: int, particles: int, seed: int) -> Array:
        """The images of the first `count` particles, (4, count, channels, h, w)."""
        states = self.simulate_run(steering, particles, seed).states[::IMAGE_KNOT_STRIDE, :count]
        images = self.model.data.space.decode_images(states.flatten(0, 1))
        return images.unflatten(0, states.shape[:2]).numpy()

    @reset_torch_modes()
    def _evaluate_field(self, steering: Steering, grid_size: int) -> Array:
        """The control, or the flow if there is none, at `FIELD_KNOTS`: (knots, cells, 2)."""
        flow, control = dynamics.create_fields(self.resolve_model(steering), steering)
        x, t = grids.create_cell_centres(grid_size), torch.tensor(FIELD_KNOTS, dtype=torch.float32)
        field: Callable[..., Tensor] = control or flow
        batches = [
            field(x.repeat(len(times), 1), times.repeat_interleave(len(x)))
            for times in t.split(KNOTS_PER_BATCH)
        ]
        return torch.cat(batches).view(len(t), -1, 2).numpy()


def _evaluate_along(field: Field, states: Tensor) -> Tensor:
    """`field` along trajectories, at `FIELD_KNOTS`."""
    vectors = map(field, states[::FIELD_KNOT_STRIDE], FIELD_KNOTS.tolist(), strict=True)
    return torch.stack(list(vectors))
