"""Publishing Spaces with the real Hub client, against a mock Hub."""

import shutil

import pytest
import requests
from huggingface_hub import SpaceCard

from smallfm import from_arrays, hub
from smallfm.training import train
from tests.support.frames import read_bundles
from tests.support.helpers import FORMAT_1, ROOT, create_blobs, read_visible_files
from tests.support.server import start_server

pytestmark = pytest.mark.integration


def test_space_rejects_a_model_that_it_cannot_load(hub_server, author):
    model = read_visible_files(hub.BUNDLED)
    hub_server.add_repo("me/private", model, private=True)
    hub_server.add_repo(
        "me/bare", {name: blob for name, blob in model.items() if not name.endswith(hub.WEIGHTS)}
    )
    hub_server.add_repo(
        "me/untrained", {name: blob for name, blob in model.items() if "/" not in name}
    )
    space = ("space", "me/s", "--model")
    hub_server.has_paid_plan = True
    assert "me/private is private" in author.run_failing(*space, "me/private")
    assert "model.safetensors is missing" in author.run_failing(*space, "me/bare")
    assert "not trained" in author.run_failing(*space, "me/untrained")
    assert "uploads nothing" in author.run_failing(*space, "me/bare", "--out", "unwritten")
    assert ("spaces", "me/s") not in hub_server.repos
    assert "add the secret HF_TOKEN" in author.run(*space, "me/private", "--private")
    hub_server.repos["spaces", "me/s"].settings = {"private": False, "secrets": ["HF_TOKEN"]}
    assert "anyone can sample it" in author.run(*space, "me/private")


def test_docker_space_is_created_and_serves_the_pushed_model(hub_server, author, reader, tmp_path):
    hub_server.add_repo("me/m", read_visible_files(hub.BUNDLED))
    error = author.run_failing("space", "me/s", "--model", "me/m")
    assert "paid plan" in error
    assert "--static" in error
    hub_server.has_paid_plan = True
    author.run("space", "me/s", "--model", "me/m")
    space = hub_server.repos["spaces", "me/s"]
    assert {name.split("/")[0] for name in space.files} == {
        "app.py",
        "Dockerfile",
        "requirements.txt",
        "README.md",
        "smallfm",
    }
    card = SpaceCard(space.files["README.md"].decode()).data
    assert (space.settings["sdk"], card.sdk, card.models) == ("docker", "docker", ["me/m"])

    author.run("space", "--model", "me/m", "--out", tmp_path / "space")
    assert read_visible_files(tmp_path / "space").keys() == space.files.keys()
    shutil.rmtree(tmp_path / "author")
    environment = {name: value for name, value in reader.environment.items() if value}
    with start_server(cwd=tmp_path / "space", **environment) as page:
        revision = hub_server.repos["models", "me/m"].refs["main"][:7]
        assert f"me/m at main ({revision})" in requests.get(f"{page.url}/config").text


def test_zerogpu_space_is_not_modified(hub_server, author):
    hub_server.add_repo("me/m", read_visible_files(hub.BUNDLED))
    hub_server.add_repo(
        "me/s", {"app.py": b"from smallfm import cli"}, "spaces", hardware="zero-a10g"
    )
    for kind in (("--model", "me/m"), ("--static",)):
        assert "is on ZeroGPU" in author.run_failing("space", "me/s", *kind)
    assert len(hub_server.repos["spaces", "me/s"].commits) == 1


def count_rows_shown(space):
    bundles = read_bundles(space.files["index.html"].decode())
    layers = [layer for bundle in bundles for panel in bundle["panels"] for layer in panel]
    return max(layer["values"]["shape"][1] for layer in layers if layer.get("colour") == "data")


def test_static_space_needs_no_paid_plan_and_keeps_user_rows_private(hub_server, author):
    def publish_static(name, *options):
        author.run("space", name, "--static", "--model", FORMAT_1, *options)
        space = hub_server.repos["spaces", name]
        assert space.files.keys() == {"index.html", "README.md"}
        assert SpaceCard(space.files["README.md"].decode()).data.sdk == "static"
        return bool(space.settings["private"]), count_rows_shown(space) > 0

    assert publish_static("me/own") == (True, True)
    assert publish_static("me/bare", "--private", "--no-data") == (True, False)
    # This model is from 0.1.0, so even its units would reveal rows.
    public = ("space", "me/open", "--static", "--model", FORMAT_1, "--public")
    assert "would give rows away" in author.run_failing(*public)
    assert publish_static("me/open", "--public", "--with-data") == (False, True)


def test_protected_static_space_gets_no_rows(hub_server, author, reduced_training_steps, tmp_path):
    data = from_arrays(create_blobs().points)
    train(tmp_path / "m", data, False, stages=["base", "conditional"], quick=True)
    arguments = ("space", "me/s", "--static", "--model", tmp_path / "m")
    for visibility in ("protected", "protected-listed"):
        hub_server.add_repo("me/s", {}, "spaces", private=True, visibility=visibility)
        assert f"exists and is {visibility}." in author.run_failing(*arguments, "--private")
    output = author.run(*arguments)
    assert "me/s is protected-listed, so anyone can open its page" in output
    assert count_rows_shown(hub_server.repos["spaces", "me/s"]) == 0


def test_open_space_rejects_a_private_model_with_rows(hub_server, author, user_model_directory):
    hub_server.add_repo("me/m", read_visible_files(user_model_directory), private=True)
    arguments = ("space", "me/s", "--model", "me/m")
    for visibility in ("protected", "public"):
        for secrets in ([], ["HF_TOKEN"]):
            settings = {"private": visibility != "public", "visibility": visibility}
            hub_server.add_repo("me/s", {}, "spaces", secrets=secrets, **settings)
            assert f"me/m is private, and me/s is {visibility}" in author.run_failing(*arguments)
            assert not hub_server.repos["spaces", "me/s"].files
    author.run("push", user_model_directory, "me/m", "--no-data")
    assert "anyone can sample it" in author.run(*arguments)
    hub_server.add_repo("me/m", read_visible_files(FORMAT_1), private=True)
    author.run("push", FORMAT_1, "me/m", "--no-data")
    assert "would give rows away" in author.run_failing(*arguments)


def test_space_of_another_sdk_is_converted(hub_server, author):
    hub_server.add_repo("me/m", read_visible_files(hub.BUNDLED))
    released = {
        "README.md": b"---\nsdk: gradio\nsdk_version: 6.34.0\napp_file: app.py\n---\n",
        "app.py": b"from smallfm import cli\n",
        "requirements.txt": b"torch",
        "smallfm/removed.py": b"",
        "notes.txt": b"mine",
    }
    hub_server.add_repo("me/s", released, "spaces", hardware="cpu-basic")
    space = hub_server.repos["spaces", "me/s"]
    for _ in range(2):  # the second update must recognise the files of the first
        author.run("space", "me/s", "--model", "me/m")
    card = SpaceCard(space.files["README.md"].decode()).data
    assert (card.sdk, card.sdk_version, card.app_file) == ("docker", None, None)
    assert released.keys() - space.files.keys() == {"smallfm/removed.py"}
    assert space.files["Dockerfile"] == (ROOT / "hub_card" / "Dockerfile").read_bytes()
    author.run("space", "me/s", "--static", "--model", FORMAT_1, "--with-data")
    assert space.files.keys() == {"README.md", "index.html", "notes.txt"}
