"""Set the CPU affinity, so that every implementation runs on the same cores. Requires Linux."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

AVAILABLE_CORES = sorted(os.sched_getaffinity(0))


def pin_to_one_core() -> None:
    """Restrict this process to one core. Call it before a library sizes its thread pool."""
    os.sched_setaffinity(0, AVAILABLE_CORES[-1:])
    # These variables override OpenBLAS's kernel selection, which would slow the NumPy baseline.
    os.environ.pop("OPENBLAS_CORETYPE", None)
    os.environ.pop("OPENBLAS_L2_SIZE", None)


@contextmanager
def use_cores(core_count: int) -> Iterator[None]:
    """Allow this thread, and the threads that it starts, to run on `core_count` cores."""
    previous_cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, AVAILABLE_CORES[-core_count:])
    try:
        yield
    finally:
        os.sched_setaffinity(0, previous_cores)
