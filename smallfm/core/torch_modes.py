"""Isolation from the caller's global torch modes, and device validation."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch

from smallfm.core.errors import SmallFMError, format_value, get_first_line


@contextmanager
def reset_torch_modes(grad: bool = False) -> Iterator[None]:
    """Disable inference mode, CPU autocast and the default device, and set grad mode to `grad`."""
    with ExitStack() as stack:
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.set_grad_enabled(grad))
        stack.enter_context(torch.autocast("cpu", enabled=False))
        if torch.get_default_device().type != "cpu":
            stack.enter_context(torch.device("cpu"))
        yield


@contextmanager
def use_float32() -> Iterator[None]:
    """Set torch's default dtype, which is process-wide, to float32 within the block."""
    previous_dtype = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        yield
    finally:
        torch.set_default_dtype(previous_dtype)


def validate_device(device: str | torch.device) -> torch.device:
    """Return `device` with its index resolved, if it is available."""
    try:
        # CUDA loads its linear algebra library on first use, which fails in concurrent threads.
        return torch.eye(1, device=device).inverse().device
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        raise SmallFMError(
            f"Cannot use the device {format_value(device)}: {get_first_line(error)}"
        ) from error
