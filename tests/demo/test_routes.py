"""Statuses, heartbeats and cancellation of the page's endpoints, in this process."""

import json
from http.client import HTTPConnection
from threading import Event

import anyio
import gradio as gr
import pytest
import requests
from starlette.middleware import Middleware

from smallfm.core.errors import SmallFMError
from smallfm.demo import routes
from smallfm.demo.api import register_render_api
from smallfm.demo.guard import RequestGuard
from smallfm.demo.steer_tab import SteerTab
from smallfm.demo.work_queue import BusyError, WorkQueue, WorkQueues
from smallfm.render import encode
from tests.support.jobs import TIMEOUT_SECONDS, FakeJob
from tests.support.server import VIEW, find_free_port


async def call_route(route, request, disconnected=None):
    """Send `request` through ASGI, and return the response's status and body."""
    pending, sent = [{"type": "http.request", "body": json.dumps(request).encode()}], []

    async def receive():
        if pending:
            return pending.pop()
        await (disconnected or anyio.Event()).wait()
        return {"type": "http.disconnect"}

    async def send(message):
        sent.append(message)

    await route.app({"type": "http"}, receive, send)
    return sent[0]["status"], b"".join(message["body"] for message in sent[1:])


@pytest.mark.parametrize(("error", "status"), [(SmallFMError("invalid"), 422), (BusyError(), 503)])
def test_error_before_first_chunk_sets_status(error, status):
    async def handle_request(request):
        raise error
        yield

    route = routes.create_route("x", handle_request, heartbeat=True)
    assert anyio.run(call_route, route, {}) == (status, str(error).encode())


@pytest.mark.parametrize("heartbeat", [False, True])
def test_blank_lines_precede_slow_chunk_only_with_heartbeat(heartbeat, monkeypatch):
    monkeypatch.setattr(routes, "HEARTBEAT_SECONDS", 0.001)

    async def handle_request(request):
        for _ in range(10):
            await anyio.sleep(0.002)
        yield b"result"

    status, body = anyio.run(call_route, routes.create_route("x", handle_request, heartbeat), {})
    assert (status, body.strip()) == (200, b"result")
    assert body.startswith(b"\n") == heartbeat


def test_disconnect_after_heartbeat_cancels_job(monkeypatch):
    monkeypatch.setattr(routes, "HEARTBEAT_SECONDS", 0.001)
    job = FakeJob()

    async def handle_request(request):
        yield await WorkQueue(1).run(job)

    async def run_scenario():
        route, disconnected = routes.create_route("x", handle_request, True), anyio.Event()
        async with anyio.create_task_group() as group:
            group.start_soon(call_route, route, {}, disconnected)
            assert await anyio.to_thread.run_sync(job.started.wait, TIMEOUT_SECONDS)
            await anyio.sleep(0.05)
            disconnected.set()
        assert await anyio.to_thread.run_sync(job.ended.wait, TIMEOUT_SECONDS)
        assert job.was_cancelled

    anyio.run(run_scenario)


def test_queued_job_never_starts_after_disconnect():
    queue, started_indices, released = WorkQueue(1), [], Event()

    def run_job(index):
        started_indices.append(index)
        released.wait(TIMEOUT_SECONDS)
        return b"result"

    async def handle_request(request):
        yield await queue.run(run_job, request["index"])

    async def run_scenario():
        route, disconnected = routes.create_route("x", handle_request), anyio.Event()
        async with anyio.create_task_group() as group:
            for index in range(31):
                event = disconnected if index < 30 else None
                group.start_soon(call_route, route, {"index": index}, event)
                await anyio.wait_all_tasks_blocked()
            disconnected.set()
            await anyio.wait_all_tasks_blocked()
            released.set()

    anyio.run(run_scenario)
    assert started_indices == [0, 30]


@pytest.fixture(scope="module")
def steer_tab_server(pipe):
    """The first tab and its URL, with its routes and `/render` served from this process."""
    tab = SteerTab(pipe.model, WorkQueues())
    with gr.Blocks(analytics_enabled=False) as blocks:
        register_render_api(tab)
    _, url, _ = blocks.queue().launch(
        server_name="127.0.0.1",
        server_port=find_free_port(),
        share=False,
        quiet=True,
        ssr_mode=False,
        prevent_thread_lock=True,
        app_kwargs={"middleware": [Middleware(RequestGuard)], "routes": tab.create_routes()},
    )
    yield tab, url.rstrip("/")
    blocks.close()


@pytest.mark.parametrize("endpoint", ["slides", "file", "render"])
def test_disconnect_cancels_running_job(steer_tab_server, endpoint, monkeypatch):
    (tab, url), job = steer_tab_server, FakeJob()
    monkeypatch.setattr(tab, "pack_bundle", lambda *_: job())
    monkeypatch.setattr(encode, "write_scene", lambda *_: job())
    connection = HTTPConnection(url.removeprefix("http://"))
    if endpoint == "render":
        path = "/gradio_api/call/render"
        event_id = requests.post(url + path, json={"data": ["3", 1, 0]}).json()["event_id"]
        connection.request("GET", f"{path}/{event_id}")
        assert connection.getresponse().status == 200  # Gradio is streaming from here on
    else:
        request = {"view": VIEW, "stops": ["1"], "stop": "1", "format": "gif"}
        connection.request("POST", f"/player/{endpoint}", json.dumps(request))
    assert job.started.wait(TIMEOUT_SECONDS)
    assert not job.ended.is_set()
    connection.close()
    assert job.ended.wait(TIMEOUT_SECONDS)
    assert job.was_cancelled
