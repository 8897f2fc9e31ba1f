"""Flow matching and its alignment, made visible. Names load on first use, and torch with them."""

from pathlib import Path

lazy from .control.grid import GridWind
lazy from .core.errors import SmallFMError
lazy from .data.arrays import from_arrays
lazy from .data.tables import from_table
lazy from .evaluation.samples import evaluate_samples
lazy from .evaluation.scores import compare, evaluate
lazy from .flow.closed_form import PointFlow
lazy from .model.pretrained import BaseFlow, ConditionalFlow, ValueNet
lazy from .model.sampling import Run
lazy from .pipeline import Pipeline
lazy from .rewards.preferences import fit_preferences
lazy from .training.baselines.run import sample_rival

# An install has smallfm/training. A checkout has that directory beside this package.
if (Path(__file__).parents[1] / "training" / "baselines").is_dir():
    __path__.append(str(Path(__file__).parents[1]))

__all__ = [
    "BaseFlow",
    "ConditionalFlow",
    "GridWind",
    "Pipeline",
    "PointFlow",
    "Run",
    "SmallFMError",
    "ValueNet",
    "compare",
    "evaluate",
    "evaluate_samples",
    "fit_preferences",
    "from_arrays",
    "from_table",
    "sample_rival",
]
__version__ = "0.1.0"
