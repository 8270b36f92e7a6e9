"""A single-threaded BLAS scope, since BLAS results depend on the thread count in the last bits."""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import scipy.linalg  # noqa: F401  # loads SciPy's BLAS before the controller lists the libraries
from threadpoolctl import ThreadpoolController


class _SharedLimit:
    """The limit is process-wide, so the first thread to enter sets it and the last restores it."""

    def __init__(self) -> None:
        self._controller: ThreadpoolController | None = None
        self.reset()

    def reset(self) -> None:
        self._lock, self._holder_count, self._restore = threading.Lock(), 0, ExitStack()

    def acquire(self) -> None:
        with self._lock:
            if not self._holder_count:
                self._controller = self._controller or ThreadpoolController()
                self._restore.enter_context(self._controller.limit(limits=1, user_api="blas"))
            self._holder_count += 1

    def release(self) -> None:
        with self._lock:
            self._holder_count -= 1
            if not self._holder_count:
                self._restore.close()


_limit = _SharedLimit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_limit.reset)


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Run BLAS and LAPACK calls on one thread inside the block."""
    _limit.acquire()
    try:
        yield
    finally:
        _limit.release()
