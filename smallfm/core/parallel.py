"""The one thread pool. Small networks run faster on a thread each than on shared torch threads."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from threading import Event

import torch

from smallfm.core.cancellation import Cancelled, get_checkpoint, use_checkpoint
from smallfm.core.torch_modes import reset_torch_modes


def run_in_parallel[Item, Result](
    function: Callable[[Item], Result],
    items: Sequence[Item],
    *,
    worker_count: int | None = None,
    threads_per_worker: int = 1,
) -> list[Result]:
    """Return `[function(item) for item in items]`, computed under `reset_torch_modes` in threads.

    `worker_count` defaults to torch's thread count. Each job must draw from its own generator.
    The first error, an interrupt or the caller's cancellation stops the other jobs at their next
    `raise_if_cancelled`, and is raised once they have stopped.
    """
    thread_count = torch.get_num_threads()
    caller_checkpoint, stop_event = get_checkpoint(), Event()

    def check_cancelled() -> None:
        if stop_event.is_set():
            raise Cancelled
        if caller_checkpoint is not None:
            caller_checkpoint()

    def run_job(item: Item) -> Result:
        check_cancelled()
        torch.get_num_threads()  # torch resets a thread's count on first use, so trigger that first
        torch.set_num_threads(threads_per_worker)
        with reset_torch_modes(), use_checkpoint(check_cancelled):
            return function(item)

    pool = ThreadPoolExecutor(worker_count or thread_count)
    try:
        futures = [pool.submit(run_job, item) for item in items]
        for future in as_completed(futures):
            future.result()
        return [future.result() for future in futures]
    finally:
        stop_event.set()
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(thread_count)
