"""The one registry of alignment methods.

It declares what sampling, the commands and the figures need to know of each method, and imports no
torch. The package that implements a method attaches its function with `register_method`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from smallfm.core.errors import SmallFMError
from smallfm.core.validation import validate_choice

type MethodKind = Literal["value", "guidance", "tilted"]

_implementations: dict[str, Callable[..., Any]] = {}


@dataclass(frozen=True)
class Method:
    """A "value" method trains a value network, and a "guidance" method needs no training.

    Both maximize J. A "tilted" method samples p · exp(r/α) / Z.

    The value network has the heads `has_value` and `has_gradient`. Without `takes_lam` it is
    trained for one λ. With `is_residual` it is a correction to the reward's gradient.
    A guidance method's default strength is λ / (λ + `saturation_lam` · the reward's span).
    """

    name: str
    title: str
    kind: MethodKind
    has_value: bool = False
    has_gradient: bool = True
    takes_lam: bool = False
    network_per_label: bool = False
    is_residual: bool = False
    requires_grid: bool = False
    saturation_lam: float = 0.0
    differentiates_flow: bool = True
    requires_independent_coupling: bool = False

    @property
    def objective(self) -> Literal["J", "tilted"]:
        return "tilted" if self.kind == "tilted" else "J"

    @property
    def implementation(self) -> Callable[..., Any]:
        """Available once the package that implements this kind of method has been imported."""
        if self.name not in _implementations:
            raise LookupError(f"No function is under @register_method({self.name!r}).")
        return _implementations[self.name]


METHODS = {
    method.name: method
    for method in (
        Method("dual-pinn", "dual PINN", "value", has_value=True),
        Method(
            "grid",
            "grid",
            "value",
            has_value=True,
            takes_lam=True,
            network_per_label=True,
            requires_grid=True,
        ),
        Method("naive-pinn", "naive PINN", "value", has_value=True, has_gradient=False),
        Method("rollout", "rollout", "value", takes_lam=True),
        Method("vgg-flow", "VGG-Flow", "value", is_residual=True),
        Method(
            "reward-gradient",
            "reward gradient",
            "guidance",
            saturation_lam=30.0,
            differentiates_flow=False,
        ),
        Method("denoised", "DPS", "guidance", saturation_lam=0.3),
        Method("look-ahead", "D-Flow", "guidance", saturation_lam=0.3),
        Method("best-of-n", "best-of-N", "tilted"),
        Method("smc", "sequential Monte Carlo", "tilted", requires_independent_coupling=True),
        Method(
            "adjoint-matching", "Adjoint Matching", "tilted", requires_independent_coupling=True
        ),
        Method("flow-grpo", "Flow-GRPO", "tilted", requires_independent_coupling=True),
        Method("soft", "soft steering", "tilted"),
    )
}


def list_methods(kind: MethodKind | None = None) -> list[str]:
    return [name for name, method in METHODS.items() if kind in (None, method.kind)]


def get_method(name: Any, kind: MethodKind | None = None, parameter: str = "method") -> Method:
    """The method called `name`, in which underscores count as hyphens."""
    names = list_methods(kind)
    if isinstance(name, str) and name.replace("_", "-") in names:
        name = name.replace("_", "-")
    try:
        return METHODS[validate_choice(parameter, name, names)]
    except SmallFMError as error:
        titles = ", ".join(METHODS[choice].title for choice in names)
        raise SmallFMError(f"{error} In that order, they are {titles}.", error.key) from None


def register_method[Function: Callable[..., Any]](name: str) -> Callable[[Function], Function]:
    """A decorator that makes a function the implementation of the method `name`."""

    def register(function: Function) -> Function:
        if name not in METHODS:
            raise LookupError(f"Add Method({name!r}, ...) to METHODS before registering it.")
        # A checkout can import `training` under two names, and then registers a function twice.
        if _implementations.get(name, function).__name__ != function.__name__:
            raise ValueError(f"The method {name!r} already has an implementation.")
        _implementations[name] = function
        return function

    return register
