"""The options of a training run."""

from dataclasses import dataclass

from smallfm.core.registry import get_method
from smallfm.core.torch_modes import validate_device
from smallfm.core.validation import MAX_SEED, validate_choice, validate_float, validate_int

DEFAULT_STAGES = ("base", "conditional", "value")
RECIPE_NAMES = ("default", "article")


@dataclass(frozen=True)
class Settings:
    """`recipe` and `dropout` apply to the flows, `method` to the control, `lam` to distillation.

    The field names are keys of each network's history.json, which is compared on resuming.
    """

    seed: int = 0
    quick: bool = False
    recipe: str = "default"
    dropout: float | None = None
    method: str = "grid"
    lam: float = 1.0
    device: str = "cpu"

    def __post_init__(self) -> None:
        validate_int("seed", self.seed, 0, MAX_SEED)
        validate_choice("recipe", self.recipe, RECIPE_NAMES)
        object.__setattr__(self, "method", get_method(self.method, "value").name)
        object.__setattr__(self, "device", str(validate_device(self.device)))
        validate_float("dropout", self.dropout or 0, 0, 1)
