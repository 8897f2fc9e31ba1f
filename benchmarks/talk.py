"""Six figures at 1920 × 1080 from one talk file, and then a run in which all are up to date."""

from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.timing import measure_python_process, print_table

DEFAULTS = '[defaults]\nsize = "1920x1080"\nlabel = 3'
FIGURES = {
    "pair.gif": 'layout = "pair"\nlam = 0.5',
    "lams.gif": 'lam = [0.2, 2, 5]\ntitle = "The effect of λ"',
    "pair.mp4": 'layout = "pair"\nlam = 1',
    "live.html": 'layout = "pair"\nlam = 1',
    "grid.png": 'layout = "grid"\nlam = 1',
    "sweep.pdf": 'layout = "sweep"',
}


def main():
    with TemporaryDirectory() as directory:
        path = Path(directory) / "talk.toml"
        entries = (f'[[picture]]\nfile = "{name}"\n{keys}' for name, keys in FIGURES.items())
        path.write_text("\n".join([DEFAULTS, *entries]), encoding="utf-8")
        runs = [measure_python_process("-m", "smallfm", "talk", path) for _ in range(2)]
        max_gif_bytes = max(gif.stat().st_size for gif in path.parent.glob("*.gif"))
        row = (*(f"{run.seconds:.1f} s" for run in runs), f"{max_gif_bytes / 1e6:.1f} MB")
        print_table(("first run", "second run", "largest GIF"), [row])
