"""Full trainings on the Datasaurus and Palmer penguins tables."""

from statistics import fmean

import pytest

from smallfm import evaluate, from_table
from smallfm.training import train
from tests.support.own_data import PUBLIC_TABLES, measure_sample_quality

pytestmark = pytest.mark.slow


def test_datasaurus_flow_matches_every_class(shared_data, tmp_path):
    data = from_table(shared_data / "DatasaurusDozen-Long.tsv")
    pipe = train(tmp_path, data, stages=["base", "conditional"])
    qualities = [measure_sample_quality(pipe, label) for label in range(13)]
    assert qualities[0].off_class_rate <= 0.08
    assert fmean(quality.off_class_rate for quality in qualities) <= 0.05
    assert max(quality.distance_ratio for quality in qualities) <= 0.5


def test_penguin_model_generalizes_and_has_near_optimal_control(shared_data, tmp_path):
    pipe = train(tmp_path, from_table(shared_data / "penguins.csv", *PUBLIC_TABLES["penguins.csv"]))
    qualities = [measure_sample_quality(pipe, label) for label in range(3)]
    assert max(quality.copy_rate for quality in qualities) <= 0.12
    assert max(quality.distance_ratio for quality in qualities) <= 0.5
    assert min(evaluate(pipe, lams=[0.1, 1, 10]).captured.values()) >= 0.95
