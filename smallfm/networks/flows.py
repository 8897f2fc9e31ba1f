"""The unconditional and the class-conditional velocity networks."""

from dataclasses import dataclass, replace
from typing import Self

from torch import Tensor

from smallfm.core.types import Time
from smallfm.networks.base import Network, NetworkConfig
from smallfm.networks.perceptron import Perceptron


@dataclass(frozen=True)
class FlowConfig(NetworkConfig):
    """`distilled_lam` is the λ of the control that was distilled into the flow, if any."""

    distilled_lam: float | None = None


class BaseFlowNetwork(Network):
    """v(x, t) ≈ E[x₁ − x₀ | x_t = x], where x_t = (1 − t) x₀ + t x₁ and x₀ ~ N(0, I)."""

    config: FlowConfig
    config_type = FlowConfig
    default_stage = "base"

    def __init__(self, config: FlowConfig = FlowConfig()) -> None:
        super().__init__(config)
        self.perceptron = Perceptron(config.shape, config.dim, config.dim)

    def forward(self, x: Tensor, t: Time, label: int | Tensor | None = None) -> Tensor:
        """Map x (n, d) and t (a float or (n,)) to v (n, d). `label` is ignored."""
        return self.perceptron(x, t)


class ConditionalFlowNetwork(Network):
    """v(x, t, label) ≈ E[x₁ − x₀ | x_t = x, label]. The label None is unconditional."""

    config: FlowConfig
    config_type = FlowConfig
    default_stage = "conditional"

    def __init__(self, config: FlowConfig = FlowConfig()) -> None:
        super().__init__(config)
        self.perceptron = Perceptron(config.shape, config.dim, config.dim, config.classes + 1)

    @classmethod
    def from_base(cls, base: BaseFlowNetwork, class_count: int) -> Self:
        """Create a flow that equals `base` for every label, as the start of fine-tuning."""
        flow = cls(replace(base.config, classes=class_count))
        flow.load_state_dict(flow.state_dict() | base.state_dict())
        return flow

    @property
    def stage(self) -> str:
        return "conditional" if self.config.distilled_lam is None else "distilled"

    def forward(self, x: Tensor, t: Time, label: int | Tensor | None = None) -> Tensor:
        """Map x (n, d), t (a float or (n,)) and label (an index, None or (n,)) to v (n, d)."""
        return self.perceptron(x, t, self.get_label_index(label))
