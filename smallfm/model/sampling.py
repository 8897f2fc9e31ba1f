"""Sampling a model, with arguments and results in the data's units."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from smallfm.core.errors import SmallFMError
from smallfm.core.torch_modes import reset_torch_modes
from smallfm.core.validation import MAX_SEED, validate_int
from smallfm.data.dataset import Label
from smallfm.data.spaces import Space
from smallfm.flow.ode import CHUNK_SIZE, DEFAULT_STEPS
from smallfm.model.dynamics import create_dynamics, resolve_default_lam
from smallfm.model.model import Model
from smallfm.model.steering import Steering
from smallfm.rewards.unsaved import MISSING_REWARD_MESSAGE

DEFAULT_PARTICLES = 512
MAX_PARTICLES = 20_000_000
MAX_STEPS = 10_000
MAX_PATH_POINTS = 250_000_000
IMAGE_CHUNK_SIZE = 256


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """The particles' end points (n, d), rewards (n,) and control energies ∫|u|² dt (n,).

    `path` is (25, n, d) at the times 1 − (1 − k/24)², has one state more than `steps` if those were
    given, or is None. `held_steps` counts the steps of a control that is computed once a step and
    held, as a baseline or a stochastic control is. It is None for an ODE.
    """

    points: Tensor
    path: Tensor | None
    _reward: Tensor | None
    energy: Tensor
    _space: Space
    held_steps: int | None = None

    @property
    def reward(self) -> Tensor:
        """r at each end point, (n,)."""
        if self._reward is None:
            raise SmallFMError(MISSING_REWARD_MESSAGE)
        return self._reward

    @cached_property
    @reset_torch_modes()
    def images(self) -> Tensor:
        """An image model's images, (n, channels, h, w), from 0 to 1."""
        return torch.cat(list(map(self._space.decode_images, self.points.split(IMAGE_CHUNK_SIZE))))

    def __repr__(self) -> str:
        (n, dim), energy = self.points.shape, self.energy.mean()
        reward = "" if self._reward is None else f"mean reward {self._reward.mean():.3g}, "
        held = f", control held for {self.held_steps} steps" if self.held_steps else ""
        return f"<Run of {n:,} points in {dim}-D: {reward}energy {energy:.3g}{held}>"


@reset_torch_modes()
def sample_model(
    model: Model,
    n: int | None = None,
    label: Label = None,
    lam: float | None = None,
    seed: int = 0,
    *,
    x0: Any = None,
    steps: int | None = None,
    path: bool = True,
    device: torch.device | str = "cpu",
    **options: Any,
) -> Run:
    """`Pipeline.sample`. The other keywords are the fields of `Steering`."""
    if x0 is not None:
        x0 = _validate_initial_points(model, x0, n)
        n = len(x0)
    n = validate_int("n", DEFAULT_PARTICLES if n is None else n, 1, MAX_PARTICLES)
    steps = None if steps is None else validate_int("steps", steps, 1, MAX_STEPS)
    seed = validate_int("seed", seed, 0, MAX_SEED)
    state_count = (steps or DEFAULT_STEPS) + 1 if path else 1
    if n * state_count > MAX_PATH_POINTS:
        raise SmallFMError(
            f"A path holds at most {MAX_PATH_POINTS:,} points, not {n * state_count:,}. Pass"
            " path=False."
        )
    if lam is None and model.tuned_flow:
        model = model.replace_control(None)
    steering = Steering(label, resolve_default_lam(model, lam, options.get("alpha")), **options)
    dynamics, units = create_dynamics(model, steering, seed), model.data.units
    x0 = (model.sample_noise(n, seed) if x0 is None else x0).to(device)
    states = x0.new_empty(state_count, *x0.shape, dtype=torch.promote_types(x0.dtype, units.dtype))
    energy, held_steps = x0.new_empty(n), None
    chunk_size = n if dynamics.requires_full_batch else CHUNK_SIZE
    for start in range(0, n, chunk_size):
        chunk = slice(start, start + chunk_size)
        if steps is None:
            run = dynamics.integrate(x0[chunk])
        else:
            run = dynamics.integrate_in_steps(x0[chunk], steps, state_count)
        states[:, chunk], energy[chunk] = units.to_data(run.path[-state_count:]), run.energy
        held_steps = held_steps or run.held_steps
    points, reward = states[-1].clone(), None
    if model.reward.is_available:
        reward = torch.cat(list(map(model.reward, units.to_model(points).split(CHUNK_SIZE))))
    return Run(points, states if path else None, reward, energy, model.data.space, held_steps)


def _validate_initial_points(model: Model, x0: Any, n: int | None) -> Tensor:
    units = model.data.units
    x = units.to_model(units.validate_points(x0)).detach().to(torch.get_default_dtype())
    if n not in (None, len(x)) or not x.isfinite().all():
        raise SmallFMError(f"x0 must be {n or len(x)} finite points. It sets n by itself.")
    return x
