"""Users' points, rewards and preferences. SMALLFM_TABLES is the public tables' directory."""

import base64
import math
import os
from itertools import groupby
from pathlib import Path
from statistics import fmean, median
from tempfile import TemporaryDirectory

from benchmarks.timing import print_table, time_call
from smallfm import Pipeline, compare, evaluate, from_table
from smallfm.data.shapes import create_moons
from smallfm.demo.sketch_frames import Sketch, create_sketch_model, select_sketch_grid
from smallfm.demo.sketch_reward import RewardSpec
from smallfm.demo.sketches import describe_source
from smallfm.training import train
from tests.support.own_data import (
    PUBLIC_TABLES,
    measure_sample_quality,
    simulate_preference_learning,
)
from tests.support.server import launch_browser, start_server, wait_until_loaded

SKETCH_LAMS = (0.03, 0.1, 1, 2, 10)
LONG_WORDS = ("abcdefghijklmnopqrstuvwx", "ZYXWVUTSRQPONMLKJIHGFEDC", "Supercalifragilisticexpi")
# The stage requests its frame before it dispatches "bundlechange", so it draws before onDrawn.
TIMING_TEMPLATE = """value => new Promise((resolve) => {
  const [root, start] = [document.querySelector("#own"), performance.now()];
  const onDrawn = () => resolve((performance.now() - start) / 1000);
  root.addEventListener("bundlechange", () => requestAnimationFrame(onDrawn), { once: true });
  %s;
})"""
INPUT_TEMPLATE = (
    "Object.assign(root.querySelector('%s'), { value })"
    ".dispatchEvent(new Event('input', { bubbles: true }))"
)
SET_WORD_SCRIPT = TIMING_TEMPLATE % (INPUT_TEMPLATE % "#own-word")
SET_LAM_SCRIPT = TIMING_TEMPLATE % (INPUT_TEMPLATE % "#own-lam [type=range]")
MOVE_BUMP_SCRIPT = TIMING_TEMPLATE % (
    "root.querySelector('.bump').dispatchEvent(new KeyboardEvent('keydown', { key: 'ArrowUp' }))"
)


def iterate_sketch_gains(source):
    """Yield the captured gain of the page's HJB solve with the default bumps, at SKETCH_LAMS."""
    description = describe_source(source)
    sketch = Sketch.from_request(description["sketches"][0])
    reward_spec = RewardSpec(tuple(description["bumps"]), ())
    for grid, lams in groupby(SKETCH_LAMS, select_sketch_grid):
        pipe = Pipeline.from_model(create_sketch_model(sketch, reward_spec, grid))
        yield from compare({"page": pipe}, list(lams), [None])["page"].captured.values()


def print_sketch_gains():
    moons = "\n".join(f"{x:.4f},{y:.4f}" for x, y in create_moons().points.tolist())
    circle = [[0.8 * math.cos(k / 10), 0.8 * math.sin(k / 10)] for k in range(64)]
    sources = {
        "a word": {"word": "FLOW"},
        "24 letters": {"word": LONG_WORDS[0]},
        "a drawn circle": {"drawing": [{"pen": "blue", "points": circle}]},
        "moons": {"table": base64.b64encode(moons.encode()).decode()},
    }
    rows = (
        (title, *(f"{gain:.1%}" for gain in iterate_sketch_gains(source)))
        for title, source in sources.items()
    )
    print_table(("in the page", *(f"λ = {lam}" for lam in SKETCH_LAMS)), rows)


def iterate_sketch_latencies(page):
    """Yield (action, seconds to the first frame for each repetition). None is a cache hit."""

    def time_script(script, values):
        return [page.evaluate(script, value) for value in values]

    yield "a new word", time_script(SET_WORD_SCRIPT, ("WIND", "GUST", "CALM", "GALE"))
    yield "24 new letters", time_script(SET_WORD_SCRIPT, LONG_WORDS)
    page.evaluate(SET_WORD_SCRIPT, "BLOW")
    yield "a moved bump", time_script(MOVE_BUMP_SCRIPT, range(4))
    yield "then every other λ", [time_call(wait_until_loaded, page, "own-")[0]]
    yield "λ, once solved", time_script(SET_LAM_SCRIPT, (0, 5, 10, 20, 25))
    yield "a moved bump, at λ = 10", time_script(MOVE_BUMP_SCRIPT, range(2))
    yield "a new word, at λ = 10", time_script(SET_WORD_SCRIPT, ("AIR", "STORM"))


def print_sketch_latencies():
    with start_server() as server, launch_browser() as browser:
        page = browser.new_page(viewport={"width": 1366, "height": 768})
        page.goto(server.url)
        wait_until_loaded(page)
        page.get_by_role("tab", name="Your own").click()
        page.wait_for_selector("#own-download:enabled")
        rows = (
            (action, f"{median(seconds):.3f} s", f"{max(seconds):.3f} s")
            for action, seconds in iterate_sketch_latencies(page)
        )
        print_table(("action", "median", "maximum"), rows)


def iterate_public_table_rows(output_directory):
    for name, columns in PUBLIC_TABLES.items():
        path = Path(os.environ.get("SMALLFM_TABLES", "."), name)
        if not path.exists():
            continue
        has_control = name == "penguins.csv"
        stages = ("base", "conditional", "value") if has_control else ("base", "conditional")
        pipe = train(output_directory / name, from_table(path, *columns), stages=stages)
        qualities = [measure_sample_quality(pipe, label) for label in range(len(pipe.classes))]
        off_class_rates, copy_rates, distance_ratios = zip(*qualities, strict=True)
        gains = evaluate(pipe, lams=[0.1, 1, 10]).captured.values() if has_control else ()
        yield (
            name,
            f"{off_class_rates[0]:.1%}",
            f"{fmean(off_class_rates):.1%}",
            f"{max(copy_rates):.1%}",
            f"{max(distance_ratios):.2f}",
            ", ".join(f"{gain:.1%}" for gain in gains) or "–",
        )


def main():
    pipe = Pipeline.from_pretrained()
    results = [simulate_preference_learning(pipe, seed) for seed in range(5)]
    accuracy, gain_fraction = map(median, zip(*results, strict=True))
    print(
        f"Simulated preferences: {accuracy:.1%} of pairs ranked correctly,"
        f" {gain_fraction:.1%} of the true gain.\n"
    )
    print_sketch_gains()
    print_sketch_latencies()
    headings = (
        "table",
        "off-class rate, first class",
        "off-class rate, mean",
        "highest copy rate",
        "worst distance ratio",
        "captured at λ = 0.1, 1, 10",
    )
    with TemporaryDirectory() as directory:
        print_table(headings, iterate_public_table_rows(Path(directory)))
