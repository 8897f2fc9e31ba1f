"""The off-class rate: the fraction of samples that end away from their class."""

from statistics import fmean

from torch import Tensor

from smallfm.core.torch_modes import reset_torch_modes
from smallfm.data.neighbours import can_find_off_class, find_off_class
from smallfm.model.dynamics import simulate
from smallfm.model.model import Model
from smallfm.model.steering import Steering


def compute_off_class_rate(model: Model, x: Tensor, label: int | None) -> float | None:
    """The rate among samples x (n, d), or None if the model has no rows to measure it by."""
    if not can_find_off_class(model.data):
        return None
    return float(find_off_class(model.data, x, label).float().mean())


@reset_torch_modes()
def measure_off_class_rates(model: Model, particle_count: int = 5_000) -> dict[str, float | None]:
    """The uncontrolled rates: the mean over the classes, the null label's and the base flow's."""
    if not can_find_off_class(model.data):
        return dict.fromkeys(("classes", "null", "base"))
    x0 = model.sample_noise(particle_count, 0)

    def measure_rate(label: int | None, stage: str = "conditional") -> float | None:
        samples = simulate(model, Steering(label, stage=stage), x0).path[-1]
        return compute_off_class_rate(model, samples, label)

    labels = model.data.all_labels[:-1] if model.flow else []
    class_rates = [rate for label in labels if (rate := measure_rate(label)) is not None]
    return {
        "classes": fmean(class_rates) if class_rates else None,
        "null": measure_rate(None) if model.flow else None,
        "base": measure_rate(None, "base") if model.base else None,
    }
