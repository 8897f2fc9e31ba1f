"""Entries that are scored or drawn side by side, and so must share one problem."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import torch

from smallfm.core.errors import SmallFMError, format_value
from smallfm.core.types import ControlFunction
from smallfm.flow.noise import sample_sobol_normal
from smallfm.flow.ode import DEFAULT_STEPS, create_time_grid
from smallfm.model.model import Model, ModelProvider

REWARD_PROBE_COUNT = 4_096
FLOW_PROBE_COUNT = 128


def resolve_entries(entries: Mapping[str, ModelProvider | ControlFunction]) -> dict[str, Model]:
    """Each entry's model. Raises unless all have the same classes, units, flow and reward."""
    models = {name: e.model for name, e in entries.items() if isinstance(e, ModelProvider)}
    if not models or not all(name in models or callable(e) for name, e in entries.items()):
        raise SmallFMError(
            "Each entry must be a pipeline or a control function, and at least one a pipeline,"
            ' which defines the problem: {"mine": control, "bundled": pipe}.'
        )
    (first_name, first), *others = models.items()
    for name, other in others:
        if differences := list(_iterate_differences(first, other)):
            raise SmallFMError(
                f"{format_value(first_name)} and {format_value(name)} have different"
                f" {' and '.join(differences)}, so they have different optima. Compare entries of"
                " one pipeline: pipe.with_wind or pipe.with_flow."
            )
    # A plain control steers the reference flow, even if the first pipeline is fine-tuned.
    untuned = replace(first, tuned_flow=None)
    return {
        name: models[name] if isinstance(entry, ModelProvider) else untuned.with_user_control(entry)
        for name, entry in entries.items()
    }


def _iterate_differences(model: Model, other: Model) -> Iterator[str]:
    if (other.data.classes, other.data.units) != (model.data.classes, model.data.units):
        yield "classes or units"
        return
    x = sample_sobol_normal(REWARD_PROBE_COUNT, model.data.dim) / 2
    flow, other_flow = model.get_flow("conditional"), other.get_flow("conditional")
    probes = x[:FLOW_PROBE_COUNT]
    if flow is not other_flow and not all(
        torch.allclose(flow(probes, t, label), other_flow(probes, t, label), atol=1e-5)
        for label in model.data.all_labels
        for t in create_time_grid(DEFAULT_STEPS)[:-1]
    ):
        yield "flows"
    if not torch.allclose(model.reward(x), other.reward(x), atol=1e-5 * model.reward.span):
        yield "rewards"
