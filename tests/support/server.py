"""Run the demo server on loopback, and visit it with Chromium. The benchmarks use this too."""

import base64
import json
import os
import shutil
import socket
import subprocess
import sys
import time
import zlib
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

import requests

ROOT = Path(__file__).parents[2]
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
START_TIMEOUT_SECONDS = 180
LOAD_TIMEOUT_MS = 120_000
# The first tab's default form values, for the bundled model.
VIEW = {
    "label": "3",
    "step": "aligned",
    "trails": "false",
    "seed": "0",
    "arrows": "parts",
    "background": "reward",
    "compare": "pair",
    "temperature": "0.15",
}


@dataclass
class Server:
    url: str
    pid: int
    temporary_directory: str

    def post(self, route, request, **options):
        """Send a JSON request to `/player/<route>`, as the page's scripts do."""
        return requests.post(f"{self.url}/player/{route}", json=request, timeout=120, **options)

    def fetch_bundles(self, view, lams, route="slides"):
        """The frame bundle for each slider value in `lams`, with its arrays still encoded."""
        response = self.post(route, {"view": view, "stops": lams})
        response.raise_for_status()
        lines = dict(line.split() for line in response.text.splitlines() if line)
        return {lam: decode_json_blob(lines[lines[lam]]) for lam in lams}


def decode_json_blob(blob):
    return json.loads(zlib.decompress(base64.b64decode(blob)))


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def start_server(command=(sys.executable, "app.py"), cwd=ROOT, **environment):
    port = find_free_port()
    url = f"http://127.0.0.1:{port}"
    with TemporaryDirectory() as temporary_directory, TemporaryFile() as log:
        variables = {"GRADIO_SERVER_PORT": str(port), "TMPDIR": temporary_directory, **environment}
        process = subprocess.Popen(
            command, cwd=cwd, env=os.environ | variables, stdout=log, stderr=log
        )
        try:
            _wait_until_started(url, process, log)
            yield Server(url, process.pid, temporary_directory)
        finally:
            process.kill()
            process.wait()


@contextmanager
def launch_browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        flags = ["--disable-background-networking", "--disable-component-update"]
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=flags)


def wait_until_loaded(page, prefix=""):
    """Wait until a player has drawn, and has the bundle of every slider value of its view."""
    selector = f".player[data-missing='0'] #{prefix}stage canvas[data-lam]"
    page.wait_for_selector(selector, timeout=LOAD_TIMEOUT_MS)


def _wait_until_started(url, process, log):
    deadline = time.monotonic() + START_TIMEOUT_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        try:
            return requests.get(f"{url}/config", timeout=60).json()
        except requests.ConnectionError:
            time.sleep(0.05)
    log.seek(0)
    raise RuntimeError(f"The server did not start:\n{log.read().decode()}")
