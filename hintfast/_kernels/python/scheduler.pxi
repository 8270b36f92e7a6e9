# CompiledScheduler: a built-in schedule outside a learner, for Schedule.choose.

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int64_t

from hintfast._kernels.python.callbacks cimport handle_schedule_request
from hintfast._kernels.python.exceptions cimport raise_for_status
from hintfast._kernels.python.ndarrays cimport retain_data
from hintfast._kernels.runtime.callback cimport Callback, Request
from hintfast._kernels.runtime.status cimport Status
from hintfast._kernels.simd.primitives cimport flush_denormals, set_float_mode
from hintfast._kernels.training.learner cimport MAX_HINTS
from hintfast._kernels.training.scheduler cimport (
    ADAPTIVE_MINIMIZATION, CUSTOM_SCHEDULE, MAXIMUM_WEIGHTED_ERROR, SIMPLE_ROTATION,
    WEIGHTED_ROTATION, Schedule, Scheduler, create_scheduler, free_scheduler, record_error,
    select_hint, set_schedule_weights,
)

SCHEDULE_KINDS = {
    "simple_rotation": SIMPLE_ROTATION,
    "weighted_rotation": WEIGHTED_ROTATION,
    "maximum_weighted_error": MAXIMUM_WEIGHTED_ERROR,
    "adaptive_minimization": ADAPTIVE_MINIMIZATION,
    "custom": CUSTOM_SCHEDULE,
}


cdef int handle_scheduler_request(void *context, Request *request) noexcept with gil:
    cdef CompiledScheduler self = <CompiledScheduler>context
    try:
        return handle_schedule_request(request, self.adapter)
    except BaseException as error:
        self.pending_exception = error
        return 1


cdef class CompiledScheduler:
    """With the default weights, the first hint is treated as the examples."""

    cdef Scheduler scheduler
    cdef object adapter, pending_exception
    cdef readonly int64_t step  # the next one

    def __cinit__(self, Schedule schedule, weights, Py_ssize_t hint_count, adapter):
        cdef list references = []
        if not 1 <= hint_count <= MAX_HINTS:
            raise ValueError(f"A schedule takes 1 to {<int>MAX_HINTS:,} hints, got {hint_count}.")
        self.adapter = adapter
        raise_for_status(create_scheduler(&self.scheduler, &schedule, hint_count, 0, 0), None)
        self.scheduler.hints[0].is_loss = True
        cdef double *data = <double *>retain_data(weights, cnp.NPY_FLOAT64, hint_count, references)
        raise_for_status(set_schedule_weights(&self.scheduler, data, hint_count), None)

    def __dealloc__(self):
        free_scheduler(&self.scheduler)

    def choose(self, int64_t step, errors not None):
        """Return the hint index for `step`, which must not precede self.step. A deterministic
        weighted rotation replays the steps in between."""
        cdef Scheduler *scheduler = &self.scheduler
        cdef list references = []
        cdef const double *data = <double *>retain_data(
            errors, cnp.NPY_FLOAT64, scheduler.hint_count, references
        )
        cdef Callback callback = Callback(handle_scheduler_request, <void *>self, flush_denormals())
        cdef Py_ssize_t i, selected = 0
        cdef Status status
        set_float_mode(callback.float_mode)
        if not 0 <= self.step <= step:
            raise ValueError(f"step must be at least {self.step}, got {step}.")
        if scheduler.schedule.kind != WEIGHTED_ROTATION or scheduler.schedule.stochastic:
            self.step = step
        for i in range(scheduler.hint_count):
            record_error(scheduler, i, step, data[i])
            scheduler.errors[i] = data[i]
        while self.step <= step:
            status = select_hint(scheduler, &callback, self.step, &selected)
            if self.pending_exception is not None:
                error, self.pending_exception = self.pending_exception, None
                raise error
            raise_for_status(status, None)
            self.step += 1
            PyErr_CheckSignals()
        scheduler.hints[selected].last_selected_step = step
        return selected
