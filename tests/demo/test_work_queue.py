"""Scheduling and cancellation of jobs. Jobs block on events, so no test depends on timing."""

import asyncio
from functools import partial
from threading import Event

import anyio
import pytest

from smallfm.core.caching import LRUCache
from smallfm.core.cancellation import raise_if_cancelled
from smallfm.demo import work_queue
from smallfm.demo.work_queue import BusyError, WorkQueue, WorkQueues
from tests.support.jobs import TIMEOUT_SECONDS, FakeJob


class ObservedEvent(Event):
    """Sets `blocked` when a thread is about to block on it."""

    def __init__(self):
        super().__init__()
        self.blocked = Event()

    def wait(self, timeout=None):
        if not self.is_set():
            self.blocked.set()
        return super().wait(timeout)


async def wait_for(event):
    assert await anyio.to_thread.run_sync(event.wait, TIMEOUT_SECONDS)


def run_async(scenario):
    """Run `scenario(task_group)`, and then cancel the tasks that it started."""

    async def run_with_timeout():
        with anyio.fail_after(TIMEOUT_SECONDS):
            async with anyio.create_task_group() as group:
                await scenario(group)
                group.cancel_scope.cancel()

    anyio.run(run_with_timeout)


@pytest.fixture
def no_time_slice(monkeypatch):
    """Every job is slow from its first checkpoint."""
    monkeypatch.setattr(work_queue, "TIME_SLICE_SECONDS", 0)


def test_work_queue_raises_busy_when_full():
    queue, results, rejected = WorkQueue(1, max_waiting_jobs=2), [], Event()

    async def submit_job(index):
        try:
            results.append(await queue.run(lambda: rejected.wait(TIMEOUT_SECONDS) and index))
        except BusyError as error:
            results.append(str(error))
            rejected.set()

    async def run_scenario(_):
        async with anyio.create_task_group() as group:
            for index in range(4):
                group.start_soon(submit_job, index)
                await anyio.wait_all_tasks_blocked()

    run_async(run_scenario)
    assert "very busy" in results[0]
    assert results[1:] == [0, 1, 2]


def test_cache_hit_needs_no_slot():
    queue, cache, job = (
        WorkQueue(1, max_slow_jobs=0, priority_queue=WorkQueue(1)),
        LRUCache(4),
        FakeJob(),
    )

    async def run_scenario(group):
        await queue.run_cached(cache, "key", lambda: "cached")
        group.start_soon(queue.run, job)
        await wait_for(job.started)
        assert await queue.run_cached(cache, "key", lambda: "recomputed") == "cached"
        assert not job.ended.is_set()

    run_async(run_scenario)


def test_asyncio_cancellation_stops_running_job():
    job = FakeJob()

    async def run_scenario(_):
        task = asyncio.create_task(WorkQueue(1).run(job))
        await wait_for(job.started)
        task.cancel()
        await wait_for(job.ended)

    run_async(run_scenario)
    assert job.was_cancelled


@pytest.mark.parametrize("slot_count", [1, 2])
def test_cancelled_job_is_not_cached_and_fails_no_other_request(slot_count):
    queue, cache, job, results = WorkQueue(slot_count), LRUCache(4), FakeJob(), []
    other_job, done = FakeJob(), Event()

    async def run_scenario(group):
        scope = anyio.CancelScope()

        async def request_until_cancelled():
            with scope:
                await queue.run_cached(cache, "key", job)

        async def request_until_done():
            results.append(await queue.run_cached(cache, "key", other_job))
            done.set()

        group.start_soon(request_until_cancelled)
        await wait_for(job.started)
        group.start_soon(request_until_done)
        await anyio.wait_all_tasks_blocked()
        scope.cancel()
        await wait_for(job.ended)
        other_job.released.set()
        await wait_for(done)
        results.append(await queue.run_cached(cache, "key", lambda: "recomputed"))

    run_async(run_scenario)
    assert job.was_cancelled
    assert results == ["result", "result"]


def test_slow_jobs_cannot_hold_every_slot(no_time_slice):
    queues, jobs = WorkQueues(), [FakeJob() for _ in range(9)]
    job_queues = [*[queues.interactive] * 6, queues.files, queues.sketch_prefetch, queues.prefetch]

    async def run_scenario(group):
        for queue, job in zip(job_queues, jobs, strict=True):
            group.start_soon(queue.run, job)
            await wait_for(job.started)
        for queue in set(job_queues):
            assert await queue.run(lambda: "fast") == "fast"
        assert not any(job.ended.is_set() for job in jobs)

    run_async(run_scenario)
    assert all(job.was_cancelled for job in jobs)


def test_excess_slow_job_raises_busy_until_another_ends(no_time_slice):
    queue, job = WorkQueue(1, max_slow_jobs=1), FakeJob()

    async def run_scenario(_):
        async with anyio.create_task_group() as group:
            group.start_soon(queue.run, job)
            await wait_for(job.started)
            with pytest.raises(BusyError):
                await queue.run(raise_if_cancelled)
            job.released.set()
        await queue.run(raise_if_cancelled)

    run_async(run_scenario)


def test_excess_slow_background_job_keeps_its_slot(no_time_slice):
    queue, job, results = WorkQueue(1, max_slow_jobs=0, priority_queue=WorkQueue(1)), FakeJob(), []

    async def run_scenario(_):
        async with anyio.create_task_group() as group:
            group.start_soon(queue.run, job)
            await wait_for(job.started)
            group.start_soon(queue.run, lambda: results.append(job.ended.is_set()))
            await anyio.wait_all_tasks_blocked()
            job.released.set()

    run_async(run_scenario)
    assert results == [True]
    assert not job.was_cancelled


@pytest.mark.parametrize("queue_name", vars(WorkQueues()))
def test_other_jobs_pause_while_priority_job_runs(queue_name, no_time_slice, monkeypatch):
    monkeypatch.setattr(work_queue, "Event", ObservedEvent)
    monkeypatch.setattr(work_queue, "MAX_PAUSE_SECONDS", TIMEOUT_SECONDS)
    queues, job, released = WorkQueues(), FakeJob(), Event()

    async def run_scenario(group):
        group.start_soon(queues.interactive.run, partial(released.wait, TIMEOUT_SECONDS))
        await anyio.wait_all_tasks_blocked()
        group.start_soon(getattr(queues, queue_name).run, job)
        await wait_for(queues.interactive._idle.blocked)
        assert not job.started.is_set()
        released.set()
        await wait_for(job.started)

    run_async(run_scenario)


def test_paused_job_does_not_starve(monkeypatch):
    monkeypatch.setattr(work_queue, "MAX_PAUSE_SECONDS", 0.01)
    queues, released = WorkQueues(), Event()

    async def run_scenario(group):
        group.start_soon(queues.interactive.run, released.wait)
        await anyio.wait_all_tasks_blocked()
        group.start_soon(queues.files.run, job := FakeJob())
        try:
            await wait_for(job.started)
        finally:
            released.set()

    run_async(run_scenario)
