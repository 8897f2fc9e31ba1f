"""Pushing and loading models with the real Hub client, against a mock Hub."""

import re
import time

import pytest
from huggingface_hub import ModelCard

from smallfm import hub
from tests.support.helpers import FORMAT_1, read_visible_files, run_python
from tests.support.hub_client import HubClient, expect_samples
from tests.support.hub_server import TOKEN

pytestmark = pytest.mark.integration


def test_trained_model_is_pushed_and_loads_online_and_from_cache(
    hub_server, author, reader, model_directory, tmp_path
):
    first = tmp_path / "first"
    output = author.run("all", first, "--data", "moons", "--quick", "--push", "me/m", "--tag", "v1")
    assert f"{hub_server.url}/me/m" in output
    assert "me/m is public. This publishes 2,400 of your points" in output
    repo = hub_server.repos["models", "me/m"]
    assert len(repo.commits) == 2  # its creation, and the push
    card = ModelCard(repo.files["README.md"].decode())
    assert card.data.library_name == "smallfm"
    assert "smallfm-train all FOLDER --data moons --quick\n" in card.text
    assert str(tmp_path) not in repr(repo.files)
    snippet = re.search(r"```python\n(.*?)```", card.text, re.DOTALL)[1]
    assert run_python("-c", snippet + "print(len(points))", **reader.environment).stdout == "512\n"

    (model_directory / "secret.txt").write_text("mine")
    (model_directory / "value" / "notes.txt").write_text("mine")
    repo.commit(
        repo.files | {"README.md": b"edited", "distilled/config.json": b"{}", "paper.pdf": b""}
    )
    author.run("push", model_directory, "me/m", "--keep-card")
    assert repo.files == read_visible_files(hub.BUNDLED) | {
        "README.md": b"edited",
        "paper.pdf": b"",
    }

    sources = [("me/m", {}), ("me/m", {"revision": "v1"})]
    assert reader.load(*sources) == [expect_samples(model_directory), expect_samples(first)]
    hub_server.stop()
    *cached, uncached = reader.load(*sources, ("me/m", {"local_files_only": True}), ("me/new", {}))
    assert cached == [
        expect_samples(model_directory),
        expect_samples(first),
        expect_samples(model_directory),
    ]
    assert "not in the cache" in uncached


def test_each_load_failure_has_a_specific_message(hub_server, reader):
    model = read_visible_files(hub.BUNDLED)
    hub_server.add_repo("me/m", model)
    hub_server.add_repo("me/private", model, private=True)
    hub_server.add_repo(
        "me/gpt", {"config.json": b'{"n_layer": 6}', "base/model.safetensors": b"0"}
    )
    hub_server.add_repo(
        "me/truncated", model | {"base/model.safetensors": model["base/model.safetensors"][:999]}
    )
    assert "not a smallfm model" in reader.load(("me/gpt", {}))[0]
    assert set(hub_server.downloads) == {"config.json"}
    cases = {
        "no directory me/typo, and no such Hub repo. Check": ("me/typo", {"token": TOKEN}),
        "has no revision 'v9'": ("me/m", {"revision": "v9"}),
        "If the repo is private, give a valid token": ("me/private", {}),
        "refuses your token": ("me/private", {"token": "hf_old"}),
        "Cannot have --": ("me/a--b", {}),
        "truncated": ("me/truncated", {}),
        "downloads are off": ("me/m", {"local_files_only": True}),
        "does not exist": ("./typo", {}),
    }
    *messages, allowed = reader.load(*cases.values(), ("me/private", {"token": TOKEN}))
    for expected, message in zip(cases, messages, strict=True):
        assert expected in message
    assert allowed == expect_samples(hub.BUNDLED)
    assert "refuses HF_TOKEN" in reader.load(("me/typo", {}), HF_TOKEN="hf_old")[0]


def test_push_is_validated_before_training_and_can_be_retried(hub_server, author, reader, tmp_path):
    arguments = ("all", tmp_path / "m", "--data", "moons", "--quick", "--push", "me/m", "--private")
    assert "not logged in" in reader.run_failing(*arguments)
    assert "refuses HF_TOKEN, which overrides" in reader.run_failing(*arguments, HF_TOKEN="hf_old")
    hub_server.add_repo("me/gpt", {"config.json": b"{}"})
    for options, cause in {
        ("--public",): "--private or --public, not both",
        ("--no-data", "--with-data"): "--with-data or --no-data, not both",
        ("--push", "me/gpt"): "not a smallfm model",
    }.items():
        assert cause in author.run_failing(*arguments, *options)
    assert "--public go with --push" in author.run_failing("all", tmp_path / "m", "--public")
    assert not (tmp_path / "m").exists()
    hub_server.injected_errors = {"commit": "The storage quota is used up."}
    error = author.run_failing(*arguments)
    assert "quota" in error
    assert f"smallfm-train push {tmp_path / 'm'} me/m --private" in error
    hub_server.injected_errors = {}
    author.run("push", tmp_path / "m", "m", "--private", "--no-data")
    repo = hub_server.repos["models", "me/m"]
    assert repo.settings["private"]
    assert hub.DATA not in repo.files
    assert repo.files[hub.PREVIEW] != (tmp_path / "m" / hub.PREVIEW).read_bytes()
    assert author.load(("me/m", {})) == [expect_samples(tmp_path / "m")]


def test_foreign_repo_or_visibility_mismatch_is_rejected_without_a_commit(hub_server, author):
    hub_server.add_repo("me/model", read_visible_files(hub.BUNDLED))
    hub_server.add_repo("me/gpt", {"config.json": b'{"n_layer": 6}', "README.md": b"mine"})
    hub_server.add_repo("me/lora", {"adapter.bin": b"0", "README.md": b"mine"})
    hub_server.add_repo("me/app", {"app.py": b"from smallfm import Pipeline"}, "spaces")
    custom = {"app.py": b"from smallfm import cli", "Dockerfile": b"FROM mine"}
    hub_server.add_repo("me/custom", custom, "spaces")
    hub_server.add_repo("me/site", {"index.html": b"mine"}, "spaces")
    hub_server.add_repo("me/open", {".gitattributes": b"", "README.md": b"---\nlicense: mit\n---"})
    hub_server.add_repo("me/closed", {}, private=True)
    for repo in ("me/gpt", "me/lora"):
        assert "not a smallfm model" in author.run_failing("push", hub.BUNDLED, repo)
    for repo in ("me/app", "me/custom", "me/site"):
        assert "not a smallfm space" in author.run_failing("space", repo, "--model", "me/model")
    assert "is public" in author.run_failing("push", hub.BUNDLED, "me/open", "--private")
    assert "is private" in author.run_failing("push", hub.BUNDLED, "me/closed", "--public")
    assert {len(repo.commits) for repo in hub_server.repos.values()} == {1}
    author.run("push", hub.BUNDLED, "me/open")


def test_user_rows_reach_a_public_repo_only_with_the_with_data_option(
    hub_server, author, user_model_directory
):
    hub_server.add_repo("me/open", {})
    for repo, options, private, rows in [
        ("me/a", [], True, True),
        ("me/a", ["--no-data"], True, False),
        ("me/b", ["--with-data"], True, True),
        ("me/c", ["--public", "--with-data"], False, True),
        ("me/d", ["--public"], False, False),
        ("me/open", [], False, False),
    ]:
        author.run("push", user_model_directory, repo, *options)
        published = hub_server.repos["models", repo]
        assert (bool(published.settings.get("private")), hub.DATA in published.files) == (
            private,
            rows,
        )
    assert author.load(("me/d", {})) == [expect_samples(user_model_directory)]
    assert "Train it again" in author.run_failing("push", FORMAT_1, "me/old", "--public")
    assert ("models", "me/old") not in hub_server.repos


def test_lfs_upload_reports_the_hub_message_of_each_failure(hub_server, tmp_path):
    hub_server.requires_lfs = True
    arguments = ("push", hub.BUNDLED, "me/m", "--tag", "v1")
    with HubClient(hub_server, tmp_path, TOKEN, HF_HUB_DISABLE_XET="1") as author:
        for part, context in {"card": "README.md", "blob": "uploading", "tag": "tag"}.items():
            hub_server.injected_errors = {part: "Refused:\nthe real reason"}
            message = author.run_failing(*arguments)
            assert "the real reason" in message
            assert context in message
        repo = hub_server.repos["models", "me/m"]
        assert f"commit {repo.refs['main'][:7]} is published" in message
        hub_server.injected_errors = {}
        author.run(*arguments)
        assert (
            read_visible_files(hub.BUNDLED)["value/model.safetensors"] in hub_server.blobs.values()
        )
        assert author.load(("me/m", {"revision": "v1"})) == [expect_samples(hub.BUNDLED)]


def test_partial_download_keeps_the_cached_model(hub_server, author, user_model_directory):
    hub_server.add_repo("me/m", read_visible_files(hub.BUNDLED))
    sources = ("me/m", {}), ("me/m", {"local_files_only": True})
    assert author.load(*sources) == [expect_samples(hub.BUNDLED)] * 2
    hub_server.repos["models", "me/m"].commit(read_visible_files(user_model_directory))
    hub_server.injected_errors = {"value/model.safetensors": "The link broke."}
    author.run_failing("push", hub.BUNDLED, "me/m", "--private")
    assert author.load(*sources) == [expect_samples(hub.BUNDLED)] * 2
    assert "Using the cached me/m" in author.output
    hub_server.injected_errors = {}
    assert author.load(*sources) == [expect_samples(user_model_directory)] * 2


def test_unresponsive_hub_times_out(hub_server, tmp_path):
    hub_server.add_repo("me/m", read_visible_files(hub.BUNDLED))
    with HubClient(hub_server, tmp_path, TOKEN, HF_HUB_ETAG_TIMEOUT="2") as author:
        assert author.load(("me/m", {})) == [expect_samples(hub.BUNDLED)]
        pinned = {"revision": hub_server.repos["models", "me/m"].refs["main"]}
        hub_server.stalled_path, start = "/", time.monotonic()
        *cached, uncached = author.load(("me/m", {}), ("me/m", pinned), ("me/new", {}))
        assert cached == [expect_samples(hub.BUNDLED)] * 2
        assert "Using the cached me/m" in author.output
        assert "not in the cache and cannot be downloaded: timed out" in uncached
        for hub_server.stalled_path in ("whoami", "/refs"):
            assert "timed out" in author.run_failing("push", hub.BUNDLED, "me/m", "--tag", "v1")
        assert time.monotonic() - start < 60
