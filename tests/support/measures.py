"""Accuracy measures of the bundled model, for tests and benchmarks."""

import torch
from torch.nn.functional import cosine_similarity

from smallfm.control.hjb import select_grid, solve_hjb
from smallfm.core.seeding import create_generator
from smallfm.core.tensors import compute_gradient
from smallfm.core.types import VIEW_HALF_WIDTH
from smallfm.data.neighbours import find_off_class
from smallfm.data.spiral import project_onto_arc
from smallfm.evaluation.wasserstein import compute_sliced_wasserstein
from smallfm.flow.ode import DEFAULT_STEPS, create_time_grid

MIN_RELATIVE_SPEED = 0.05  # of the HJB control's 95th-percentile norm at that time


def compute_kolmogorov_distance(points, label):
    """The distance between the points' positions along the arc and the uniform distribution."""
    positions = project_onto_arc(points, label)[1].sort().values
    excess = positions - torch.arange(len(positions)).to(positions) / len(positions)
    return float(torch.maximum(excess, 1 / len(positions) - excess).max())


def compare_with_reweighting(pipe, label, alpha, particle_count=5_000):
    """Soft steering's error in mean reward, its sliced Wasserstein distance and off-class rate."""
    uncontrolled = pipe.sample(8 * particle_count, label, seed=1, path=False)
    steered = pipe.sample(particle_count, label, alpha=alpha)
    weights = (uncontrolled.reward / alpha).softmax(dim=0)
    indices = torch.multinomial(weights, len(weights), True, generator=create_generator(0))
    return (
        float(abs(steered.reward.mean() - weights @ uncontrolled.reward)),
        compute_sliced_wasserstein(steered.points, uncontrolled.points[indices]),
        float(find_off_class(pipe.model.data, steered.points, label).float().mean()),
    )


def compute_control_cosines(pipe, label, lams, times, grid=None):
    """By λ and then by time, the cosines between the control and the HJB solution's in the view."""
    model, generator = pipe.model, create_generator(0)
    solution = solve_hjb(model.flow, model.reward, label, lams, grid or select_grid(label))
    cosines = {lam: {} for lam in lams}
    for t in times:
        x = VIEW_HALF_WIDTH * (2 * torch.rand(len(lams), 400, 2, generator=generator) - 1)
        for lam, points, expected in zip(lams, x, solution.compute_control(x, t), strict=True):
            speed = expected.norm(dim=1)
            cosine = cosine_similarity(pipe.wind(points, t, label, lam), expected)
            cosines[lam][t] = cosine[speed > MIN_RELATIVE_SPEED * speed.quantile(0.95)]
    return cosines


def compute_median_cosine(by_time, after=-1):
    return float(torch.cat([cosines for t, cosines in by_time.items() if t > after]).median())


def measure_value_agreement(pipe, label, lam, particle_count=512):
    """Along trajectories: the median cosine of the control with −∇V, and mean −V(x₀, 0) − J."""
    run = pipe.sample(particle_count, label, lam)
    x = run.path.flatten(0, 1)
    t = torch.tensor(create_time_grid(DEFAULT_STEPS)).repeat_interleave(particle_count)
    gradient = compute_gradient(lambda y: pipe.value(y, t, label, lam), x)
    cosine = cosine_similarity(pipe.wind(x, t, label, lam), -gradient).median()
    predicted_j = -pipe.value(run.path[0], 0.0, label, lam).mean()
    return float(cosine), float(predicted_j - (run.reward - lam / 2 * run.energy).mean())
