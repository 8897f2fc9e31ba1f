"""The ODE solver against torchdiffeq's dopri5, on the bundled conditional flow."""

import torch
from torchdiffeq import odeint

from benchmarks.timing import print_table, time_interleaved
from smallfm import Pipeline
from smallfm.flow.noise import sample_normal

MAX_REFERENCE_PARTICLES = 2_000


def integrate_dopri5(pipe, x0, label, tolerance):
    def compute_velocity(t, x):
        return pipe.model.flow(x, t, label)

    times = torch.tensor([0, 1], dtype=x0.dtype)
    options = {"step_t": times[1:]}
    return odeint(compute_velocity, x0, times, atol=tolerance, rtol=tolerance, options=options)[-1]


@torch.no_grad()
def compare_solvers(pipe, particle_count, label):
    x0 = sample_normal(particle_count, 2, 0)
    jobs = [
        lambda _: pipe.sample(particle_count, label, path=False).points,
        lambda _: integrate_dopri5(pipe, x0, label, 1e-4),
    ]
    reference = integrate_dopri5(pipe, x0[:MAX_REFERENCE_PARTICLES].double(), label, 1e-9)
    errors = [(job(0)[: len(reference)] - reference).norm(dim=1).mean() for job in jobs]
    seconds, baseline_seconds = time_interleaved(jobs, 15 if particle_count < 1000 else 3)
    return (
        f"{particle_count:,}",
        pipe.model.data.get_title(label),
        f"{seconds:.3f} s",
        f"{baseline_seconds:.3f} s",
        f"{baseline_seconds / seconds:.1f}×",
        *(f"{error:.5f}" for error in errors),
    )


def main():
    pipe = Pipeline.from_pretrained()
    headings = ("particles", "label", "smallfm", "dopri5", "ratio", "our error", "its error")
    rows = (compare_solvers(pipe, count, label) for count in (512, 50_000) for label in (3, None))
    print_table(headings, rows)
