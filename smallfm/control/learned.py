"""The control of a value network, and a control that is rescaled from one λ."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

from torch import Tensor

from smallfm.control.base import Control
from smallfm.core.tensors import clip_norm, compute_gradient, to_column
from smallfm.core.types import LAM_RANGE, ControlFunction, Flow, RewardFunction, Time
from smallfm.flow.paths import LINEAR_PATH
from smallfm.networks.value import ValueNetwork
from smallfm.rewards.base import Reward

MAX_REWARD_GRADIENT = 2.0  # in units of the reward's span


@dataclass(frozen=True)
class NetworkControl(Control):
    """u = −∇V/λ. A network that was trained for one λ is rescaled for the others."""

    value_network: ValueNetwork
    flow: Flow
    reward: RewardFunction

    def __call__(self, x: Tensor, t: Time, label: int | None, lam: float) -> Tensor:
        network = self.value_network
        if network.method.takes_lam:
            return network(x, t, label, lam)
        if network.method.is_residual:
            return compute_residual_gradient(network, self.flow, self.reward, x, t, label) / -lam
        return rescale_control(network, network.config.lam_range[0])(x, t, label, lam)

    @property
    def network(self) -> ValueNetwork:
        return self.value_network

    @property
    def lam_range(self) -> tuple[float, float]:
        config = self.network.config
        low, high = (lam * config.reward_span for lam in LAM_RANGE)
        return (low, high) if self.is_rescaled else config.lam_range

    @property
    def has_value(self) -> bool:
        return self.network.method.has_value and not self.is_rescaled

    @property
    def is_rescaled(self) -> bool:
        return not self.network.method.takes_lam

    def compute_value(self, x: Tensor, t: Time, label: int | None, lam: float) -> Tensor:
        return self.network.compute_value(x, t, label, lam)

    def replace_reward(self, reward: Reward) -> Self:
        return replace(self, reward=reward)

    def describe(self) -> str:
        config = self.network.config
        if not self.is_rescaled:
            return f"{config.method} method"
        trained_lam = config.lam_range[0]
        return f"{config.method} method, trained for λ = {trained_lam:g} and rescaled for others"


def compute_residual_gradient(
    network: ValueNetwork,
    flow: Callable[..., Tensor],
    reward: RewardFunction,
    x: Tensor,
    t: Time,
    label: int | Tensor | None,
) -> Tensor:
    """VGG-Flow's ∇V = (1 − t) · the network's output − t² · clip ∇r(x̂₁).

    Liu et al., 2025: https://arxiv.org/abs/2512.05116
    """
    time = to_column(t, x)
    gradient = compute_gradient(reward, LINEAR_PATH.predict_x1(x, flow(x, t, label), time))
    clipped = clip_norm(gradient, MAX_REWARD_GRADIENT * network.config.reward_span)
    return (1 - time) * network.compute_heads(x, t, label, 1.0)[1] - time**2 * clipped


def rescale_control(control: ControlFunction, reference_lam: float) -> ControlFunction:
    """The control at `reference_lam`, times reference_lam / λ. It is suboptimal: V depends on λ."""
    return lambda x, t, label, lam: control(x, t, label, reference_lam) * (reference_lam / lam)
