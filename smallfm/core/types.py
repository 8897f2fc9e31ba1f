"""The callable signatures and coordinate conventions that all packages share."""

from collections.abc import Callable

from torch import Tensor

VIEW_HALF_WIDTH = 1.2
"""Half the side of the square that figures show. In model coordinates the data fills [−1, 1]²."""

LAM_RANGE = (0.03, 10.0)
"""The useful λ for a reward of span 1: from reward-dominated to almost uncontrolled."""

Time = float | Tensor
"""One time for the batch, or one per point with shape (n,)."""

Flow = Callable[[Tensor, Time, int | None], Tensor]
"""v(x, t, label): (n, d) → (n, d). The label None is unconditional."""

Field = Callable[[Tensor, float], Tensor]
"""f(x, t): (n, d) → (n, d). A flow or a control with its other arguments bound."""

ControlFunction = Callable[[Tensor, Time, int | None, float], Tensor]
"""u(x, t, label, λ): (n, d) → (n, d), a velocity added to the flow."""

RewardFunction = Callable[[Tensor], Tensor]
"""r(x): (n, d) → (n,)."""
