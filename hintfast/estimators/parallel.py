"""Running a fit's jobs on any joblib backend."""

import io
import pickle
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import cloudpickle
import numpy as np
from joblib import Parallel, delayed
from joblib.parallel import get_active_backend
from numpy.typing import NDArray

MIN_SHARED_BYTES = 1 << 14  # a smaller array travels with each job

type JobRunner = Callable[[Callable[..., Any], Sequence[tuple[Any, ...]]], Iterator[Any]]


@contextmanager
def open_job_runner(n_jobs: int | None) -> Iterator[JobRunner]:
    """Yield a function that calls a function on each tuple of arguments, and yields in order.

    Threads are the default. With a backend that shares no memory, each large array is sent once
    for all jobs: joblib maps it into local processes, and Dask scatters it to the cluster.
    """
    backend, default_job_count = get_active_backend(prefer="threads")
    if n_jobs is None:
        n_jobs = default_job_count or 1
    if backend.effective_n_jobs(n_jobs) == 1:
        yield lambda function, jobs: (function(*job) for job in jobs)
        return
    parallel = Parallel(
        n_jobs,
        prefer="threads",
        return_as="generator" if backend.supports_return_generator else "list",
        max_nbytes=MIN_SHARED_BYTES,
    )
    if getattr(backend, "supports_sharedmem", False):
        yield lambda function, jobs: iter(parallel(delayed(function)(*job) for job in jobs))
        return
    with parallel:  # keeps the memory maps from one batch of jobs to the next
        serializer = _JobSerializer(getattr(backend, "client", None))
        yield lambda function, jobs: iter(
            parallel([delayed(_run_job)(*serializer.serialize(function, job)) for job in jobs])
        )


class _JobSerializer:
    """Pickles a job without its large arrays, which become separate, reusable arguments."""

    def __init__(self, dask_client: Any) -> None:
        self._dask_client = dask_client
        # By id: the array, which keeps the id in use, and what the backend is given for it.
        self._shared: dict[int, tuple[NDArray[Any], Any]] = {}

    def serialize(self, function: Callable[..., Any], job: tuple[Any, ...]) -> list[Any]:
        """Return the arguments of `_run_job`."""
        handles: list[Any] = []
        share_array = self._share_array

        class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
            def persistent_id(self, value: object) -> int | None:
                if not isinstance(value, np.ndarray) or value.dtype.hasobject:
                    return None
                if value.nbytes < MIN_SHARED_BYTES:
                    return None
                handles.append(share_array(value))
                return len(handles) - 1

        stream = io.BytesIO()
        Pickler(stream).dump((function, job))
        return [stream.getvalue(), *handles]

    def _share_array(self, array: NDArray[Any]) -> Any:
        if id(array) not in self._shared:
            handle = array
            if self._dask_client is not None:
                (handle,) = self._dask_client.scatter([np.asarray(array)], hash=False)
            self._shared[id(array)] = array, handle
        return self._shared[id(array)][1]


def _run_job(payload: bytes, *arrays: NDArray[Any]) -> Any:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, index: int) -> NDArray[Any]:
            return np.require(arrays[index], requirements=["ALIGNED", "ENSUREARRAY"])

    function, job = Unpickler(io.BytesIO(payload)).load()
    return function(*job)
