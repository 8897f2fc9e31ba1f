"""The latency of a class change, while two other clients request the slowest views."""

import base64
import random
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from statistics import median
from threading import Event

from benchmarks.timing import print_table, time_call
from tests.support.server import VIEW, start_server

CHANGE_COUNT = 14
SLOW_LAMS = ["0.03", "0.04", "0.05"]
SEEDS = count(1)  # a new seed for each request, so that none is a cache hit


def request_comparison(server, comparison):
    view = VIEW | {"label": "-1", "compare": comparison, "seed": str(next(SEEDS))}
    server.fetch_bundles(view, SLOW_LAMS)


def request_download(server):
    view = VIEW | {"label": "-1", "compare": "look-ahead", "seed": str(next(SEEDS))}
    request = {"view": view | {"trails": "true"}, "stop": SLOW_LAMS[0], "format": "gif"}
    server.post("file", request).raise_for_status()


def request_images(server):
    view = {"label": str(next(SEEDS) % 10)}
    server.fetch_bundles(view, [f"{random.uniform(0.1, 0.2):.6f}"], "images")


def request_grid_solve(server):
    word = "".join(random.choices("ABCDEFGHIJKLMNOPQRSTUVWXYZ", k=10))
    sketch = server.post("own-shape", {"word": word}).json()["sketches"][0]
    view = {"sketch": sketch, "layout": "pair", "bumps": [[0, 0]], "choices": []}
    server.fetch_bundles(view, ["3", "4"], "own-slides")


def request_table(server):
    rows = "\n".join(f"{k % 997},{k % 991},{'abc'[k % 3]}" for k in range(200_000))
    content = base64.b64encode(f"x,y,kind\n{rows}".encode()).decode()
    server.post("own-shape", {"table": content}).raise_for_status()


def request_games(server):
    request = {"alpha": random.uniform(0.1, 100), "theme": "light", "shape": "wide"}
    server.post("games", request).raise_for_status()


WORKLOADS = {
    "nothing": lambda server: time.sleep(0.1),
    "the look-ahead comparison": lambda server: request_comparison(server, "look-ahead"),
    "the rescaled comparison": lambda server: request_comparison(server, "rescaled"),
    "soft steering's messages": lambda server: request_comparison(server, "messages"),
    "GIF downloads": request_download,
    "images": request_images,
    "grid solves": request_grid_solve,
    "tables of 200,000 rows": request_table,
    "the games": request_games,
}


def measure_latencies(server, send_request):
    stopped, latencies = Event(), []

    def repeat_request():
        while not stopped.is_set():
            send_request(server)

    with ThreadPoolExecutor(2) as pool:
        clients = [pool.submit(repeat_request) for _ in range(2)]
        try:
            for index in range(CHANGE_COUNT):
                time.sleep(random.uniform(0.2, 0.6))
                view = VIEW | {"label": str(index % 7), "seed": str(next(SEEDS))}
                latencies.append(time_call(server.fetch_bundles, view, ["1"])[0])
        finally:
            stopped.set()
        for client in clients:
            client.result()
    return latencies


def iterate_rows(server):
    for name, send_request in WORKLOADS.items():
        latencies = measure_latencies(server, send_request)
        yield name, f"{median(latencies):.2f} s", f"{max(latencies):.2f} s"


def main():
    with start_server() as server:
        headings = ("two clients request", "the third's median latency", "maximum")
        print_table(headings, iterate_rows(server))
