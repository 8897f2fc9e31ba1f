"""Load test: two hundred clients change class every few seconds, on a server with cold caches."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain
from statistics import median, quantiles

import psutil

from benchmarks.timing import print_table
from smallfm import Pipeline
from smallfm.player.slider import list_lam_values
from tests.support.server import VIEW, start_server

CLIENT_COUNT = 200
ROUND_COUNT = 3
ROUND_SECONDS = 20
NETWORK_LATENCY_SECONDS = 0.1
NETWORK_BYTES_PER_SECOND = 1.25e6


def simulate_client(server, lams, seed):
    """Return the latencies to the bundle for λ = 1, network delay included. Nothing is cached."""
    generator, end, latencies = random.Random(seed), time.monotonic() + ROUND_SECONDS, []
    time.sleep(generator.uniform(0, 4))
    while (start := time.monotonic()) < end:
        next_change, byte_count = start + generator.uniform(2, 5), 0
        request = {"view": VIEW | {"label": str(generator.randint(-1, 6))}, "stops": lams}
        with server.post("slides", request, stream=True) as response:
            response.raise_for_status()
            chunks = response.iter_content(None)
            for chunk in chunks:
                byte_count += len(chunk)
                if b"\n1 #" in chunk:
                    network_delay = NETWORK_LATENCY_SECONDS + byte_count / NETWORK_BYTES_PER_SECOND
                    latencies.append(time.monotonic() - start + network_delay)
                    break
            else:
                raise RuntimeError(f"The response to {request} has no bundle for λ = 1.")
            for _ in chunks:
                if time.monotonic() > next_change:
                    break
        time.sleep(max(next_change - time.monotonic(), 0))
    return latencies


def iterate_rows(server):
    lams = list(dict.fromkeys(["1", *list_lam_values(Pipeline.from_pretrained().model)]))
    for index in range(ROUND_COUNT):
        with ThreadPoolExecutor(CLIENT_COUNT) as pool:
            seeds = range(index * CLIENT_COUNT, (index + 1) * CLIENT_COUNT)
            latencies = list(chain(*pool.map(partial(simulate_client, server, lams), seeds)))
        yield (
            f"{index * ROUND_SECONDS} to {(index + 1) * ROUND_SECONDS} s",
            len(latencies),
            f"{median(latencies):.2f} s",
            f"{quantiles(latencies, n=20)[-1]:.2f} s",
            f"{psutil.Process(server.pid).memory_info().rss / 1e6:.0f} MB",
        )


def main():
    with start_server() as server:
        headings = ("interval", "changes", "median latency", "95th percentile", "memory")
        print_table(headings, iterate_rows(server))
