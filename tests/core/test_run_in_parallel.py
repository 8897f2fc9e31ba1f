import time
from threading import Barrier, Event

import pytest
import torch

from smallfm.core.cancellation import Cancelled, cancel_on, raise_if_cancelled
from smallfm.core.parallel import run_in_parallel

TIMEOUT_SECONDS = 20


def wait_for_cancellation(cancelled):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    try:
        while time.monotonic() < deadline:
            raise_if_cancelled()
            time.sleep(0.001)
    except Cancelled:
        cancelled.set()
        raise


def test_results_are_in_input_order_when_jobs_finish_in_reverse():
    second_finished = Event()

    def run_job(index):
        if index:
            second_finished.set()
        else:
            assert second_finished.wait(TIMEOUT_SECONDS)
            time.sleep(0.01)
        return index

    assert run_in_parallel(run_job, [0, 1], worker_count=2) == [0, 1]


def test_error_cancels_the_running_jobs_and_is_raised():
    barrier, cancelled = Barrier(2, timeout=TIMEOUT_SECONDS), Event()

    def run_job(should_fail):
        barrier.wait()
        if should_fail:
            raise KeyError
        wait_for_cancellation(cancelled)

    with pytest.raises(KeyError):
        run_in_parallel(run_job, [False, True], worker_count=2)
    assert cancelled.is_set()


def test_workers_inherit_the_callers_cancellation():
    stop_event, cancelled = Event(), Event()

    def run_job(_):
        stop_event.set()
        wait_for_cancellation(cancelled)

    with cancel_on(stop_event), pytest.raises(Cancelled):
        run_in_parallel(run_job, [0])
    assert cancelled.is_set()


def test_workers_run_without_grad_and_with_their_own_thread_count():
    thread_count = torch.get_num_threads()
    states = run_in_parallel(
        lambda _: (torch.is_grad_enabled(), torch.get_num_threads()),
        [0],
        threads_per_worker=thread_count + 1,
    )
    assert states == [(False, thread_count + 1)]
    assert torch.get_num_threads() == thread_count
