"""Result caches: across calls by content hash, and within one run by key.

A user's callable has no content hash: a closure can change between calls, and its values at a few
points do not identify it. Its results are cached only within a run, where it is assumed constant.
"""

import hashlib
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Lock
from typing import Any

from torch import Tensor

_run_cache: ContextVar[dict[Hashable, Any] | None] = ContextVar("run_cache", default=None)


def hash_tensors(*tensors: Tensor) -> str:
    """Return a hash of the dtypes, shapes and values of `tensors`."""
    digest = hashlib.sha256()
    for tensor in tensors:
        digest.update(f"{tensor.dtype} {tensor.shape}".encode())
        digest.update(tensor.detach().cpu().contiguous().numpy())
    return digest.hexdigest()


class LRUCache:
    """A thread-safe LRU cache. Threads that miss the same key each compute the result."""

    def __init__(self, capacity: int) -> None:
        self._capacity, self._lock = capacity, Lock()
        self._results: OrderedDict[Hashable, Any] = OrderedDict()

    def get(self, key: Hashable) -> Any:
        """Return the value for `key` and mark it most recently used, or return None."""
        with self._lock:
            if key in self._results:
                self._results.move_to_end(key)
            return self._results.get(key)

    def put(self, key: Hashable, value: Any) -> None:
        """Store `value` as the most recently used entry, and evict the least recent if full."""
        with self._lock:
            self._results[key] = value
            self._results.move_to_end(key)
            if len(self._results) > self._capacity:
                self._results.popitem(last=False)

    def get_or_compute[Result](
        self, content_hash: str | None, settings: Hashable, compute: Callable[[], Result]
    ) -> Result:
        """Return the result for `content_hash` and `settings`. None as the hash skips caching."""
        if content_hash is None:
            return compute()
        key = content_hash, settings
        if (result := self.get(key)) is None:
            self.put(key, result := compute())
        return result


@contextmanager
def open_run_cache() -> Iterator[None]:
    """Keep the results of `compute_once_per_run` until the block ends."""
    token = _run_cache.set({})
    try:
        yield
    finally:
        _run_cache.reset(token)


def compute_once_per_run[Result](key: Hashable, compute: Callable[[], Result]) -> Result:
    """Cache `compute()` under `key` inside `open_run_cache`. Outside it, always compute."""
    if (results := _run_cache.get()) is None:
        return compute()
    if key not in results:
        results[key] = compute()
    return results[key]
