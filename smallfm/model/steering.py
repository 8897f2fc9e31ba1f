"""The options that determine a run's dynamics, defined once for Python, scenes and the command."""

from dataclasses import dataclass, field, fields, replace
from typing import Any

from smallfm.core.validation import to_python_scalar

FLOW_STAGES = ("base", "conditional", "distilled")
MAX_GUIDANCE = 10.0


def create_option(default: Any, help_text: str) -> Any:
    """A dataclass field that is also an option of the command."""
    return field(default=default, metadata={"help": help_text})


@dataclass(frozen=True)
class Steering:
    """Which flow transports the particles, and which control acts on them."""

    label: int | str | None = create_option(None, "A class's name or index. [default: all classes]")
    lam: float | None = create_option(None, "The regularization weight λ. [default: no control]")
    alpha: float | None = create_option(
        None, "Steer to the tilted distribution p · exp(r/α), in place of the λ control."
    )
    stage: str = create_option("conditional", "The flow: base, conditional or distilled.")
    guidance: float = create_option(
        1.0, "Classifier-free guidance w: v(null) + w (v(label) − v(null))."
    )
    rescale: bool = create_option(False, "Use the control at the default λ₀, times λ₀/λ.")

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            object.__setattr__(self, name, to_python_scalar(value))

    @property
    def steering(self) -> Steering:
        """These options alone, without those that a subclass adds."""
        return Steering(*(getattr(self, option.name) for option in fields(Steering)))

    @property
    def uncontrolled(self) -> Steering:
        """The same flow with no control."""
        return replace(self.steering, lam=None, alpha=None, rescale=False)
