"""From a model and steering options to the dynamics of a run."""

from dataclasses import replace
from typing import Any

from torch import Tensor

from smallfm.control.learned import rescale_control
from smallfm.control.stochastic import SeededControl
from smallfm.core.errors import SmallFMError
from smallfm.core.types import Field
from smallfm.flow.adaptive import Trajectory
from smallfm.model.integration import Dynamics, create_uncontrolled_dynamics
from smallfm.model.model import Model
from smallfm.model.sample_bank import create_soft_field
from smallfm.model.steering import Steering


def create_dynamics(model: Model, steering: Steering, seed: int | None = 0) -> Dynamics:
    """Validate `steering`, and bind its fields. `seed` is for a user's stochastic control."""
    dynamics = create_uncontrolled_dynamics(model, steering)
    if steering.lam is None and steering.alpha is None:
        return dynamics
    if steering.lam is not None and steering.alpha is not None:
        raise SmallFMError("Give lam or alpha, not both: they select different controls.")
    if steering.stage != "conditional" and (steering.alpha is None or model.tuned_flow):
        raise SmallFMError(
            f"A control fits only the conditional flow, not stage={steering.stage!r}."
        )
    if model.tuned_flow:
        reference = dynamics.flow
        tuned = create_uncontrolled_dynamics(model.sampled_model, steering).flow
        dynamics = replace(
            dynamics, correction=lambda x, t: tuned(x, t) - reference(x, t), is_smooth=False
        )
    if steering.alpha is not None:
        return replace(dynamics, control=create_soft_field(model.sampled_model, steering))
    lam, label = model.validate_lam(steering.lam), model.data.resolve_label(steering.label)
    if (control := model.control) is None:
        if steering.rescale:
            raise SmallFMError("rescale has no effect on a fine-tuned flow, which takes no lam.")
        return replace(dynamics, lam=lam)
    control.validate(label)
    function = rescale_control(control, model.default_lam) if steering.rescale else control

    def evaluate_control(x: Tensor, t: float) -> Tensor:
        return function(x, t, label, lam)

    field: Field = evaluate_control
    if control.is_user_defined and seed is not None:
        field = SeededControl(evaluate_control, seed)
    return replace(
        dynamics,
        lam=lam,
        control=field,
        held_steps=control.held_steps,
        is_smooth=dynamics.is_smooth and control.network is not None,
        is_rescaled=steering.rescale or control.is_rescaled,
    )


def create_fields(model: Model, steering: Steering, seed: int = 0) -> tuple[Field, Field | None]:
    """The flow and the total control, if there is one, as functions of (x, t)."""
    dynamics = create_dynamics(model, steering, seed)
    return dynamics.flow, dynamics.total_control


def simulate(model: Model, steering: Steering, x0: Tensor, seed: int = 0) -> Trajectory:
    """Integrate from x0 (n, d) to t = 1. `seed` is for a user's stochastic control."""
    return create_dynamics(model, steering, seed).integrate(x0)


def resolve_default_lam(model: Model, lam: Any, alpha: float | None = None) -> Any:
    """A fine-tuned flow is sampled with no `lam`, and is then charged at the default λ."""
    return model.default_lam if lam is None and alpha is None and model.tuned_flow else lam
