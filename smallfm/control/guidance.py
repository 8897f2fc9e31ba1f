"""Training-free baselines: u = strength · a gradient of the reward / λ."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

from torch import Tensor

from smallfm.control.base import Control
from smallfm.control.gradients import create_probe_points, require_gradients
from smallfm.control.problem import AlignmentProblem
from smallfm.core.registry import Method, get_method, register_method
from smallfm.core.tensors import apply_per_time, clip_norm, compute_gradient
from smallfm.core.types import Field, Time
from smallfm.core.validation import validate_float
from smallfm.flow.hashing import hash_flow
from smallfm.flow.ode import integrate_ode
from smallfm.flow.paths import LINEAR_PATH
from smallfm.rewards.base import Reward

GUIDANCE_STEPS = 48
LOOK_AHEAD_STEPS = 10  # from t = 0, and fewer from later times
# In units of the reward's span. On a separatrix the gradient is unbounded.
MAX_LOOK_AHEAD_GRADIENT = 2.0


@dataclass(frozen=True)
class GuidanceControl(Control):
    """The guidance method `name`. Its default `strength` falls with λ."""

    name: str
    problem: AlignmentProblem
    strength: float | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", self.method.name)
        if self.strength is not None:
            validate_float("strength", self.strength, 0, 1e6)

    def __call__(self, x: Tensor, t: Time, label: int | None, lam: float) -> Tensor:
        flow, reward, strength = self.problem.bind_flow(label), self.problem.reward, self.strength
        if strength is None:
            strength = compute_default_strength(self.name, lam, reward.span)
        direction = apply_per_time(partial(self.method.implementation, flow, reward), x, t)
        return direction * (strength / lam)

    @property
    def method(self) -> Method:
        return get_method(self.name, "guidance", "The baseline's name")

    @property
    def held_steps(self) -> int:
        return GUIDANCE_STEPS

    def validate(self, label: int | None) -> None:
        """Without a gradient of the reward or the flow, the direction would be silently wrong."""
        problem = self.problem
        if hash_flow(problem.flow) and problem.reward.get_content_hash():
            return
        flow = problem.bind_flow(label) if self.method.differentiates_flow else None
        probes = create_probe_points(problem.dim)
        require_gradients(f"The {self.name} baseline", flow, problem.reward, probes)

    def describe(self) -> str:
        return f"{self.method.title} baseline, held for {self.held_steps} steps"

    def replace_reward(self, reward: Reward) -> Self:
        return replace(self, problem=replace(self.problem, reward=reward))


def compute_default_strength(name: str, lam: float, span: float) -> float:
    """It is near 1 for large λ, and limits the control where a strength of 1 would overshoot."""
    return lam / (lam + get_method(name, "guidance").saturation_lam * span)


@register_method("reward-gradient")
def compute_reward_gradient(flow: Field, reward: Reward, x: Tensor, t: float) -> Tensor:
    """∇r(x), as in classifier guidance.

    Dhariwal and Nichol, 2021: https://arxiv.org/abs/2105.05233
    """
    return compute_gradient(reward, x)


@register_method("denoised")
def compute_dps_gradient(flow: Field, reward: Reward, x: Tensor, t: float) -> Tensor:
    """∇ₓ r(x̂₁), through the flow, as in diffusion posterior sampling.

    Chung et al., 2022: https://arxiv.org/abs/2209.14687
    """
    return compute_gradient(lambda y: reward(LINEAR_PATH.predict_x1(y, flow(y, t), t)), x)


@register_method("look-ahead")
def compute_look_ahead_gradient(flow: Field, reward: Reward, x: Tensor, t: float) -> Tensor:
    """The clipped adjoint of the uncontrolled flow, which is optimal for large λ, as in D-Flow.

    Ben-Hamu et al., 2024: https://arxiv.org/abs/2402.14017
    """
    remaining_time = 1 - t
    steps = max(math.ceil(LOOK_AHEAD_STEPS * math.sqrt(remaining_time)), 1)

    def evaluate_remaining_flow(y: Tensor, s: float) -> Tensor:
        return remaining_time * flow(y, t + remaining_time * s)

    def compute_final_reward(y: Tensor) -> Tensor:
        return reward(integrate_ode(evaluate_remaining_flow, y, steps=steps).x)

    gradient = compute_gradient(compute_final_reward, x)
    return clip_norm(gradient, MAX_LOOK_AHEAD_GRADIENT * reward.span)
