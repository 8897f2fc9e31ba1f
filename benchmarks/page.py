"""The player's latency in Chromium, on an emulated network of 100 ms and 10 Mbit/s."""

import time
from pathlib import Path
from statistics import median, quantiles
from tempfile import TemporaryDirectory

from benchmarks.timing import print_table
from smallfm import Pipeline
from smallfm.render import animate
from tests.support.server import launch_browser, start_server, wait_until_loaded

NETWORK_CONDITIONS = {
    "offline": False,
    "latency": 100,
    "downloadThroughput": 1.25e6,
    "uploadThroughput": 1.25e6,
}
# A task that is queued in an animation callback runs after that frame's paint.
SCRIPT_HELPERS = """
const canvas = document.querySelector("#stage canvas");
const waitForPaint = () =>
  new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
const setInput = (selector, value) => {
  const input = document.querySelector(selector);
  if (value === undefined) return input.click();
  input.value = value;
  input.dispatchEvent(new Event("input", { bubbles: true }));
};"""
DRAG_SCRIPT = """async () => {HELPERS
  const lams = document.querySelector("#lam").dataset.stops.split(" ");
  const latencies = [];
  let frameCount = 0;
  new MutationObserver(() => frameCount++).observe(canvas, { attributeFilter: ["data-time"] });
  const dragStart = performance.now();
  for (let move = 0; move < 200; move++) {
    await new Promise((resolve) => setTimeout(resolve, 30 * Math.random()));
    const [index, start] = [Math.abs((move % 52) - 26), performance.now()];
    setInput("#lam [type=range]", index);
    do await waitForPaint(); while (canvas.dataset.lam !== lams[index]);
    latencies.push(performance.now() - start);
  }
  return [latencies, (1000 * frameCount) / (performance.now() - dragStart)];
}""".replace("HELPERS", SCRIPT_HELPERS)
CHANGE_SCRIPT = """async ([selector, value]) => {HELPERS
  const start = performance.now();
  const player = canvas.closest(".player");
  const changed = new Promise((resolve) => player.addEventListener("bundlechange", resolve));
  setInput(selector, value ?? undefined);
  await changed;
  await waitForPaint();
  return performance.now() - start;
}""".replace("HELPERS", SCRIPT_HELPERS)
FIRST_MOTION_SCRIPT = "+document.querySelector('canvas')?.dataset.time > 0 && performance.now()"


def measure_slider_drag(page):
    requests = []
    page.on("request", lambda request: requests.append(request))
    latencies, frame_rate = page.evaluate(DRAG_SCRIPT)
    percentile = quantiles(latencies, n=20)[-1]
    return f"{percentile:.0f} ms, {frame_rate:.0f} frames a second, {len(requests)} requests"


def measure_view_changes(page, inputs):
    """Each (selector, value) is a cache miss, sent while the previous response is streaming."""
    latencies = []
    for selector_and_value in inputs:
        latencies.append(page.evaluate(CHANGE_SCRIPT, selector_and_value))
        time.sleep(0.5)
    return f"median {median(latencies):.0f} ms, maximum {max(latencies):.0f} ms"


def iterate_rows(browser):
    with start_server() as server:
        page = browser.new_page(viewport={"width": 1366, "height": 768})
        page.goto(server.url)
        wait_until_loaded(page)
        session = page.context.new_cdp_session(page)
        session.send("Network.emulateNetworkConditions", NETWORK_CONDITIONS)
        yield "a move of the slider, 95th percentile", measure_slider_drag(page)
        labels = [[f"#label [value='{label}']", None] for label in (0, 1, 2, 4, 5, 6, -1)]
        yield "another class", measure_view_changes(page, labels)
        seeds = [["[name=seed]", seed] for seed in range(1, 8)]
        yield "a new seed", measure_view_changes(page, seeds)
        page.close()
    with TemporaryDirectory() as directory:
        path = animate(Pipeline.from_pretrained(), Path(directory) / "a.html", layout="pair", lam=1)
        page = browser.new_page()
        page.goto(path.as_uri(), wait_until="commit")
        milliseconds = page.wait_for_function(FIRST_MOTION_SCRIPT).json_value()
        yield "opening the HTML file", f"{milliseconds:.0f} ms, {path.stat().st_size / 1e6:.2f} MB"


def main():
    with launch_browser() as browser:
        print_table(("action", "time to the next frame"), iterate_rows(browser))
