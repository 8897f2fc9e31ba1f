"""Adapters that check a user's functions, and convert from their units to model coordinates.

Each function gets one float t and a fresh tensor, which it may modify in place.
"""

import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any
from warnings import catch_warnings, filterwarnings

import torch
from torch import Tensor, nn
from torch.nn.modules.module import register_module_forward_pre_hook

from smallfm.control.base import Control
from smallfm.control.stochastic import lock_global_state
from smallfm.core.caching import compute_once_per_run
from smallfm.core.errors import SmallFMError, format_value
from smallfm.core.tensors import apply_per_time
from smallfm.core.torch_modes import reset_torch_modes
from smallfm.core.types import ControlFunction, Flow, RewardFunction, Time
from smallfm.data.dataset import Dataset, Units

# A particle beyond this norm has diverged, and a non-finite velocity there is the solver's fault.
DIVERGED_NORM = 20.0


@dataclass(frozen=True)
class UserControl(Control):
    """u(x, t, label, λ). It may use autograd under any mode."""

    function: ControlFunction
    units: Units

    def __call__(self, x: Tensor, t: Time, label: int | None, lam: float) -> Tensor:
        return apply_per_time(partial(self._evaluate, label=label, lam=lam), x, t)

    @property
    def is_user_defined(self) -> bool:
        return True

    def _evaluate(self, x: Tensor, t: float, label: int | None, lam: float) -> Tensor:
        needs_graph = torch.is_grad_enabled() and x.requires_grad
        with reset_torch_modes(grad=True):
            u = call_user_function("control", self.function, self.units.to_data(x), t, label, lam)
        u = _validate_velocity("control", u, x, t)
        return self.units.vector_to_model(u if needs_graph else u.detach())


@dataclass(frozen=True)
class UserFlow:
    """v(x, t, label). It stays differentiable in x."""

    function: Flow
    units: Units

    def __call__(self, x: Tensor, t: Time, label: int | None = None) -> Tensor:
        return apply_per_time(partial(self._evaluate, label=label), x, t)

    def _evaluate(self, x: Tensor, t: float, label: int | None) -> Tensor:
        v = call_user_function("flow", self.function, self.units.to_data(x), t, label)
        return self.units.vector_to_model(_validate_velocity("flow", v, x, t))


@dataclass(frozen=True)
class UserReward:
    """r(x), of points in the data's units or of the images that they decode to."""

    function: RewardFunction
    data: Dataset

    def __call__(self, x: Tensor) -> Tensor:
        inputs = self.data.space.to_reward_input(x)
        values = torch.as_tensor(call_user_function("reward", self.function, inputs))
        if values.shape not in ((len(x),), (len(x), 1)):
            raise SmallFMError(
                f"The reward must return n values for n inputs, not shape {tuple(values.shape)}"
                f" for n = {len(x)}."
            )
        return values.flatten().to(x)


def call_user_function(role: str, function: Callable[..., Any], *arguments: Any) -> Any:
    """Call `function`, but raise before any layer runs whose output depends on its mode.

    A run checks its first call only, since the check keeps torch.compile from compiling.
    """
    checked_functions = compute_once_per_run("checked functions", set[int])
    if id(function) in checked_functions:
        return function(*arguments)
    if not callable(function):
        raise SmallFMError(f"The {role} must be a function, not {format_value(function)}.")
    checked_functions.add(id(function))
    thread = threading.get_ident()

    def check_layer(layer: nn.Module, _: Any) -> None:
        if threading.get_ident() == thread and (effect := _describe_training_effect(layer)):
            raise SmallFMError(
                f"The {role} calls a {type(layer).__name__} in training mode, which {effect}."
                " smallfm assumes a fixed function of each sample: call .eval() on the network."
            )

    with lock_global_state(), ExitStack() as stack:
        # Nothing is compiled before the compiler is imported, and importing it takes a second.
        if "torch._dynamo" in sys.modules:
            stack.enter_context(torch.compiler.set_stance("force_eager"))
            stack.enter_context(catch_warnings())
            filterwarnings("ignore", "Using `torch.compile.*global hooks")
        stack.enter_context(register_module_forward_pre_hook(check_layer))
        return function(*arguments)


def _describe_training_effect(layer: nn.Module) -> str | None:
    if not layer.training:
        return None
    if isinstance(layer, nn.modules.batchnorm._BatchNorm):
        return "normalizes by the batch's statistics and overwrites its running statistics"
    if isinstance(layer, nn.modules.batchnorm._NormBase) and layer.track_running_stats:
        return "overwrites its running statistics"
    if isinstance(layer, nn.modules.dropout._DropoutNd) and layer.p > 0:
        return "drops activations at random"
    return None


def _validate_velocity(role: str, velocity: Any, x: Tensor, t: float) -> Tensor:
    if (velocity := torch.as_tensor(velocity)).shape != x.shape:
        raise SmallFMError(
            f"The {role} must return x's shape {tuple(x.shape)}, not {tuple(velocity.shape)}."
        )
    is_finite = velocity.isfinite()
    if not is_finite.all() and not is_finite[x.norm(dim=1) < DIVERGED_NORM].all():
        raise SmallFMError(f"The {role} is NaN or infinite at t = {t:.3g}.")
    return velocity.to(x)
