"""Run a baseline for the tilted distribution on a pipeline, in the data's units."""

from dataclasses import dataclass
from typing import Any, cast

from torch import Tensor

from smallfm.core.errors import SmallFMError
from smallfm.core.registry import Method, get_method
from smallfm.core.seeding import create_generator
from smallfm.core.tensors import apply_per_time
from smallfm.core.torch_modes import reset_torch_modes
from smallfm.core.types import Field, Flow, Time
from smallfm.core.validation import MAX_SEED, validate_float, validate_int
from smallfm.data.dataset import Label
from smallfm.evaluation.counting import count_evaluations
from smallfm.evaluation.tilted_reference import resolve_alpha
from smallfm.model.model import Model, ModelProvider
from smallfm.model.sample_bank import is_marginal_velocity
from smallfm.model.steering import Steering

from .base import SamplingBaseline, TuningBaseline, sample_ode

MAX_SAMPLE_COUNT = 1_000_000
MAX_STRENGTH = 1e6

RunnableBaseline = SamplingBaseline[Any] | TuningBaseline[Any]


@dataclass(frozen=True, eq=False, repr=False)
class BaselineRun:
    """A baseline's points (n, d) in the data's units, with their weights (n,) or None.

    `velocity` is the fine-tuned flow (x, t, label) in the data's units, or None. It ignores its
    label, and serves the one that it was tuned for. `evaluations` counts the forward passes through
    a network for each sample, and `training_evaluations` all those before sampling.
    """

    method: str
    points: Tensor
    weights: Tensor | None
    velocity: Flow | None
    evaluations: float
    training_evaluations: int

    def __repr__(self) -> str:
        return (
            f"<BaselineRun of {self.method}: {len(self.points):,} points at {self.evaluations:g}"
            f" network evaluations each, after {self.training_evaluations:,} in training>"
        )


@reset_torch_modes()
def sample_rival(
    pipe: ModelProvider,
    rival: str,
    n: int = 2_048,
    label: Label = None,
    alpha: float | None = None,
    *,
    strength: float | None = None,
    seed: int = 0,
) -> BaselineRun:
    """n samples from a baseline that targets p · exp(r/α) / Z, trained first if it needs training.

    `rival` is best-of-n, smc, adjoint-matching, flow-grpo or soft. `strength` is N for the first,
    4 by default, and for the others a factor on r/α, 1 by default.
    """
    method = get_method(rival, "tilted", parameter="rival")
    n, seed = validate_int("n", n, 1, MAX_SAMPLE_COUNT), validate_int("seed", seed, 0, MAX_SEED)
    model = pipe.model.sampled_model
    baseline = _create_baseline(model, method, label, alpha, strength)
    generator, velocity, training_evaluations = create_generator(seed), None, 0
    if isinstance(baseline, TuningBaseline):
        with count_evaluations() as counter:
            # A different seed, so that the velocity is not sampled on its training noise.
            tuned = baseline.tune_velocity(create_generator(MAX_SEED - seed))
        velocity, training_evaluations = _to_data_units(model, tuned), counter.total
    with count_evaluations() as counter:
        if isinstance(baseline, TuningBaseline):
            x, weights = sample_ode(tuned, n, model.data.dim, generator), None
        else:
            x, weights = baseline.sample(n, generator)
    if not x.isfinite().all():
        raise SmallFMError(
            f"{method.name} produced non-finite samples with strength={baseline.config.strength:g}."
            " Decrease strength."
        )
    points = model.data.units.to_data(model.noise_scale * x)
    evaluations = counter.total / n
    return BaselineRun(method.name, points, weights, velocity, evaluations, training_evaluations)


def _create_baseline(
    model: Model, method: Method, label: Label, alpha: float | None, strength: float | None
) -> RunnableBaseline:
    """Validate the arguments, and that the flow has the coupling that `method` assumes."""
    baseline_type, overrides = cast(type[RunnableBaseline], method.implementation), {}
    if strength is not None:
        strength = validate_float("strength", strength, baseline_type.min_strength, MAX_STRENGTH)
        overrides["strength"] = int(strength) if strength.is_integer() else strength
    config = baseline_type.config_type(**overrides)
    alpha, label = resolve_alpha(model, alpha), model.data.resolve_label(label)
    is_independent = True
    if baseline_type.depends_on_coupling:
        is_independent = is_marginal_velocity(model, Steering(label))
    if method.requires_independent_coupling and not is_independent:
        raise SmallFMError(
            f"{method.name} assumes that the flow is the marginal velocity of the linear path under"
            " independent coupling, and this flow's own samples contradict that. Optimal-transport,"
            " reflowed and undertrained flows do. soft and best-of-n need no such assumption."
        )
    return baseline_type(model.problem.normalize_noise(), label, alpha, config, is_independent)


def _to_data_units(model: Model, velocity: Field) -> Flow:
    """A velocity of the normalized problem, as a flow (x, t, label) in the data's units."""
    units, scale = model.data.units, model.noise_scale

    def compute_velocity(x: Tensor, t: Time, label: Label = None) -> Tensor:
        normalized = units.to_model(units.validate_points(x)) / scale
        t = t if isinstance(t, Tensor) else float(t)
        v = apply_per_time(lambda x, t: velocity(x, min(max(t, 0.0), 1.0)), normalized, t)
        return units.vector_to_data(scale * v)

    return compute_velocity
