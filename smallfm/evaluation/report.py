"""A model's scores, as tables in the terminal."""

import math

from rich import box
from rich.console import Console
from rich.table import Table

from smallfm.evaluation.results import Score, format_captured_gain
from smallfm.model.model import Model

HEADINGS = ("label", "λ", "reward before", "after", "energy", "J", "captured", "on class")
OFF_CLASS_RATE_TITLES = {"classes": "mean over classes", "null": "null label", "base": "base flow"}


def format_percent(fraction: float | None) -> str:
    """A percentage with one decimal, or a dash for None and NaN."""
    return "–" if fraction is None or math.isnan(fraction) else f"{fraction:.1%}"


def print_report(
    model: Model, score: Score | None, off_class_rates: dict[str, float | None]
) -> None:
    """Print the control's score, if there is one, and the off-class rates of the flows."""
    console = Console(markup=False, highlight=False, emoji=False)
    console.print(f"Scores of {model.name} ({model.describe_control()})")
    if score:
        table = Table(*HEADINGS, box=box.SIMPLE_HEAD)
        for row in score.rows:
            means = (f"{x:.3f}" for x in (row.reward_before, row.reward_after, row.energy, row.j))
            label = "(null)" if row.label is None else row.label
            cells = (*means, format_percent(row.captured), format_percent(row.on_class))
            table.add_row(label, f"{row.lam:g}", *(cells if row.converged else ["not converged"]))
        console.print(table)
        gains = (f"{format_captured_gain(score, lam)} at λ = {lam:g}" for lam in score.error)
        console.print(f"Captured gain over all labels: {', '.join(gains)}")
    rates = (
        f"{OFF_CLASS_RATE_TITLES[key]} {format_percent(rate)}"
        for key, rate in off_class_rates.items()
    )
    console.print(f"Off-class rate without control: {', '.join(rates)}")
