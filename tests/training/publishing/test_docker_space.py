"""The published Space, built from its Dockerfile and opened in a browser."""

import os
import shutil
import socket
import subprocess
import sys
import sysconfig
import time
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import pytest
from huggingface_hub import SpaceCard

from smallfm import hub
from tests.support.docker_image import TORCH_ENTRIES, DockerImage
from tests.support.helpers import read_visible_files
from tests.support.server import wait_until_loaded

pytestmark = [
    pytest.mark.integration,
    pytest.mark.skipif(sys.platform != "linux", reason="the Dockerfile's steps need Linux"),
]

# A loopback address other than the default, so that the test fails if the page ignores the setting.
HOST = "127.0.0.2"
START_TIMEOUT_SECONDS = 180


@pytest.fixture
def image():
    """An empty image, except for torch, which is too large to install again."""
    # Other users cannot enter tmp_path, and perhaps not the checkout, which rules out symlinks.
    with TemporaryDirectory() as root:
        source = Path(sysconfig.get_path("purelib"))
        target = Path(sysconfig.get_path("purelib", vars={"base": f"{root}/home/user/venv"}))
        for entry in source.iterdir():
            if TORCH_ENTRIES.match(entry.name) and entry.is_dir():
                shutil.copytree(entry, target / entry.name, copy_function=link_or_copy)
        yield DockerImage(Path(root))


def link_or_copy(source, target):
    try:
        os.link(source, target)
    except OSError:
        shutil.copy(source, target)


@contextmanager
def run_container(image, log_path, **variables):
    """Run the image's command on loopback. Yields the process and its URL."""
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        port = probe.getsockname()[1]
    image.environment |= {"GRADIO_SERVER_NAME": HOST, "GRADIO_SERVER_PORT": str(port), **variables}
    with log_path.open("wb") as log:
        process = psutil.Popen(
            image.command, stdout=log, stderr=subprocess.STDOUT, **image.get_process_options()
        )
    try:
        deadline = time.monotonic() + START_TIMEOUT_SECONDS
        while f"http://{HOST}:{port}" not in log_path.read_text():
            assert process.poll() is None and time.monotonic() < deadline, log_path.read_text()
            time.sleep(0.1)
        yield process, f"http://{HOST}:{port}"
    finally:
        process.kill()
        process.wait()


def test_dockerfile_builds_and_serves_the_page(hub_server, author, image, open_page, tmp_path):
    hub_server.has_paid_plan = True
    hub_server.add_repo("me/m", read_visible_files(hub.BUNDLED))
    author.run("space", "me/s", "--model", "me/m")
    files = hub_server.repos["spaces", "me/s"].files
    for name, content in files.items():
        (path := tmp_path / "context" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)

    image.build(tmp_path / "context")
    card = SpaceCard(files[hub.CARD].decode()).data
    assert (image.uid, image.environment["GRADIO_SERVER_NAME"]) == (1000, "0.0.0.0")
    assert image.port == card.app_port == int(image.environment["GRADIO_SERVER_PORT"]) == 7860

    temporary_directory = image.environment["HOME"]
    settings = {"HF_ENDPOINT": hub_server.url, "TMPDIR": temporary_directory}
    with run_container(image, tmp_path / "log", **settings) as (process, url):
        assert process.uids().effective != 0
        page = open_page(url)
        wait_until_loaded(page)
        commit = hub_server.repos["models", "me/m"].refs["main"]
        assert f"me/m at main ({commit[:7]})" in page.inner_text("#masthead")
        page.close()
