"""A job for the tests of the server's scheduling and cancellation."""

from threading import Event

from smallfm.core.cancellation import raise_if_cancelled

TIMEOUT_SECONDS = 20


class FakeJob:
    """Calls `raise_if_cancelled` in a loop, until it is released or cancelled."""

    def __init__(self):
        self.started, self.released, self.ended = Event(), Event(), Event()
        self.was_cancelled = False

    def __call__(self):
        try:
            for _ in range(100 * TIMEOUT_SECONDS):
                raise_if_cancelled()
                self.started.set()
                if self.released.wait(0.01):
                    return "result"
        except BaseException:
            self.was_cancelled = True
            raise
        finally:
            self.ended.set()
