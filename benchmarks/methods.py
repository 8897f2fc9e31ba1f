"""Distillation, and the naive PINN's slow initial progress. The board ranks the methods."""

import torch

from benchmarks.timing import print_table, time_call
from smallfm import Pipeline
from smallfm.core.seeding import create_generator
from smallfm.core.tensors import compute_gradient
from smallfm.flow.noise import sample_normal
from smallfm.model.storage import attach_network
from smallfm.training.methods.dual_pinn import DualPINNConfig
from smallfm.training.methods.naive_pinn import NaivePINNConfig, train_naive_pinn
from smallfm.training.settings import Settings
from smallfm.training.stages.sequence import train_stage

COLLOCATION_POINT_COUNT = 20_000
# title: (step multiplier, config)
PINN_VARIANTS = {
    "naive, 5,000 steps": (1.0, NaivePINNConfig()),
    "naive, 500 steps": (0.1, NaivePINNConfig()),
    "naive, 500 steps, with Fourier features": (
        0.1,
        NaivePINNConfig(architecture=DualPINNConfig().architecture),
    ),
}


def measure_distilled_gain_fraction(pipe, particle_count=2000):
    """Return the fraction of the control's reward gain that the distilled flow retains."""
    labels, lam = pipe.model.data.all_labels, pipe.model.distilled.config.distilled_lam

    def sum_rewards(**options):
        return sum(pipe.sample(particle_count, label, **options).reward.mean() for label in labels)

    uncontrolled = sum_rewards()
    return float(
        (sum_rewards(stage="distilled") - uncontrolled) / (sum_rewards(lam=lam) - uncontrolled)
    )


def evaluate_pinn(model, step_multiplier, config):
    """At t = 1: the norm of the learned gradient over that of ∇r, and its explained variance."""
    with torch.enable_grad():
        network = train_naive_pinn(model.problem, create_generator(0), step_multiplier, config)
    x = sample_normal(COLLOCATION_POINT_COUNT, 2, 0)
    expected, learned = compute_gradient(model.reward, x), network(x, 1.0, None, 1.0).detach()
    explained_variance = 1 - (learned - expected).square().sum() / expected.square().sum()
    return f"{learned.norm() / expected.norm():.2f}", f"{explained_variance:.0%}"


def main():
    model = Pipeline.from_pretrained().model
    seconds, student = time_call(train_stage, model, "distilled", Settings())
    distilled = Pipeline.from_model(attach_network(model, "distilled", student))
    fraction = measure_distilled_gain_fraction(distilled)
    print(f"Distillation at λ = 1: {seconds:.0f} s, retaining {fraction:.1%} of the reward gain.\n")

    norms = compute_gradient(model.reward, sample_normal(COLLOCATION_POINT_COUNT, 2, 0)).norm(dim=1)
    steep_fraction = (norms > norms.max() / 10).float().mean()
    print(f"Collocation points with |∇r| above a tenth of its peak: {steep_fraction:.0%}\n")
    rows = ((title, *evaluate_pinn(model, *variant)) for title, variant in PINN_VARIANTS.items())
    print_table(("PINN", "‖∇V‖ / ‖∇r‖ at t = 1", "∇r explained"), rows)
