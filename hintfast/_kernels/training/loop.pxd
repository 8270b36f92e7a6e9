# cython: cdivision=True
"""The training loop: select a hint, sample a batch of its examples, update the parameters."""

from libc.math cimport NAN, isfinite
from libc.stdint cimport int64_t

from hintfast._kernels.runtime.callback cimport MONITORING, SCHEDULING
from hintfast._kernels.runtime.status cimport (
    Status, attach_hint_index, make_diverged, make_invalid, make_success,
)
from hintfast._kernels.runtime.thread_pool cimport (
    ThreadPool, thread_pool_create, thread_pool_destroy,
)
from hintfast._kernels.simd.primitives cimport flush_denormals, set_float_mode
from hintfast._kernels.training.error_estimation cimport evaluate_hint
from hintfast._kernels.training.learner cimport HintState, Learner, check_hints_ready
from hintfast._kernels.training.optimizer cimport (
    Optimizer, compute_cosine_factor, reset_optimizer_state,
)
from hintfast._kernels.training.regularizer cimport apply_proximal_step
from hintfast._kernels.training.scheduler cimport (
    Scheduler, find_stale_hint, record_error, record_gradient, select_hint, uses_default_estimate,
    uses_errors,
)
from hintfast._kernels.training.step cimport Step, run_step
from hintfast.c_api cimport HF_DIVERGED


cdef struct TraceBuffer:
    # Row r holds the step number and, per hint, the mean error and step count since row r - 1.
    int64_t *steps
    double *errors
    int64_t *step_counts
    Py_ssize_t row_count, capacity
    int64_t interval, next_step


cdef inline Status refresh_stale_errors(Learner *learner) noexcept nogil:
    cdef Py_ssize_t index
    cdef double error
    cdef Status status
    while True:
        index = find_stale_hint(&learner.scheduler, learner.step)
        if index < 0:
            return make_success()
        status = evaluate_hint(
            learner, index, SCHEDULING, learner.settings.batch_size, &error, NULL
        )
        if status.code:
            return status
        if not isfinite(error):
            return attach_hint_index(make_diverged(), index)
        record_error(&learner.scheduler, index, learner.step, error)


cdef inline void regularize_parameters(const Learner *learner) noexcept nogil:
    cdef const Optimizer *optimizer = &learner.settings.optimizer
    cdef double rate = optimizer.learning_rate * compute_cosine_factor(optimizer, learner.step)
    apply_proximal_step(learner.regularizer, <float>(learner.regularizer_scale * rate))


cdef inline Status run_scheduled_step(Learner *learner, ThreadPool *pool) noexcept nogil:
    cdef Scheduler *scheduler = &learner.scheduler
    cdef bint is_adaptive = uses_errors(&scheduler.schedule)
    cdef Status status = refresh_stale_errors(learner) if is_adaptive else make_success()
    cdef Step step
    cdef Py_ssize_t index = 0
    if not status.code:
        status = select_hint(scheduler, &learner.settings.callback, learner.step, &index)
    if status.code:
        return status
    status = run_step(&step, learner, index, pool)
    if status.code:
        return attach_hint_index(status, index)

    learner.hints[index].step_count += 1
    learner.hints[index].error_sum += step.error
    if is_adaptive:
        record_error(scheduler, index, learner.step, step.error)
        scheduler.hints[index].last_selected_step = learner.step
        if step.gradient and uses_default_estimate(&scheduler.schedule):
            record_gradient(
                scheduler, index, step.gradient, learner.network.parameter_count,
                learner.network.simd.element_size,
            )
    learner.step += 1
    if learner.regularizer and learner.step % learner.regularizer_interval == 0:
        regularize_parameters(learner)
    return status


cdef inline void reset_step_counters(Learner *learner) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(learner.hint_count):
        learner.hints[i].step_count = 0
        learner.hints[i].error_sum = 0


cdef inline Status append_trace_row(Learner *learner, TraceBuffer *trace) noexcept nogil:
    """Use the errors of the training steps. Only a hint that had no step is evaluated."""
    cdef Py_ssize_t i, offset = trace.row_count * learner.hint_count
    cdef const HintState *state
    cdef Status status = make_success()
    for i in range(learner.hint_count):
        state = &learner.hints[i]
        trace.step_counts[offset + i] = state.step_count
        if state.step_count:
            trace.errors[offset + i] = state.error_sum / state.step_count
        elif not status.code:
            status = evaluate_hint(
                learner, i, MONITORING, learner.settings.batch_size, &trace.errors[offset + i], NULL
            )
    reset_step_counters(learner)
    trace.steps[trace.row_count] = learner.step
    trace.row_count += 1
    trace.next_step = learner.step + trace.interval
    return status


cdef inline void reset_after_divergence(Learner *learner) noexcept nogil:
    """Discard the moments and the averaged errors, which would make the next run diverge too."""
    cdef Py_ssize_t i
    for i in range(learner.hint_count):
        reset_optimizer_state(&learner.hints[i].optimizer_state, learner.network)
        learner.scheduler.errors[i] = NAN


cdef inline bint exceeds_cosine_steps(const Learner *learner, int64_t step_count) noexcept nogil:
    cdef int64_t cosine_steps = learner.settings.optimizer.cosine_steps
    return cosine_steps and step_count > cosine_steps - learner.step


cdef inline Status run_training(
    Learner *learner, int64_t step_count, TraceBuffer *trace
) noexcept nogil:
    """Run step_count steps; `trace` may be NULL. After a failure, learner.step is the step that
    failed, and the learner remains usable."""
    cdef Status status = check_hints_ready(learner)
    cdef int64_t end = learner.step + step_count
    if status.code:
        return status
    if exceeds_cosine_steps(learner, step_count):
        return make_invalid("steps would pass cosine_steps, where the learning rate reaches 0")
    learner.settings.callback.float_mode = flush_denormals()  # new threads inherit the mode
    cdef ThreadPool *pool = thread_pool_create(learner.workspace.thread_count)
    while not status.code:
        if trace and learner.step >= trace.next_step and trace.row_count < trace.capacity:
            status = append_trace_row(learner, trace)
        elif learner.step < end:
            status = run_scheduled_step(learner, pool)
        else:
            break
    thread_pool_destroy(pool)
    if status.code == HF_DIVERGED:
        reset_after_divergence(learner)
    set_float_mode(learner.settings.callback.float_mode)
    return status
