"""Time and peak memory of every feature, at its default size and at ten times that."""

from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import psutil
from gradio_client import Client

from benchmarks.timing import measure_python_process, print_table, time_call
from smallfm import Pipeline
from smallfm.player.slider import list_lam_values
from tests.support.server import VIEW, start_server

# In the statements below, k is the size multiplier.
PROGRAM_TEMPLATE = """import time, numpy as np, smallfm
from dataclasses import replace
from smallfm import soft
from smallfm.render import animate
pipe, k, out = smallfm.Pipeline.from_pretrained(), {multiplier}, {output_path!r}
points, side = np.random.default_rng(0).normal(size=(100_000, 2)), 2 * round(256 * k**0.5)
fit = smallfm.fit_preferences
start = time.perf_counter()
{statement}
print(time.perf_counter() - start)"""
STATEMENTS = {
    "sample, 5,120 particles": "pipe.sample(5120 * k, 3, 1.0)",
    "sample, 100,000 with no path": "pipe.sample(100_000 * k, 3, 1.0, path=False)",
    "soft steering, 5,120 particles": "pipe.sample(5120 * k, 3, alpha=0.1)",
    "control, 10,000 points": "pipe.wind(points[: 10_000 * k].astype('f'), 0.5, 3, 1.0)",
    "evaluate one label, 256 particles": "smallfm.evaluate(pipe, labels=[3], particles=256 * k)",
    "GIF, 512 particles": "animate(pipe, out + '.gif', lam=1, particles=512 * k)",
    "GIF, 48 frames": "animate(pipe, out + '.gif', lam=1, frames=48 * k)",
    "GIF, 512² pixels": "animate(pipe, out + '.gif', lam=1, size=(side, side))",
    "MP4, 48 frames": "animate(pipe, out + '.mp4', lam=1, frames=48 * k)",
    "PNG frames, 48": "animate(pipe, out + '/%03d.png', lam=1, frames=48 * k)",
    "PDF, 512 particles": "animate(pipe, out + '.pdf', lam=1, particles=512 * k)",
    "preferences, 500 pairs": "fit(points[: 500 * k], points[-500 * k :])",
    "tabular solve, horizon 400": "replace(soft.monkey(), horizon=400 * k).solve(1).marginals",
}
LOAD_PROGRAM = """import time, torch
start = time.perf_counter()
import smallfm
smallfm.Pipeline.from_pretrained()
print(time.perf_counter() - start)"""


def write_table(path, row_count, class_count):
    labels = np.arange(row_count) % class_count
    x, y = np.random.default_rng(0).normal([np.cos(labels), np.sin(labels)], 0.1).round(4)
    pd.DataFrame({"x": x, "y": y, "label": labels}).to_csv(path, index=False)
    return path


def measure_scaling(interface, feature, measure):
    """`measure(multiplier)` returns (seconds, megabytes)."""
    seconds, megabytes = zip(measure(1), measure(10), strict=True)
    return (
        interface,
        feature,
        *(f"{value:.2f} s" for value in seconds),
        *(f"{value:.0f} MB" for value in megabytes),
    )


def measure_statement(statement, directory, multiplier):
    program = PROGRAM_TEMPLATE.format(
        multiplier=multiplier, output_path=str(directory / "out"), statement=statement
    )
    result = measure_python_process("-c", program)
    return float(result.stdout), result.peak_megabytes


def create_commands(directory, multiplier):
    """Return the arguments of `python -m` for each feature. Later ones use the trained model."""
    gif, model = directory / "a.gif", directory / f"model-{multiplier}"
    long_table = write_table(directory / f"rows-{multiplier}.csv", 100_000 * multiplier, 3)
    class_table = write_table(directory / f"classes-{multiplier}.csv", 3000, 3 * multiplier)
    render = ["smallfm", "render", gif, "--lam", 1]
    train = "smallfm.training"
    steps = ["--steps", 500 * multiplier]
    return {
        "render, 48 frames": [*render, "--frames", 48 * multiplier],
        "inspect, 100,000 rows": [train, "inspect", long_table],
        "all --quick, 3 classes": [train, "all", model, "--quick", "--data", class_table],
        "render the grid, 3 classes": [
            *render,
            "--model",
            model,
            "--layout=grid",
            "--size=1280x720",
        ],
        "figures, 3 classes": ["smallfm", "figures", f"{model}-figures", "--model", model],
        "sac, 500 steps": [train, "sac", "Pendulum-v1", f"{model}-sac", *steps],
        "soft-q, 500 steps": [train, "soft-q", "CartPole-v1", f"{model}-soft-q", *steps],
    }


def iterate_python_rows(directory):
    for feature, statement in STATEMENTS.items():
        yield measure_scaling("Python", feature, partial(measure_statement, statement, directory))


def iterate_command_rows(directory):
    commands = {multiplier: create_commands(directory, multiplier) for multiplier in (1, 10)}

    def measure_command(feature, multiplier):
        result = measure_python_process("-m", *commands[multiplier][feature])
        return result.seconds, result.peak_megabytes

    for feature in commands[1]:
        yield measure_scaling("command", feature, partial(measure_command, feature))


def iterate_page_rows():
    """The page's sizes are fixed, so the multiplier is the number of requests."""
    with start_server() as server:
        client = Client(server.url, verbose=False, download_files=False)
        lams = list_lam_values(Pipeline.from_pretrained().model)
        requests = {
            "one λ": lambda seed: server.fetch_bundles(VIEW | {"seed": str(seed)}, ["1"]),
            "every λ": lambda seed: server.fetch_bundles(VIEW | {"seed": str(100 + seed)}, lams),
            "/render": lambda seed: client.predict("3", 1.0, 200 + seed, api_name="/render"),
        }

        def measure_requests(send_request, count):
            seconds, _ = time_call(list, map(send_request, range(count, 2 * count)))
            return seconds, psutil.Process(server.pid).memory_info().rss / 2**20

        for feature, send_request in requests.items():
            yield measure_scaling("page", feature, partial(measure_requests, send_request))


def iterate_rows(directory):
    yield from iterate_python_rows(directory)
    yield from iterate_command_rows(directory)
    yield from iterate_page_rows()


def main():
    help_seconds = median(
        measure_python_process("-m", "smallfm", "--help").seconds for _ in range(9)
    )
    load_seconds = median(
        float(measure_python_process("-c", LOAD_PROGRAM).stdout) for _ in range(5)
    )
    print(
        f"`smallfm --help`: {help_seconds:.2f} s."
        f" Import and load, after torch: {load_seconds:.2f} s.\n"
    )
    with TemporaryDirectory() as directory:
        headings = (
            "interface",
            "feature, at its default size",
            "time",
            "at 10×",
            "memory",
            "at 10×",
        )
        print_table(headings, iterate_rows(Path(directory)))
