"""Training on a million rows against two thousand. `--quick` exposes the cost of reading them."""

from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.scaling import write_table
from benchmarks.timing import measure_python_process, print_table

ROW_COUNTS = (2_000, 1_000_000)


def measure_training(directory, row_count):
    table = write_table(directory / "rows.csv", row_count, class_count=3)
    result = measure_python_process(
        "-m", "smallfm.training", "all", directory / str(row_count), "--quick", "--data", table
    )
    return f"{row_count:,}", f"{result.seconds:.1f} s", f"{result.peak_megabytes:.0f} MB"


def main():
    with TemporaryDirectory() as directory:
        rows = (measure_training(Path(directory), count) for count in ROW_COUNTS)
        print_table(("rows", "training", "peak memory"), rows)
