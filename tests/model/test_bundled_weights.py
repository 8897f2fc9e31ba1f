"""The bundled weights meet the figures that the docs give for them."""

from functools import cache

import pytest

from smallfm import evaluate, hub
from smallfm.model.off_class import measure_off_class_rates
from smallfm.training.publishing.card import render_card
from tests.support.helpers import read_visible_files
from tests.support.measures import (
    compare_with_reweighting,
    compute_control_cosines,
    compute_kolmogorov_distance,
    compute_median_cosine,
    measure_value_agreement,
)

LABELS = [*range(7), None]


def parse_card_figures(card):
    cells = (cell.strip(" %") for cell in card.split("## Results")[1].split("|"))
    return [float(cell) for cell in cells if cell.replace(".", "").isdigit()]


def read_bundled_card():
    return (hub.BUNDLED / hub.CARD).read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def sample_uncontrolled(pipe):
    return cache(lambda label: pipe.sample(5_000, label, path=False))


@pytest.mark.integration
def test_off_class_rates_are_low(pipe):
    rates = measure_off_class_rates(pipe.model)
    assert rates["classes"] <= 0.006
    assert max(rates["null"], rates["base"]) <= 0.015


@pytest.mark.parametrize("label", LABELS)
def test_samples_cover_their_arc_uniformly(sample_uncontrolled, label):
    assert compute_kolmogorov_distance(sample_uncontrolled(label).points, label) <= 0.05


@pytest.mark.parametrize("label", LABELS)
def test_control_raises_the_mean_reward(pipe, sample_uncontrolled, label):
    reward_before = sample_uncontrolled(label).reward[:500].mean()
    assert pipe.sample(500, label, 1.0).reward.mean() > reward_before + 0.03


@pytest.mark.parametrize("label", [2, None])
@pytest.mark.parametrize("lam", [0.03, 0.7, 10.0])
def test_value_is_consistent_with_the_control_and_its_objective(pipe, label, lam):
    cosine, value_error = measure_value_agreement(pipe, label, lam, 256)
    assert cosine >= 0.95
    assert abs(value_error) <= 0.02


@pytest.mark.integration
def test_control_matches_the_hjb_solution_over_the_view(pipe):
    cosines = compute_control_cosines(pipe, 5, [0.05, 2.0], [0.1, 0.5, 0.8, 0.93, 0.98])
    for by_time in cosines.values():
        assert compute_median_cosine(by_time) >= 0.9
        assert compute_median_cosine(by_time, after=0.9) >= 0.9


@pytest.mark.integration
def test_small_lam_trades_on_class_rate_for_reward(pipe):
    small, large = evaluate(pipe, lams=[0.04, 2.0], labels=[4], particles=128).rows
    assert small.on_class < 0.1 < 0.9 < large.on_class
    assert small.reward_after > large.reward_after + 0.2
    assert min(small.captured, large.captured) >= 0.97


@pytest.mark.integration
@pytest.mark.parametrize(("label", "alpha"), [(None, 0.1), (3, 0.3)])
def test_soft_steering_matches_importance_weighting(pipe, label, alpha):
    reward_error, distance, off_class_rate = compare_with_reweighting(pipe, label, alpha, 3_000)
    assert reward_error <= 0.015
    assert distance <= 0.02
    assert off_class_rate <= 0.02


def test_directory_is_at_most_four_megabytes():
    assert sum(map(len, read_visible_files(hub.BUNDLED).values())) <= 4_000_000


def test_card_gives_the_training_command():
    assert "\nsmallfm-train all FOLDER\n" in read_bundled_card()


@pytest.mark.integration
def test_card_figures_are_current(pipe):
    figures = parse_card_figures(read_bundled_card())
    assert len(figures) == 39
    expected = parse_card_figures(render_card(pipe.model))
    assert figures == pytest.approx(expected, rel=0.02, abs=0.002)


@pytest.mark.slow
def test_control_is_within_two_percent_of_the_best_known(pipe):
    score = evaluate(pipe, lams=[0.03, 0.1, 0.3, 0.55, 1, 3, 5.5, 10], particles=512)
    assert min(score.captured.values()) >= 0.98
    assert min(row.captured for row in score.rows) >= 0.9
