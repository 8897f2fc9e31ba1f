import math

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from smallfm import GridWind, Pipeline, PointFlow, evaluate, from_arrays
from smallfm.core.tensors import compute_gradient
from smallfm.data.dataset import Dataset, Units
from smallfm.flow.noise import sample_normal
from smallfm.model import sampling
from smallfm.rewards.bumps import Bumps
from tests.support.helpers import expect_error


def test_a_run_has_its_shapes_and_no_control_has_zero_energy(pipe):
    run = pipe.sample(10, label=3, steps=7)
    assert (run.points.shape, run.path.shape, run.reward.shape) == ((10, 2), (8, 10, 2), (10,))
    assert torch.equal(run.path[-1], run.points)
    assert not run.energy.any()
    assert not pipe.wind(run.points, 0.5, 3, None).any()


def test_a_seed_fixes_the_noise_and_leaves_the_global_state_alone(pipe):
    before = torch.get_rng_state()
    runs = [pipe.sample(8, 1, seed=5), pipe.sample(8, "6", 0.1, 5), pipe.sample(8, seed=5, alpha=1)]
    assert all(torch.equal(run.path[0], sample_normal(8, 2, 5)) for run in runs)
    assert not torch.equal(pipe.sample(8, seed=6).path[0], runs[0].path[0])
    Pipeline.from_pretrained()
    assert torch.equal(torch.get_rng_state(), before)


def test_chunks_and_paths_do_not_change_the_samples(pipe, monkeypatch):
    whole = pipe.sample(50, 2, 1.0)
    monkeypatch.setattr(sampling, "CHUNK_SIZE", 16)
    parts = pipe.sample(50, "2", 1.0, path=False)
    assert parts.path is None
    assert_close((parts.points, parts.energy), (whole.points, whole.energy), atol=1e-4, rtol=0)


def test_the_four_fields_are_differentiable_and_work_without_grad(pipe):
    x = sample_normal(3, 2, 0).double().mul(0.3).requires_grad_()
    for field in (
        lambda x: pipe.velocity(x, 0.5, 3),
        lambda x: pipe.wind(x, torch.tensor([0.1, 0.5, 1.0]), None, 1.0),
        lambda x: pipe.value(x, 0.5, "3", 0.3),
        pipe.reward,
    ):
        assert torch.autograd.gradcheck(field, x, atol=1e-4)
        with torch.inference_mode():
            assert field(x.detach()).isfinite().all()


def test_guidance_mixes_the_label_with_the_null(pipe):
    assert_close(pipe.sample(20, 3, guidance=0).points, pipe.sample(20).points)
    strong = pipe.sample(20, 3, guidance=2.5, steps=1)
    x = strong.path[0]
    null = pipe.velocity(x, 0, None)
    assert_close(strong.points, x + null + 2.5 * (pipe.velocity(x, 0, 3) - null))


def test_rescale_divides_the_control_at_the_default_lam(pipe):
    own = pipe.sample(20, 3, 4.0, wind=lambda x, t, label, lam: pipe.wind(x, t, label, 1.0) / lam)
    assert_close(pipe.sample(20, 3, 4.0, rescale=True).points, own.points)
    assert (pipe.sample(20, 3, 4.0).points - own.points).abs().max() > 0.01


@pytest.mark.parametrize("offset", [50.0, 1.7e9])
def test_everything_that_crosses_the_pipeline_is_in_the_datas_units(offset):
    rows = np.random.default_rng(0).normal([offset, -3], [10, 0.01], (200, 2))
    data, reward = from_arrays(rows), Bumps(((0.3, 0.2, 0.3, 0.3, 1.0),))
    flow = PointFlow(data)
    pipe = Pipeline(data, reward, flow, GridWind(flow, reward))
    run = pipe.sample(1000)
    assert_close(run.points.double().std(dim=0), torch.tensor(rows.std(0)), rtol=0.1, atol=0)
    assert torch.equal(pipe.reward(run.points), run.reward)
    one = pipe.sample(20, lam=1.0, steps=1)
    moved = pipe.velocity(one.path[0], 0) + pipe.wind(one.path[0], 0, None, 1.0)
    assert_close(one.points - one.path[0], moved, rtol=1e-2, atol=1e-4)
    own = pipe.sample(20, lam=1.0, steps=1, wind=pipe.wind)
    assert_close(own.energy, one.energy, rtol=1e-2, atol=1e-4)


def test_any_control_is_scored_against_the_same_optimum(pipe):
    settings = {"lams": [1.0], "labels": [3], "particles": 64}
    uncontrolled = evaluate(pipe, lambda x, t, label, lam: 0 * x, **settings)
    greedy = evaluate(
        pipe, lambda x, t, label, lam: compute_gradient(pipe.reward, x) / 9, **settings
    )
    assert uncontrolled.captured[1.0] == pytest.approx(0, abs=1e-5)
    assert greedy.captured[1.0] < 0.8 < 0.97 < evaluate(pipe, **settings).captured[1.0] <= 1
    (row,), run = uncontrolled.rows, pipe.sample(64, 3)
    assert (row.label, row.reward_before) == ("3", pytest.approx(run.reward.mean().item()))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"label": "x"}, r"Unknown label 'x'.*'0', '1'.*0 to 6"),
        ({"label": 7}, "Unknown label 7"),
        ({"label": -1}, "Unknown label -1"),
        ({"label": True}, "Unknown label True"),
        ({"lam": math.nan}, "λ must be a number from 0.03 to 10, not nan"),
        ({"lam": 0}, "from 0.03 to 10"),
        ({"lam": 11}, "from 0.03 to 10"),
        ({"lam": "1"}, "from 0.03 to 10"),
        ({"lam": 1, "alpha": 1}, "not both"),
        ({"alpha": -1}, "alpha must be"),
        ({"alpha": 1e-5}, "too small here.*Use 0.0"),
        ({"n": 0}, "from 1 to"),
        ({"n": 10**12}, "from 1 to"),
        ({"n": 15_000_000}, "path=False"),
        ({"seed": 1.5}, "seed must be a whole number"),
        ({"stage": "base", "lam": 1}, "only the conditional flow"),
        ({"stage": "base", "label": 1}, "has no classes"),
        ({"stage": "distilled"}, "not trained yet"),
        ({"stage": "other"}, "base, conditional, distilled"),
        ({"wind": lambda x, *_: x}, "needs a lam"),
        ({"lam": 1, "wind": lambda x, *_: x[:, 0]}, "shape"),
        ({"lam": 1, "wind": lambda x, *_: x / 0}, "NaN or infinite"),
    ],
)
def test_a_bad_argument_is_named(pipe, arguments, message):
    with expect_error(message):
        pipe.sample(**arguments)


def test_bad_points_and_times_are_named(pipe):
    with expect_error(r"shape \(n, 2\)"):
        pipe.reward(torch.zeros(4, 3))
    for t in (math.nan, torch.linspace(0, 1.5, 4), torch.zeros(3), torch.full((4,), math.nan)):
        with expect_error("t must be"):
            pipe.velocity(torch.zeros(4, 2), t)


def test_fields_of_many_points_equal_those_of_each_part(pipe):
    x, t = sample_normal(9_000, 2, 0), torch.linspace(0, 1, 9_000)
    for field, more in ((pipe.velocity, ()), (pipe.wind, (1.0,)), (pipe.value, (1.0,))):
        some = slice(None, None, 500)
        assert_close(
            field(x, t, 3, *more)[some], field(x[some], t[some], 3, *more), atol=1e-4, rtol=1e-4
        )


@pytest.mark.filterwarnings("error")
def test_scalars_and_views_from_numpy_and_torch_are_taken_as_they_are(pipe):
    run = pipe.sample(torch.tensor(6), torch.tensor(3), np.float32(0.5), np.int64(2))
    assert torch.equal(run.points, pipe.sample(6, 3, torch.tensor(0.5), 2).points)
    assert_close(pipe.reward(run.points.numpy()[::-1]), run.reward.flip(0))
    with expect_error(r"lams must be a list, such as \[1.0\]"):
        evaluate(pipe, lams=1.0)


def test_a_control_may_use_autograd_under_inference_mode(pipe):
    def compute_inward_control(x, t, label, lam):
        x = x.detach().requires_grad_()
        return -torch.autograd.grad(x.square().sum(), x)[0]

    with torch.inference_mode():
        run = pipe.sample(4, lam=1.0, wind=compute_inward_control)
    assert torch.equal(run.points, pipe.sample(4, lam=1.0, wind=compute_inward_control).points)


@pytest.mark.parametrize("names", [[1, 2, 3], [1.0, 2.0, 3.0], ["2", "1", "3"]])
def test_a_number_never_selects_the_wrong_class(names):
    data = from_arrays([[float(name), k % 2] for k, name in enumerate(names)], names)
    pipe = Pipeline(data, lambda x: x[:, 0], PointFlow(data, 0.01))
    for label in (1, np.int64(2), torch.tensor(1)):
        with expect_error("ambiguous"):
            pipe.sample(4, label)
    assert pipe.sample(4, 0).points[:, 0].round().tolist() == [1] * 4
    assert pipe.sample(4, 3).points[:, 0].round().tolist() == [3] * 4

    def compute_zero_control(x, t, label, lam):
        return pipe.velocity(x, t, label) - pipe.velocity(x, t, pipe.classes[label])

    run = pipe.sample(4, pipe.classes[1], 1.0, wind=compute_zero_control)
    assert (run.points[:, 0].round().tolist(), run.energy.any()) == ([2] * 4, False)


@pytest.mark.parametrize("dim", [2, 3, 16])
def test_soft_steering_shifts_a_gaussian_rightly_or_refuses(dim):
    data = Dataset(torch.zeros(1, dim), torch.zeros(1).long(), (), Units((0,) * dim, (1,) * dim))
    pipe = Pipeline(data, lambda x: 0.4 * x[:, 0], PointFlow(data, blur=1.0))
    if dim > 3:
        with expect_error("at most 3 dimensions"):
            pipe.sample(500, alpha=1)
    else:
        shift = pipe.sample(500, alpha=1).points - pipe.sample(500).points
        assert shift[:, 0].mean() == pytest.approx(0.4, abs=0.02)
