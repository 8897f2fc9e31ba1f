"""The value methods. Importing this package registers their implementations.

Each is `train(problem, generator, step_multiplier, config) -> ValueNetwork`, and trains on the
generator's device. The problem's noise must be N(0, I), its λ scale 1, and its flow must accept a
tensor of labels, in which `class_count` is the null label.
"""

from .dual_pinn import train_dual_pinn
from .grid import train_grid
from .naive_pinn import train_naive_pinn
from .rollout import train_rollout
from .vgg_flow import train_vgg_flow

__all__ = ["train_dual_pinn", "train_grid", "train_naive_pinn", "train_rollout", "train_vgg_flow"]
