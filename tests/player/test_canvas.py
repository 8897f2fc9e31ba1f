"""An exported player's canvas, in Chromium, Firefox and WebKit."""

import base64
import io
import json
import os
import shutil
import signal
import subprocess
import time
from contextlib import ExitStack
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect
from scipy import ndimage

from smallfm.player.notebook import wrap_in_iframe
from smallfm.player.slider import list_lam_values, parse_lam
from smallfm.render import animate
from smallfm.scenes.theme import to_rgb255
from tests.support.server import wait_until_loaded

DOT_COLOUR = "#00c000"
SPARSE_SCENE = {
    "particles": 4,
    "dot_size": 1.5,
    "arrows": "none",
    "size": (1280, 720),
    "layout": "pair",
    "colours": {"particle": DOT_COLOUR},
}
# Sets the form through input events, and returns the canvas once it shows that view.
CAPTURE_SCRIPT = """async ([label, sliderValue, time]) => {
  const select = (selector) => document.querySelector(selector);
  const setValue = (input, value) => {
    input.value = value;
    input.dispatchEvent(new Event("input", { bubbles: true }));
  };
  const canvas = select("#stage canvas");
  select("#stage").style.cssText = `--bounded: initial; width: ${1280 / devicePixelRatio}px`;
  select(`#label [value="${label}"]`).click();
  const index = select("#lam").dataset.stops.split(" ").indexOf(sliderValue);
  setValue(select("#lam [type=range]"), index);
  setValue(select("#time input"), time);
  const isReady = () => canvas.dataset.lam === sliderValue && +canvas.dataset.time === time
    && canvas.width === 1280 && select(".player").dataset.missing === "0";
  while (!isReady()) await new Promise(requestAnimationFrame);
  await new Promise(requestAnimationFrame);
  return canvas.toDataURL();
}"""
NEXT_FRAME_SCRIPT = """async (canvas) => {
  await new Promise(requestAnimationFrame);
  await new Promise(requestAnimationFrame);
  return canvas.toDataURL();
}"""


@pytest.fixture(scope="module")
def html_path(small_pipe, tmp_path_factory):
    path = tmp_path_factory.mktemp("player") / "flow.html"
    return animate(small_pipe, path, label=0, **SPARSE_SCENE)


@pytest.fixture
def paused_canvas(open_page, html_path):
    page = open_page(html_path.as_uri(), reduced_motion="reduce")
    wait_until_loaded(page)
    return page.locator("#stage canvas")


def require_program(program):
    if not shutil.which(program) and not os.environ.get("CI"):
        pytest.skip(f"{program} is not installed")
    return program


def capture_without_driver(browser_command, html_path, views):
    """Debian's Firefox and WebKit have no Playwright driver, so the page posts its captures."""
    data_urls = []
    script = f"""<script type="module">const urls = [];
      for (const view of {json.dumps(views)}) urls.push(await ({CAPTURE_SCRIPT})(view));
      fetch("/", {{ method: "POST", body: JSON.stringify(urls) }});</script>"""

    class Handler(BaseHTTPRequestHandler):
        timeout = 2

        def do_GET(self):
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\n")
            self.wfile.write(html_path.read_bytes() + script.encode())

        def do_POST(self):
            data_urls.extend(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))

    with ExitStack() as stack:
        server = stack.enter_context(HTTPServer(("127.0.0.1", 0), Handler))
        command = [*browser_command, f"http://127.0.0.1:{server.server_port}"]
        process = stack.enter_context(subprocess.Popen(command, start_new_session=True))
        stack.callback(os.killpg, process.pid, signal.SIGTERM)
        server.timeout, deadline = 1, time.monotonic() + 120
        while not data_urls and time.monotonic() < deadline:
            server.handle_request()
    return data_urls


@pytest.fixture(
    params=[
        "chromium",
        pytest.param("firefox", marks=pytest.mark.integration),
        pytest.param("webkit", marks=pytest.mark.integration),
    ]
)
def capture_views(request, html_path, tmp_path):
    """A function from a list of (label, slider value, time) to the canvas's data URL for each."""
    if request.param == "chromium":
        page = request.getfixturevalue("open_page")(html_path.as_uri(), offline=True)
        return lambda views: [page.evaluate(CAPTURE_SCRIPT, view) for view in views]
    if request.param == "firefox":
        command = [require_program("firefox-esr"), "--headless", "--no-remote"]
        command += ["--profile", tmp_path]
    else:
        browser = next(Path("/usr/lib").glob("*/webkit2gtk-*/MiniBrowser"), "MiniBrowser")
        command = [require_program("xvfb-run"), "-a", "-s", "-screen 0 1400x900x24"]
        command.append(require_program(browser))
    return partial(capture_without_driver, command, html_path)


def compute_dot_coverage(image):
    """The fraction of each pixel that a dot covers."""
    red, green, blue = np.asarray(image.convert("RGB"), float).transpose(2, 0, 1)
    return ((green - np.maximum(red, blue)) / to_rgb255(DOT_COLOUR)[1]).clip(0, 1)


def find_dot_centres(image):
    """Each dot's centre in pixels, without the last, which is the legend's."""
    coverage = compute_dot_coverage(image)
    components, count = ndimage.label(coverage > 0.1)
    return np.array(ndimage.center_of_mass(coverage, components, range(1, count + 1)))[:-1]


def test_dots_are_within_one_pixel_of_python_renderer(capture_views, small_pipe, tmp_path):
    lam_values = list_lam_values(small_pipe.model)
    views = [(1, lam_values[8], 0.63), (-1, lam_values[20], 0.8), (0, "none", 0.5)]
    for (label, slider_value, t), url in zip(views, capture_views(views), strict=True):
        actual = find_dot_centres(Image.open(io.BytesIO(base64.b64decode(url.split(",")[1]))))
        view = {"label": None if label < 0 else label, "lam": parse_lam(slider_value), "time": t}
        still_path = animate(small_pipe, tmp_path / "a.png", **SPARSE_SCENE, **view)
        expected = find_dot_centres(Image.open(still_path))
        assert len(actual) == len(expected) >= 4
        assert np.linalg.norm(actual[:, None] - expected, axis=2).min(axis=0).max() <= 1


def test_hover_shows_path_until_pointer_leaves(paused_canvas):
    unselected = paused_canvas.evaluate(NEXT_FRAME_SCRIPT)
    coverage = compute_dot_coverage(Image.open(io.BytesIO(paused_canvas.screenshot())))
    rows, columns = np.nonzero(coverage > 0.9)
    paused_canvas.hover(position={"x": int(columns[0]), "y": int(rows[0])})
    assert paused_canvas.evaluate(NEXT_FRAME_SCRIPT) != unselected
    paused_canvas.page.mouse.move(0, 0)
    assert paused_canvas.evaluate(NEXT_FRAME_SCRIPT) == unselected


def test_escape_restores_frame_from_before_keyboard_selection(paused_canvas):
    unselected = paused_canvas.evaluate(NEXT_FRAME_SCRIPT)
    paused_canvas.press("ArrowRight")
    assert paused_canvas.evaluate(NEXT_FRAME_SCRIPT) != unselected
    paused_canvas.press("Escape")
    assert paused_canvas.evaluate(NEXT_FRAME_SCRIPT) == unselected


def test_player_runs_in_sandboxed_iframe(open_page, html_path, tmp_path):
    host_path = tmp_path / "host.html"
    iframe = wrap_in_iframe(html_path.read_text(encoding="utf-8"))
    host_path.write_text(f"<meta charset=utf-8>{iframe}", encoding="utf-8")
    frame = open_page(host_path.as_uri(), offline=True).frame_locator("iframe")
    expect(frame.locator("#stage canvas")).to_have_attribute("data-lam", "none")
