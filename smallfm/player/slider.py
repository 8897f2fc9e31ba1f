"""Slider values. Each is a string, so that Python and JavaScript compare them exactly."""

from smallfm.model.model import Model

UNCONTROLLED = "none"
MANTISSAS = (1, 1.25, 1.6, 2, 2.5, 3, 4, 5, 6.3, 8)  # ten per decade, about uniform in log λ


def list_lam_values(model: Model, *extra: float | None) -> list[str]:
    """The λ slider's values in ascending order, followed by `UNCONTROLLED`."""
    lams = list_values_between(*model.lam_range, *extra) if model.has_control else []
    return [*lams, UNCONTROLLED]


def list_values_between(low: float, high: float, *extra: float | None) -> list[str]:
    """`low`, `high`, the round numbers between them and `extra`, in ascending order."""
    candidates = (
        float(f"{mantissa}e{exponent}") for exponent in range(-30, 30) for mantissa in MANTISSAS
    )
    values = {low, high, *(x for x in candidates if low < x < high), *filter(None, extra)}
    return list(dict.fromkeys(map(format_slider_value, sorted(values))))


def select_initial_lam(model: Model) -> str:
    """The slider value nearest to the model's default λ."""
    lams = list_lam_values(model)[:-1]
    return min(lams, key=lambda lam: abs(float(lam) - model.default_lam), default=UNCONTROLLED)


def format_slider_value(value: float | None) -> str:
    return UNCONTROLLED if value is None else f"{value:.9g}"


def parse_lam(slider_value: str) -> float | None:
    return None if slider_value == UNCONTROLLED else float(slider_value)
