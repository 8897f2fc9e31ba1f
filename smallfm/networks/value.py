"""The value network: the cost to go V and its gradient, which gives the control u = −∇V/λ."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Annotated, ClassVar

import torch
from pydantic import Field, FiniteFloat
from torch import Tensor, nn

from smallfm.core.errors import SmallFMError
from smallfm.core.registry import get_method
from smallfm.core.tensors import compute_gradient, to_column, to_float_or_column
from smallfm.core.types import LAM_RANGE, Time
from smallfm.core.validation import validate_float
from smallfm.networks.base import Network, NetworkConfig
from smallfm.networks.perceptron import Architecture, Perceptron

REWARD_CURVATURE = 30.0
POTENTIAL_GAIN = 3.0

Positive = Annotated[float, Field(ge=1e-30, le=1e30)]


@dataclass(frozen=True)
class ValueConfig(NetworkConfig):
    """The network is trained on the reward (r − `reward_offset`) / `reward_span`, in [0, 1].

    `lam_range` is the training range of λ, and may be a single value. With `potential`, the
    perceptron has one more output, whose gradient is added to the gradient head.
    """

    added_later: ClassVar = {"potential": False}

    shape: Architecture = Architecture((128, 128, 128, 128), fourier_count=48, fade=0.5)
    method: str = "grid"
    lam_range: tuple[Positive, Positive] = LAM_RANGE
    reward_offset: FiniteFloat = 0.0
    reward_span: Positive = 1.0
    potential: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "method", get_method(self.method, "value").name)
        validate_float("lam_range[1]", self.lam_range[1], self.lam_range[0], 1e30)


class ValueNetwork(Network):
    """V(x, t, label, λ) and ∇V, with the heads that its method declares. It returns −∇V/λ.

    `experts` holds one perceptron per label, or a single conditional one if `is_shared`.
    """

    config: ValueConfig
    config_type = ValueConfig
    default_stage = "value"

    def __init__(self, config: ValueConfig = ValueConfig()) -> None:
        super().__init__(config)
        self.method = method = get_method(config.method)
        self.is_shared = not method.network_per_label
        output_count = config.potential + method.has_value + method.has_gradient * config.dim
        extra_count = 2 if method.takes_lam else 0
        label_count = config.classes + 1
        expert_count, embedding_count = (1, label_count) if self.is_shared else (label_count, 0)
        self.experts = nn.ModuleList(
            Perceptron(config.shape, config.dim, output_count, embedding_count, extra_count)
            for _ in range(expert_count)
        )

    def forward(self, x: Tensor, t: Time, label: int | None, lam: float) -> Tensor:
        """Return the control (n, d) at x (n, d) and t (a float or (n,))."""
        if self.method.is_residual:
            raise SmallFMError(
                f"A {self.config.method} network is only the residual of its control, which also"
                " needs the flow and the reward. Use Pipeline.wind."
            )
        lam = self._validate_lam(lam)
        if not self.method.has_gradient:
            return -compute_gradient(lambda y: self.compute_heads(y, t, label, lam)[0], x) / lam
        output, scale = self._compute_output(x, t, label, lam)
        return output[:, -self.config.dim :] * (-self.config.reward_span * scale / lam)

    def compute_value(self, x: Tensor, t: Time, label: int | None, lam: float) -> Tensor:
        """Return the cost to go V, (n,)."""
        if not self.method.has_value:
            raise SmallFMError(f"The {self.config.method} method learns only ∇V, so it has no V.")
        return self.compute_heads(x, t, label, self._validate_lam(lam))[0]

    def compute_heads(
        self, x: Tensor, t: Time, label: int | Tensor | None, lam: float | Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return V (n,) and the gradient head (n, d). A head that the method lacks is undefined."""
        (output, scale), span = self._compute_output(x, t, label, lam), self.config.reward_span
        value = output[:, :1] * scale / (1 + scale) - 0.5 if self.method.takes_lam else output
        gradient = output[:, -self.config.dim :] * scale
        return span * value[:, 0] - self.config.reward_offset, span * gradient

    def _compute_output(
        self, x: Tensor, t: Time, label: int | Tensor | None, lam: float | Tensor
    ) -> tuple[Tensor, float | Tensor]:
        """Return the perceptron's raw output, and the factor that scales it to ∇V."""
        index = self.get_label_index(label)
        expert, index = (self.experts[0], index) if self.is_shared else (self.experts[index], None)
        extras, scale = None, 1.0
        if self.method.takes_lam:
            relative_lam = to_float_or_column(lam, x) / self.config.reward_span
            scale = estimate_gradient_norm(to_float_or_column(t, x), relative_lam)
            columns = torch.broadcast_tensors(to_column(relative_lam**0.5, x), to_column(scale, x))
            extras = torch.cat(columns, dim=1).log()
        evaluate = partial(expert, t=t, label=index, extras=extras)
        output = _add_potential_gradient(evaluate, x) if self.config.potential else evaluate(x)
        return output, scale

    def _validate_lam(self, lam: float) -> float:
        low, high = self.config.lam_range
        if low == high and lam != low:
            raise SmallFMError(f"This value network was trained for λ = {low:g} alone, not {lam}.")
        return validate_float("λ", lam, low, high)


def _add_potential_gradient(evaluate: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """Drop the first output, and add its gradient to the last d outputs, in one forward pass."""
    outputs: list[Tensor] = []

    def compute_potential(y: Tensor) -> Tensor:
        outputs.append(evaluate(y))
        return POTENTIAL_GAIN * outputs[0][:, 0]

    gradient = compute_gradient(compute_potential, x)
    heads = outputs[0][:, 1:] if gradient.requires_grad else outputs[0][:, 1:].detach()
    return heads + nn.functional.pad(gradient, (heads.shape[1] - x.shape[1], 0))


def estimate_gradient_norm[Value: (float, Tensor)](t: Value, lam: Value) -> Value:
    """Estimate |∇V| for a reward in [0, 1], to normalize the network's outputs to about 1.

    An optimal control satisfies λ|u|² (1 − t) ≲ 1, and at t = 1, ∇V is minus the reward's gradient.
    """
    return (lam / (lam / REWARD_CURVATURE + 1 - t)) ** 0.5
