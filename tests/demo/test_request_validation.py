"""The server validates every field of a request, which need not come from the page."""

import sys

import psutil
import pytest

from smallfm.demo.sketches import describe_source
from tests.support.server import VIEW
from tests.support.sketches import CIRCLE, create_table_source, create_workbook

MEMORY_LIMIT_BYTES = 2 * 10**9
PNG_SIGNATURE = b"\x89PNG"
INVALID_VALUES = [None, "x", "/etc/passwd", 1e300, -5, 10**30, [1], {"a": 1}]
INVALID_SKETCH_VALUES = ["x" * 999, 1e300, -5, 10**30, [1], {"a": 1}, "\ud800"]
MALFORMED_POINTS = [[[1e39] * 2], [["a", "b"]], [[1], [2, 3]]]
FILE_REQUEST = {"view": VIEW, "stop": "1", "format": "png", "theme": "dark", "time": 0.5}
GAMES_REQUEST = {"alpha": 1, "theme": "dark", "shape": "wide"}
TABLE_SOURCE = create_table_source("a,b\n1,2\n3,5\n", name="t", options={}, x="a", y="b", label="")


@pytest.fixture(scope="module", autouse=True)
def server_memory_limit(server):
    """A request that causes a huge allocation then fails its test, and not the machine."""
    if sys.platform != "linux":
        yield
        return
    process = psutil.Process(server.pid)
    soft_limit, hard_limit = process.rlimit(psutil.RLIMIT_DATA)
    process.rlimit(psutil.RLIMIT_DATA, (MEMORY_LIMIT_BYTES, hard_limit))
    yield
    process.rlimit(psutil.RLIMIT_DATA, (soft_limit, hard_limit))


@pytest.fixture(scope="module")
def sketch_view():
    sketch = describe_source({"word": "ok"})["sketches"][0]
    return {"sketch": sketch, "layout": "pair", "bumps": [[0, 0]], "choices": []}


def assert_sources_are_rejected(server, sources):
    for source in sources:
        assert server.post("own-shape", source).status_code == 422
        request = {"source": source, "bumps": [], "choices": []}
        assert server.post("own-bundle", request).status_code == 422


@pytest.mark.parametrize("field", VIEW)
def test_invalid_view_field_gives_error_bundle(server, field):
    for value in [*INVALID_VALUES, "nan", "-5", "1e400"]:
        bundles = server.fetch_bundles(VIEW | {"compare": "soft", field: value}, ["1"])
        assert " must be " in bundles["1"]["error"]


def test_lam_out_of_range_gives_error_bundle(server):
    assert "from 0.03 to 10" in server.fetch_bundles(VIEW, ["99"])["99"]["error"]


def test_request_that_is_not_an_object_is_rejected(server):
    for value in INVALID_VALUES:
        assert server.post("slides", value).status_code == 422


def test_invalid_slider_values_are_rejected(server):
    for value in [*INVALID_VALUES, ["1"] * 101]:
        assert server.post("slides", {"view": VIEW, "stops": value}).status_code == 422


@pytest.mark.parametrize(("route", "body"), [("file", FILE_REQUEST), ("games", GAMES_REQUEST)])
def test_valid_request_returns_png(server, route, body):
    assert server.post(route, body).content.startswith(PNG_SIGNATURE)


@pytest.mark.parametrize("field", FILE_REQUEST)
def test_invalid_download_field_is_rejected(server, field):
    for value in INVALID_VALUES:
        assert server.post("file", FILE_REQUEST | {field: value}).status_code == 422


@pytest.mark.parametrize("field", GAMES_REQUEST)
def test_invalid_games_field_is_rejected(server, field):
    for value in INVALID_VALUES:
        response = server.post("games", GAMES_REQUEST | {field: value})
        assert response.status_code == 422 and " must be " in response.text


def test_invalid_sketch_view_field_gives_error_bundle(server, sketch_view):
    sketch = sketch_view["sketch"]
    for value in [*INVALID_SKETCH_VALUES, *MALFORMED_POINTS, [[1, 1]] * 3000]:
        views = [sketch_view | {field: value} for field in sketch_view]
        views += [sketch_view | {"sketch": sketch | {field: value}} for field in sketch]
        for view in views:
            assert " must be " in server.fetch_bundles(view, ["1"], "own-slides")["1"]["error"]


def test_invalid_sketch_lam_gives_error_bundle(server, sketch_view):
    for bundle in server.fetch_bundles(sketch_view, ["0", "nan", "11", "x"], "own-slides").values():
        assert "from 0.03 to 10" in bundle["error"]


def test_source_of_wrong_type_is_rejected(server):
    values = [None, "x" * 99, 5, [], [1], [[1, 1]] * 30_000]
    sources = [{kind: value} for kind in ("word", "drawing", "table") for value in values]
    assert_sources_are_rejected(server, [*sources, {"word": ""}, {"drawing": ""}, {}, "word"])


def test_invalid_stroke_is_rejected(server):
    invalid_points = [None, "x" * 99, 5, [], [1], [[1, 1]] * 30_000, *MALFORMED_POINTS]
    strokes = [{"pen": "blue", "points": points} for points in invalid_points]
    strokes += [{"pen": pen, "points": CIRCLE} for pen in INVALID_SKETCH_VALUES]
    assert_sources_are_rejected(server, [{"drawing": [stroke]} for stroke in strokes])


def test_invalid_table_field_is_rejected(server):
    for value in INVALID_SKETCH_VALUES:
        overrides = [*({field: value} for field in TABLE_SOURCE), {"options": {"encoding": value}}]
        assert_sources_are_rejected(server, [TABLE_SOURCE | override for override in overrides])


def test_empty_table_is_reported(server):
    assert "is empty" in server.post("own-shape", {"table": ""}).json()["error"]


def test_table_above_upload_limit_is_rejected(server):
    assert "up to 5 MB" in server.post("own-shape", {"table": "A" * 7_200_000}).text


@pytest.mark.integration
def test_workbook_that_decompresses_far_above_limit_is_rejected(server):
    workbook = create_workbook([[row, row, f"{row}{'a' * 30_000}"] for row in range(3_600)])
    assert len(workbook) < 500_000
    error = server.post("own-shape", create_table_source(workbook)).json()["error"]
    assert "is larger than the limit" in error
