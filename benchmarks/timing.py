"""Timing of functions and subprocesses, and Markdown tables of the results."""

import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

ROOT = Path(__file__).parents[1]


class ProcessResult(NamedTuple):
    seconds: float
    peak_megabytes: float
    stdout: str


def time_call(function, *arguments, **keywords):
    """Return (seconds, result)."""
    start = time.perf_counter()
    result = function(*arguments, **keywords)
    return time.perf_counter() - start, result


def time_interleaved(jobs, round_count):
    """Return each job's median seconds. The jobs alternate, and receive the round's index."""
    seconds = [[time_call(job, index)[0] for job in jobs] for index in range(round_count)]
    return [median(column) for column in zip(*seconds, strict=True)]


def measure_python_process(*arguments):
    start = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    child = subprocess.Popen(
        command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    )
    stdout = child.stdout.read()
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise RuntimeError(f"{command} exited with status {os.waitstatus_to_exitcode(status)}.")
    return ProcessResult(time.perf_counter() - start, usage.ru_maxrss / 1024, stdout)


def iterate_table_lines(headings, rows):
    for row in (headings, ["---"] * len(headings)):
        yield _format_row(row)
    yield from map(_format_row, rows)


def print_table(headings, rows):
    """Print each row as soon as the iterable `rows` yields it."""
    for line in iterate_table_lines(headings, rows):
        print(line, end="", flush=True)
    print()


def _format_row(cells):
    return f"| {' | '.join(map(str, cells))} |\n"
