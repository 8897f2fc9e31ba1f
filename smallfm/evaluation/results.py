"""The results of scoring: a row for each label and λ, an entry's score, and a scoreboard."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from statistics import fmean
from typing import Any

lazy from matplotlib.figure import Figure
lazy from pandas import DataFrame

lazy from smallfm.render.plots import ScoreCurve, plot_scoreboard

TABLE_CAPTION = "Captured gain, ± its standard error"


@dataclass(frozen=True)
class Row:
    """Means over the particles of one label at one λ. `label` is a class name, or None.

    J = reward_after − λ/2 · energy, and `best_j` is the best known J. `on_class` is the on-class
    rate, or None for a model that was published without its points. `distance` is from a sample to
    the uncontrolled sample of the same noise. `evaluations` counts the forward passes through a
    network for each sample. `errors` has each metric's standard error. If `converged` is false,
    the metrics of the controlled run are NaN. A gain below `resolution` is within the solver's
    error. `held_steps` is as in `Run`.
    """

    label: str | None
    lam: float
    reward_before: float
    reward_after: float
    energy: float
    j: float
    best_j: float
    on_class: float | None
    converged: bool = True
    resolution: float = 0.0
    distance: float = math.nan
    evaluations: float = math.nan
    errors: dict[str, float] = field(default_factory=dict, repr=False, hash=False)
    held_steps: int | None = None

    @property
    def captured(self) -> float:
        """The captured gain, (j − reward_before) / (best_j − reward_before)."""
        return compute_captured_gain([self])

    @property
    def beats_reference(self) -> bool:
        """Whether J exceeds the best known J by more than `resolution`."""
        return self.j > self.best_j + self.resolution


def compute_captured_gain(rows: Sequence[Row]) -> float:
    """(J − uncontrolled J) / (best known J − uncontrolled J), each averaged over `rows`.

    It is NaN if the denominator is below the rows' resolution.
    """
    best_gain = fmean(row.best_j - row.reward_before for row in rows)
    gain = fmean(row.j - row.reward_before for row in rows)
    return gain / best_gain if best_gain > rows[0].resolution else math.nan


@dataclass(frozen=True, repr=False)
class Score:
    """An entry's rows, one for each label and λ. `error` has the standard errors of `captured`."""

    rows: tuple[Row, ...]
    error: dict[float, float] = field(hash=False)

    @property
    def captured(self) -> dict[float, float]:
        """For each λ, the fraction of the best known gain in J, with J averaged over the labels."""
        return {lam: compute_captured_gain(self.get_rows(lam)) for lam in self.error}

    def get_rows(self, lam: float) -> list[Row]:
        """The rows of one λ."""
        return [row for row in self.rows if row.lam == lam]

    def as_json(self) -> dict[str, Any]:
        """The captured gains and the rows, as `smallfm evaluate --json` prints them."""
        gains = [
            {"lam": lam, "captured": gain, "error": self.error[lam]}
            for lam, gain in self.captured.items()
        ]
        return _replace_nan({"captured": gains, "rows": list(map(_to_record, self.rows))})

    def to_frame(self) -> DataFrame:
        """The rows, with a column `<metric>_error` for each standard error."""
        return Scoreboard(wind=self).to_frame().drop(columns="entry")

    def plot(self) -> Figure:
        """Captured gain against λ, and reward against the distance from uncontrolled samples."""
        return Scoreboard(wind=self).plot()

    def __repr__(self) -> str:
        return repr(Scoreboard(wind=self))

    def _repr_html_(self) -> str:
        return Scoreboard(wind=self)._repr_html_()


class Scoreboard(dict[str, Score]):
    """Each entry's score, by name. It prints as a table, with the best entry first."""

    def rank_entries(self) -> list[str]:
        """The names, by descending mean captured gain. A NaN gain counts as zero."""

        def sum_gains(name: str) -> float:
            return sum(gain for gain in self[name].captured.values() if not math.isnan(gain))

        return sorted(self, key=sum_gains, reverse=True)

    def to_frame(self) -> DataFrame:
        """A row for each entry, label and λ, with a column `<metric>_error` for each error."""
        return DataFrame(
            {"entry": name, **_to_record(row), **{f"{k}_error": v for k, v in row.errors.items()}}
            for name, score in self.items()
            for row in score.rows
        ).drop(columns="errors")

    def plot(self) -> Figure:
        """Captured gain against λ, and reward against the distance from uncontrolled samples."""
        return plot_scoreboard([_to_curve(name, self[name]) for name in self.rank_entries()])

    def __repr__(self) -> str:
        return f"{TABLE_CAPTION}\n{self._summarize().to_string()}"

    def _repr_html_(self) -> str:
        return f"<p>{TABLE_CAPTION}</p>{self._summarize().to_html()}"

    def _summarize(self) -> DataFrame:
        names = self.rank_entries()
        return DataFrame([_format_summary_cells(self[name]) for name in names], names)


def format_captured_gain(score: Score, lam: float) -> str:
    """The captured gain at `lam` with its standard error, for a table cell."""
    rows = score.get_rows(lam)
    if not all(row.converged for row in rows):
        return "not converged"
    if math.isnan(gain := compute_captured_gain(rows)):
        return "–"
    text = f"{100 * gain:.1f} ± {score.error[lam]:.1%}"
    if fmean(row.j - row.best_j for row in rows) > rows[0].resolution:
        return f"{text} (beats the reference)"
    return text


def _format_summary_cells(score: Score) -> dict[str, str]:
    evaluations = fmean(row.evaluations for row in score.rows)
    gains = {f"λ = {lam:g}": format_captured_gain(score, lam) for lam in score.error}
    held_steps = {str(row.held_steps) for row in score.rows if row.held_steps}
    solver = f"{', '.join(sorted(held_steps))} held steps" if held_steps else "ODE"
    return gains | {"evaluations": f"{evaluations:,.0f}", "solver": solver}


def _to_curve(name: str, score: Score) -> ScoreCurve:
    """The mean of the labels' standard errors of the reward bounds that of their mean."""
    lams, gains = sorted(score.error), score.captured
    groups = [score.get_rows(lam) for lam in lams]
    return ScoreCurve(
        name=str(name),
        lams=lams,
        captured=[gains[lam] for lam in lams],
        captured_errors=[score.error[lam] for lam in lams],
        distances=[fmean(row.distance for row in rows) for rows in groups],
        rewards=[fmean(row.reward_after for row in rows) for rows in groups],
        reward_errors=[fmean(row.errors["reward_after"] for row in rows) for rows in groups],
    )


def _to_record(row: Row) -> dict[str, Any]:
    return {**asdict(row), "captured": row.captured, "beats_reference": row.beats_reference}


def _replace_nan(content: Any) -> Any:
    """`content` with None in place of NaN, which JSON cannot represent."""
    if isinstance(content, dict):
        return {key: _replace_nan(value) for key, value in content.items()}
    if isinstance(content, list):
        return list(map(_replace_nan, content))
    return None if isinstance(content, float) and math.isnan(content) else content
