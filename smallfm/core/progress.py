"""Progress bars and status messages, on stderr."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

import rich.progress
from rich.console import Console

from smallfm.core.cancellation import raise_if_cancelled

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def track[Item](items: Sequence[Item], name: str, transient: bool = False) -> Iterable[Item]:
    """Iterate with a progress bar. rich parses `name` as markup, so never pass user input."""
    return rich.progress.track(
        items, f"{name:<24}", console=console, refresh_per_second=2, transient=transient
    )


@contextmanager
def show_progress(name: str, total: float) -> Iterator[Callable[[float], None]]:
    """Yield a thread-safe function that checks for cancellation and advances a progress bar."""
    with rich.progress.Progress(console=console, refresh_per_second=2) as bar:
        task = bar.add_task(f"{name:<24}", total=total)

        def advance(amount: float) -> None:
            raise_if_cancelled()
            bar.advance(task, amount)

        yield advance
        bar.update(task, completed=total)
