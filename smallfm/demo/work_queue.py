"""Work queues for the page's requests, scheduled so that a slow job delays no other visitor."""

import asyncio
import math
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from threading import Event
from typing import Any

import anyio

from smallfm.core.caching import LRUCache
from smallfm.core.cancellation import Cancelled, use_checkpoint
from smallfm.core.errors import SmallFMError

TIME_SLICE_SECONDS = 0.4  # of the job's own CPU time, so that load does not make a job slow
MAX_PAUSE_SECONDS = 0.5
MIN_RUN_SECONDS = 0.05  # between two pauses, so that a paused job cannot starve


class BusyError(SmallFMError):
    """A queue is at capacity. The same request may succeed later."""

    def __init__(self) -> None:
        super().__init__("The page is very busy. Try again in a moment.")


@dataclass(eq=False)
class _JobState:
    task: asyncio.Task[Any] | None
    start_cpu_time: float = 0
    next_pause_time: float = 0
    is_slow: bool = False


class WorkQueue:
    """Runs jobs in threads, on `slot_count` slots for which at most `max_waiting_jobs` wait.

    A cancelled job never starts, or stops at its next `raise_if_cancelled`. At that checkpoint:

    - A job that has used its time slice becomes slow and frees its slot, if the queue has fewer
      than `max_slow_jobs` slow jobs. Otherwise it fails with `BusyError`, or keeps its slot if the
      queue has a `priority_queue`.
    - A slow job, and any job of a queue with a `priority_queue`, pauses while a priority job holds
      a slot. Threads share the GIL, so a free slot alone would not make that job fast.
    """

    def __init__(
        self,
        slot_count: int,
        max_waiting_jobs: int = 500,
        max_slow_jobs: int = 2,
        priority_queue: WorkQueue | None = None,
    ) -> None:
        self._slots, self._max_waiting_jobs = anyio.CapacityLimiter(slot_count), max_waiting_jobs
        self._threads = anyio.CapacityLimiter(math.inf)
        self._max_slow_jobs, self._slow_job_count = max_slow_jobs, 0
        self._priority_queue = priority_queue
        self._idle = Event()
        self._idle.set()

    async def run[Result](self, job: Callable[..., Result], *arguments: Any) -> Result:
        if self._slots.statistics().tasks_waiting >= self._max_waiting_jobs:
            raise BusyError
        state = _JobState(asyncio.current_task())

        def execute_job() -> Result:
            state.start_cpu_time = time.thread_time()
            with use_checkpoint(partial(self._run_checkpoint, state)):
                return job(*arguments)

        await self._slots.acquire_on_behalf_of(state)
        self._idle.clear()
        try:
            return await anyio.to_thread.run_sync(execute_job, limiter=self._threads)
        except Cancelled:
            raise BusyError from None
        finally:
            if state.is_slow:
                self._slow_job_count -= 1
            else:
                self._release_slot(state)

    async def run_cached[Result](
        self, cache: LRUCache, key: Hashable, job: Callable[[], Result]
    ) -> Result:
        """Return the cached result for `key` without taking a slot, or else run `job`.

        Requests share no unfinished job, so cancelling one cannot fail another.
        """
        # Look again once the slot is acquired: an earlier job may have had the same key.
        result = cache.get(key) or await self.run(lambda: cache.get(key) or job())
        cache.put(key, result)
        return result

    def _run_checkpoint(self, job: _JobState) -> None:
        """Runs in the job's thread. All other methods run in the event loop."""
        anyio.from_thread.check_cancelled()
        if job.task and job.task.cancelling():  # Gradio cancels tasks, not anyio's scopes
            raise asyncio.CancelledError
        if not job.is_slow and time.thread_time() - job.start_cpu_time >= TIME_SLICE_SECONDS:
            anyio.from_thread.run_sync(self._demote_job, job)
            if not (job.is_slow or self._priority_queue):
                raise Cancelled
            job.start_cpu_time = time.thread_time()
        may_pause = job.is_slow or self._priority_queue
        if may_pause and time.monotonic() >= job.next_pause_time:
            timed_out = not (self._priority_queue or self)._idle.wait(MAX_PAUSE_SECONDS)
            if timed_out:
                job.next_pause_time = time.monotonic() + MIN_RUN_SECONDS

    def _demote_job(self, job: _JobState) -> None:
        if self._slow_job_count < self._max_slow_jobs:
            job.is_slow = True
            self._slow_job_count += 1
            self._release_slot(job)

    def _release_slot(self, job: _JobState) -> None:
        self._slots.release_on_behalf_of(job)
        if not self._slots.borrowed_tokens:
            self._idle.set()


class WorkQueues:
    """`interactive` computes what a visitor is waiting to see, and has priority over the rest."""

    def __init__(self) -> None:
        self.interactive = WorkQueue(3, max_slow_jobs=12)
        self.prefetch = WorkQueue(1, priority_queue=self.interactive)
        self.sketch_prefetch = WorkQueue(1, priority_queue=self.interactive)
        self.files = WorkQueue(1, priority_queue=self.interactive)
        self.games = WorkQueue(1, priority_queue=self.interactive)
        # Each waiting request may hold a whole table in memory.
        self.tables = WorkQueue(
            1, max_waiting_jobs=20, max_slow_jobs=0, priority_queue=self.interactive
        )
