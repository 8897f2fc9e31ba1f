"""A model's parts, all in model coordinates."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

from torch import Tensor

from smallfm import hub
from smallfm.control.adapters import UserControl
from smallfm.control.base import Control
from smallfm.control.problem import AlignmentProblem
from smallfm.core.errors import SmallFMError
from smallfm.core.types import LAM_RANGE, ControlFunction, Flow, Time
from smallfm.core.validation import validate_choice, validate_float
from smallfm.data.dataset import Dataset
from smallfm.flow.noise import sample_normal
from smallfm.model.steering import FLOW_STAGES
from smallfm.networks.value import ValueNetwork
from smallfm.rewards.base import Reward

UNRESTRICTED_LAM_RANGE = (1e-12, 1e12)


@dataclass(frozen=True, eq=False)
class Model:
    """A stage that is not trained yet is None.

    `name` says where the model came from, `source` holds the options of a command that would load
    it again, `training` describes its training data, and `credit` that data's authors.
    `lam_scale` is the `default_lam` of a value network that another control has replaced.
    `tuned_flow` is a fine-tuned flow, whose reference flow is `flow`.
    """

    data: Dataset
    reward: Reward
    flow: Flow | None = None
    control: Control | None = None
    base: Flow | None = None
    distilled: Flow | None = None
    name: str = "an unsaved model"
    source: dict[str, str] = field(default_factory=dict)
    training: dict[str, Any] = field(default_factory=dict)
    noise_scale: float = 1.0
    lam_scale: float | None = None
    tuned_flow: Flow | None = None
    credit: str = ""

    @property
    def problem(self) -> AlignmentProblem:
        """The alignment problem of the conditional flow."""
        flow, data = self.get_flow("conditional"), self.data
        return AlignmentProblem(
            flow, self.reward, data.dim, len(data.classes), self.default_lam, self.noise_scale
        )

    @property
    def has_control(self) -> bool:
        """Whether a λ steers it, by a control or by a fine-tuned flow."""
        return self.control is not None or self.tuned_flow is not None

    @property
    def value_network(self) -> ValueNetwork | None:
        return self.control.network if self.control else None

    @property
    def sampled_model(self) -> Model:
        """The model whose flow is the fine-tuned one, if there is one, and otherwise this model."""
        if self.tuned_flow is None:
            return self
        return replace(self, flow=self.tuned_flow, tuned_flow=None)

    @property
    def default_lam(self) -> float:
        """The λ of which `LAM_RANGE` gives the multiples. In 2-D it is the reward's span."""
        if network := self.value_network:
            return network.config.reward_span
        return self.lam_scale or self.reward.span

    @property
    def lam_range(self) -> tuple[float, float]:
        """The control's own range of λ, or else the default range for this reward."""
        if self.control and self.control.lam_range:
            return self.control.lam_range
        return LAM_RANGE[0] * self.default_lam, LAM_RANGE[1] * self.default_lam

    def sample_noise(self, n: int, seed: int) -> Tensor:
        """x₀, (n, d): N(0, I), unless the flow was trained in other units."""
        return self.noise_scale * sample_normal(n, self.data.dim, seed)

    def get_part(self, stage: str) -> Any:
        """What `stage` trains. If that is missing, the error says how to train it."""
        description = hub.STAGES[stage]
        if (part := getattr(self, description.part)) is None:
            raise SmallFMError(
                f"The {description.title} of {self.name} is not trained yet."
                f" `smallfm-train {description.command}` trains it."
            )
        return part

    def get_flow(self, stage: str) -> Flow:
        return self.get_part(validate_choice("stage", stage, FLOW_STAGES))

    def validate_lam(self, lam: Any) -> float:
        """`lam` as a float, if the model has a control that supports it."""
        control = self.control if self.tuned_flow else self.get_part("value")
        low, high = (control and control.lam_range) or UNRESTRICTED_LAM_RANGE
        return validate_float("Invalid lam: λ", lam, low, high)

    def compute_value(self, x: Tensor, t: Time, label: int | None, lam: float) -> Tensor:
        """The cost-to-go V at x (n, d), as (n,), if the control has one."""
        lam = self.validate_lam(lam)
        if self.control is None:
            raise SmallFMError("A fine-tuned flow is a plain function, so it has no value V.")
        return self.control.compute_value(x, t, label, lam)

    def describe_control(self) -> str:
        if self.control:
            return self.control.describe()
        return "a fine-tuned flow" if self.tuned_flow else "no wind yet"

    def replace_control(self, control: Control | None) -> Model:
        """The same problem, with the same scale of λ, under another control."""
        lam_scale = self.default_lam if self.value_network else self.lam_scale
        return replace(self, control=control, lam_scale=lam_scale)

    def with_user_control(self, function: ControlFunction) -> Model:
        """This model under a user's control, which works in the data's units."""
        return self.replace_control(UserControl(function, self.data.units))

    def reset_reward_bounds(self) -> Model:
        """A copy that measures a user's reward again, since a closure may have changed."""
        if (reward := self.reward.reset_bounds()) is self.reward:
            return self
        control = self.control.replace_reward(reward) if self.control else None
        return replace(self, reward=reward, control=control)


class ModelProvider:
    """A pipeline, as the layers below `Pipeline` know it."""

    _model: Model

    @classmethod
    def from_model(cls, model: Model) -> Self:
        """The pipeline around a `Model`."""
        provider = cls.__new__(cls)
        provider._model = model
        return provider

    @property
    def model(self) -> Model:
        """The parts. Read it once in each call: every access measures a user's reward again."""
        return self._model.reset_reward_bounds()
