"""The served page's `/render` API, its request guard and its lifecycle."""

import json
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path

import gradio as gr
import psutil
import pytest
import requests
from gradio_client import Client
from gradio_client.exceptions import AppError

from smallfm.demo import page
from smallfm.demo.steer_tab import SteerTab
from smallfm.demo.work_queue import WorkQueues
from smallfm.player.views import parse_view
from smallfm.render import animate
from tests.support.server import VIEW, decode_json_blob, start_server


@pytest.fixture(scope="module")
def client(server, tmp_path_factory):
    return Client(server.url, verbose=False, download_files=tmp_path_factory.mktemp("downloads"))


@pytest.mark.parametrize(
    ("label", "lam"), [("3", 0.5), pytest.param(None, None, marks=pytest.mark.integration)]
)
def test_render_api_returns_same_gif_as_animate(client, pipe, tmp_path, label, lam):
    gif = Path(client.predict(label, lam, 7, api_name="/render")).read_bytes()
    assert gif == animate(pipe, tmp_path / "a.gif", label=label, lam=lam, seed=7).read_bytes()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("nine", 1, 0), "Unknown label"),
        ((["3"], 1, 0), "Unknown label"),
        (("3", 1e300, 0), "from 0.03 to 10"),
        (("3", "1", 0), "from 0.03 to 10"),
        (("3", 1, -1), "seed"),
    ],
)
def test_render_api_names_invalid_argument(client, arguments, message):
    with pytest.raises(AppError, match=message):
        client.predict(*arguments, api_name="/render")


def test_render_api_rejects_nan(server):
    url, headers = f"{server.url}/gradio_api/call/render", {"content-type": "application/json"}
    event_id = requests.post(url, '{"data": ["3", NaN, 0]}', headers=headers).json()["event_id"]
    assert "event: error" in requests.get(f"{url}/{event_id}").text


def test_oversized_request_is_rejected_before_its_body_is_read(server):
    connection = HTTPConnection(server.url.removeprefix("http://"))
    headers = {"Content-Length": str(2**33)}
    connection.request("POST", "/gradio_api/component_server", headers=headers)
    assert connection.getresponse().status == 413


def test_request_with_path_or_url_is_rejected(server, tmp_path):
    (tmp_path / "private.txt").write_text("private")
    for path in (str(tmp_path / "private.txt"), f"{server.url}/config"):
        file = {"path": path, "meta": {"_type": "gradio.FileData"}}
        body = json.dumps({"data": [file, 1, 0]}).replace("path", "\\u0070ath")
        response = requests.post(f"{server.url}/gradio_api/call/render", body)
        assert (response.status_code, response.text) == (422, "This page takes no paths or URLs.")


@pytest.mark.integration
def test_concurrent_requests_match_sequential_results(server, pipe):
    queries = [
        (VIEW | {"label": str(index % 8 - 1), "seed": str(index)}, str(0.1 + index / 2))
        for index in range(12)
    ]

    def fetch_bundle(query):
        view, lam = query
        return server.fetch_bundles(view, [lam])[lam]

    with ThreadPoolExecutor(12) as pool:
        bundles = list(pool.map(fetch_bundle, queries))
    expected = [
        SteerTab(pipe.model, WorkQueues()).pack_bundle(parse_view(pipe.model, *query))
        for query in queries
    ]
    assert len({bundle.root for bundle in expected}) == 12
    assert bundles == [decode_json_blob(bundle.blobs[bundle.root]) for bundle in expected]


@pytest.mark.parametrize(("variable", "expected"), [("", False), ("False", False), ("True", True)])
def test_app_shares_only_on_request(pipe, monkeypatch, variable, expected):
    """Gradio decides for itself if `share` is None. `launch` is a mock, so no tunnel opens."""
    options = {}
    monkeypatch.setenv("GRADIO_SHARE", variable)
    monkeypatch.setattr(gr.Blocks, "launch", lambda _, **keywords: options.update(keywords))
    monkeypatch.setattr(page, "build_page", lambda _: (gr.Blocks(analytics_enabled=False), []))
    monkeypatch.setattr(page.signal, "signal", lambda *_: None)
    monkeypatch.setattr(page.torch, "set_num_threads", lambda _: None)
    page.serve(pipe)
    assert options["share"] is expected


@pytest.mark.integration
def test_sigterm_deletes_rendered_gifs():
    with start_server() as server:
        client = Client(server.url, verbose=False, download_files=False)
        client.predict("3", 1, 0, api_name="/render")
        assert list(Path(server.temporary_directory).rglob("*.gif"))
        process = psutil.Process(server.pid)
        process.terminate()
        process.wait(30)
        assert not list(Path(server.temporary_directory).rglob("*.gif"))
