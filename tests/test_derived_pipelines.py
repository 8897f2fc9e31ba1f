"""Pipelines made by `with_flow`, `with_wind` and `with_rival`, beside their parent."""

import pytest
import torch
from torch.testing import assert_close

from smallfm import Pipeline, compare, sample_rival
from smallfm.evaluation import scores
from smallfm.flow.noise import sample_normal
from tests.support.gaussians import (
    compute_independent_velocity,
    create_gaussian_pipeline,
)
from tests.support.helpers import expect_error


def compute_shifted_velocity(x, t, label):
    """The marginal velocity to N(SHIFT, I/4)."""
    return SHIFT + compute_independent_velocity(x - t * SHIFT, t)


def compute_constant_control(x, t, label, lam):
    return torch.tensor([0.0, 0.3]).expand_as(x)


@pytest.fixture
def tuned():
    return create_gaussian_pipeline().with_flow(compute_shifted_velocity)


@pytest.fixture
def standalone():
    """The same flow as the base of its own pipeline, with the same units."""
    return create_gaussian_pipeline(flow=compute_shifted_velocity)


@pytest.mark.parametrize(
    "sample",
    [
        lambda pipe: pipe.sample(64, alpha=0.5),
        lambda pipe: pipe.sample(64, lam=1, wind=compute_constant_control),
        lambda pipe: pipe.with_wind(compute_constant_control).sample(64),
        lambda pipe: pipe.with_rival("denoised").sample(64, lam=1),
        lambda pipe: sample_rival(pipe, "smc", 64, alpha=0.5),
    ],
)
def test_every_control_steers_the_tuned_flow(sample, tuned, standalone):
    assert_close(sample(tuned).points, sample(standalone).points, atol=0.01, rtol=0)


def test_a_tuned_flow_and_its_control_are_charged_together():
    pipe = create_gaussian_pipeline()
    tuned = pipe.with_flow(lambda x, t, label: compute_independent_velocity(x, t) + 0.5)
    opposed = tuned.sample(8, lam=1, wind=lambda x, *_: 0 * x - 0.5)
    assert opposed.energy.max() < 1e-6
    held = tuned.with_rival("reward-gradient", strength=0).sample(8, lam=1)
    assert_close(held.energy, tuned.sample(8).energy, rtol=1e-3, atol=0)


SHIFT = torch.tensor([2.0, 0.0])


def test_velocity_plus_control_counts_the_tuning_once(tuned):
    x = sample_normal(5, 2, 0)
    assert_close(
        tuned.velocity(x, 0.3) + tuned.wind(x, 0.3, None, 1), compute_shifted_velocity(x, 0.3, None)
    )
    steered = tuned.with_wind(compute_constant_control)
    assert_close(steered.wind(x, 0.3, None, 1), compute_constant_control(x, 0.3, None, 1))


def test_classifier_free_guidance_mixes_the_tuned_flow(pipe):
    def compute_velocity(x, t, label):
        return pipe.velocity(x, t, label) + (label is not None)

    run = pipe.with_flow(compute_velocity).sample(8, 3, guidance=2.5, steps=1)
    x = run.path[0]
    assert_close(run.points, x + compute_velocity(x, 0, None).lerp(compute_velocity(x, 0, 3), 2.5))


def test_rescale_is_refused_for_a_tuned_flow(tuned):
    with expect_error("rescale has no effect"):
        tuned.sample(4, lam=2, rescale=True)


def test_a_plain_entry_steers_the_reference_flow(tuned):
    board = compare({"tuned": tuned, "none": lambda x, *_: 0 * x}, lams=[1], particles=4)
    assert board["none"].rows[0].energy == 0


def test_default_lams_do_not_depend_on_the_order_of_entries(monkeypatch):
    fashion, requested = Pipeline.from_pretrained("fashion"), []

    def record_lams(model, label, lams, *_):
        requested.append(lams)
        raise InterruptedError

    monkeypatch.setattr(scores, "run_trials", record_lams)
    entries = [("mine", lambda x, *_: 0 * x), ("bundled", fashion)]
    for order in (entries, entries[::-1], [("baseline", fashion.with_rival("denoised"))]):
        with pytest.raises(InterruptedError):
            compare(dict(order))
    assert requested[0] == requested[1] == requested[2]
    assert (requested[0][0], requested[0][-1]) == fashion.lam_range


@pytest.mark.parametrize("source", [None, "fashion"])
def test_moving_a_pipeline_leaves_its_relatives_where_they_are(source):
    parent = Pipeline.from_pretrained(source)
    expected = parent.sample(4, 3, 0.1, steps=4)
    derived = parent.with_rival("denoised").to("meta")
    assert_close(parent.sample(4, 3, 0.1, steps=4).reward, expected.reward)
    assert derived.model.control.problem.flow is derived.model.flow
    assert all(weight.is_meta for weight in derived.model.flow.parameters())
    sibling = parent.with_rival("denoised")
    parent.to("meta")
    assert sibling.sample(4, 3, 0.1, steps=4).reward.isfinite().all()


@pytest.mark.parametrize(("t", "nearest"), [(-0.11, 0.0), (3.0, 1.0)])
def test_a_time_outside_the_range_is_alike_as_a_float_and_as_a_tensor(pipe, t, nearest):
    x = sample_normal(4, 2, 0)
    for form in (t, torch.tensor(t), torch.full((4,), t)):
        assert_close(pipe.velocity(x, form, 3), pipe.velocity(x, nearest, 3), atol=1e-4, rtol=0)
