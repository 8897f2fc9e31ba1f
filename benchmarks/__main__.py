"""Run the named benchmarks, or all of them. Each prints Markdown, and needs an idle machine."""

import argparse
import importlib

from smallfm.core.progress import console

NAMES = (
    "control",
    "methods",
    "board",
    "training",
    "sampler",
    "gifs",
    "talk",
    "images",
    "page",
    "load",
    "contention",
    "own_data",
    "rows",
    "soft",
    "sac",
    "scaling",
)

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(NAMES))
names = parser.parse_args().names or NAMES
if unknown := set(names) - set(NAMES):
    parser.error(f"unknown benchmarks: {', '.join(unknown)}")
console.quiet = True
for name in names:
    print(f"\n## {name}\n", flush=True)
    importlib.import_module(f"benchmarks.{name}").main()
