"""Support for calling a module with an input of another dtype or device."""

from torch import Tensor


def cast_like(weight: Tensor, x: Tensor) -> Tensor:
    """Return `weight` itself, or a differentiable copy if x has another dtype or device.

    The module is never modified, so concurrent threads and pipelines can share it.
    """
    return weight if weight.dtype == x.dtype and weight.device == x.device else weight.to(x)
