"""The hyperparameters shared by soft Q-learning and SAC."""

from dataclasses import dataclass

from smallfm.core.validation import MAX_SEED, validate_float, validate_int


@dataclass(frozen=True)
class RLConfig:
    """`random_steps` random actions fill the replay buffer, then each of `steps` also updates."""

    steps: int = 10_000
    alpha: float | None = None
    discount: float = 0.97
    learning_rate: float = 1e-2
    seed: int = 0
    target_update_rate: float = 0.1
    width: int = 64
    batch_size: int = 256
    random_steps: int = 200

    def __post_init__(self) -> None:
        validate_int("steps", self.steps, 1, 100_000_000)
        validate_int("seed", self.seed, 0, MAX_SEED)
        validate_float("alpha", self.alpha or 0, 0, 1e6)
        validate_float("discount", self.discount, 0, 1)
        validate_float("rate", self.learning_rate, 1e-8, 1)  # named as the option --rate
