# cython: cdivision=True
"""A hint's error and gradient without an update: from a sample, or exact over its rows."""

from libc.string cimport memset

from hintfast._kernels.network.backward cimport compute_gradient
from hintfast._kernels.network.batch cimport Batch
from hintfast._kernels.network.network cimport Network
from hintfast._kernels.objectives.kinds cimport USES_CALLBACK
from hintfast._kernels.runtime.callback cimport (
    CHECK_INTERRUPT, MONITORING, RandomStream, Request, invoke_callback,
)
from hintfast._kernels.runtime.status cimport (
    Status, attach_hint_index, make_invalid, make_stopped, make_success,
)
from hintfast._kernels.sampling.context cimport SamplingContext
from hintfast._kernels.sampling.hint cimport Hint
from hintfast._kernels.sampling.hint_spec cimport EXPLICIT_ROWS, steps_along_columns
from hintfast._kernels.simd.primitives cimport flush_denormals, set_float_mode
from hintfast._kernels.training.learner cimport Learner, check_hints_ready, get_max_microbatch_size
from hintfast._kernels.training.microbatch cimport evaluate_microbatch, make_sampling_context


cdef enum:
    ALL_ROWS = 0  # as a sample size: every row with every group element
    DEFAULT_SAMPLE_SIZE = 4096
    MAX_EXACT_EXAMPLES = 32768
    COST_PER_INTERRUPT_CHECK = 1 << 28  # multiply-adds of forward passes


cdef inline bint has_exact_error(const Hint *hint) noexcept nogil:
    """Return whether the hint's examples form a finite set."""
    return hint.spec.source == EXPLICIT_ROWS and not (
        steps_along_columns(&hint.spec, &hint.traits) or hint.spec.transform_count
        or hint.traits.flags & USES_CALLBACK
    )


cdef inline Status check_interrupt(
    const Learner *learner, const Hint *hint, Py_ssize_t example_count, double *cost
) noexcept nogil:
    """Add the examples to the cost since the last check, and invoke the callback if one is due."""
    cdef const Network *network = learner.network
    cdef Request request
    cost[0] += (
        <double>example_count * hint.spec.points_per_example * network.group_size
        * (network.parameter_count + 256)
    )
    if cost[0] < COST_PER_INTERRUPT_CHECK:
        return make_success()
    cost[0] = 0
    memset(&request, 0, sizeof(Request))
    request.kind = CHECK_INTERRUPT
    if not invoke_callback(&learner.settings.callback, &request):
        return make_stopped()
    return make_success()


cdef inline Status evaluate_hint(
    Learner *learner, Py_ssize_t hint_index, RandomStream stream, Py_ssize_t sample_size,
    double *error, void *gradient,
) noexcept nogil:
    """Compute the mean error of sample_size examples. `gradient` is NULL, or has tail padding."""
    cdef const Network *network = learner.network
    cdef const Hint *hint = &learner.hints[hint_index].hint
    cdef Batch *batch = learner.workspace.batches
    cdef Py_ssize_t microbatch_size = get_max_microbatch_size(
        learner, learner.hints[hint_index].microbatch_count
    )
    cdef bint is_exact = sample_size == ALL_ROWS
    cdef Py_ssize_t row_count = hint.row_count if is_exact else sample_size, start, element
    cdef Py_ssize_t element_count = max(hint.group_size, 1) if is_exact else 1
    cdef SamplingContext context
    cdef Status status
    cdef double cost = 0
    error[0] = 0
    if gradient:
        memset(gradient, 0, network.parameter_count * network.simd.element_size)
    for element in range(element_count):
        start = 0
        while start < row_count:
            context = make_sampling_context(learner, hint_index, stream, start)
            if is_exact:
                context.start_row, context.group_element = start, element
            status = evaluate_microbatch(
                &context, batch, min(microbatch_size, row_count - start),
                1.0 / (row_count * element_count), gradient != NULL,
            )
            if not status.code and stream == MONITORING:
                status = check_interrupt(learner, hint, microbatch_size, &cost)
            if status.code:
                return attach_hint_index(status, hint_index)
            error[0] += batch.error
            if batch.example_count:
                compute_gradient(network, batch, gradient, True)
            start += microbatch_size
    return make_success()


cdef inline Py_ssize_t choose_sample_size(const Learner *learner, const Hint *hint) noexcept nogil:
    cdef Py_ssize_t batch_size = learner.settings.batch_size
    if not has_exact_error(hint):  # whole batches, because a callback may require that size
        return (DEFAULT_SAMPLE_SIZE + batch_size - 1) // batch_size * batch_size
    if hint.row_count * max(hint.group_size, 1) <= MAX_EXACT_EXAMPLES:
        return ALL_ROWS
    return MAX_EXACT_EXAMPLES


cdef inline Status estimate_errors(Learner *learner, double *errors) noexcept nogil:
    """Write the current error of each hint."""
    cdef Status status = check_hints_ready(learner)
    cdef Py_ssize_t i, sample_size
    cdef const Hint *hint
    cdef double cost = 0
    learner.settings.callback.float_mode = flush_denormals()
    for i in range(learner.hint_count):
        hint = &learner.hints[i].hint
        sample_size = choose_sample_size(learner, hint)
        if not status.code:
            status = evaluate_hint(learner, i, MONITORING, sample_size, &errors[i], NULL)
        if not status.code:
            status = check_interrupt(learner, hint, sample_size or hint.row_count, &cost)
    set_float_mode(learner.settings.callback.float_mode)
    return status


cdef inline Status compute_hint_gradient(
    Learner *learner, Py_ssize_t hint_index, bint is_exact, double *error
) noexcept nogil:
    """Write the gradient to workspace.gradients[0]: exact, or over one batch of this step."""
    cdef Status status = check_hints_ready(learner)
    if status.code:
        return status
    if is_exact and not has_exact_error(&learner.hints[hint_index].hint):
        status = make_invalid("it samples random points, so it has no exact error; give it pairs")
        return attach_hint_index(status, hint_index)
    learner.settings.callback.float_mode = flush_denormals()
    status = evaluate_hint(
        learner, hint_index, MONITORING,
        <Py_ssize_t>ALL_ROWS if is_exact else learner.settings.batch_size, error,
        learner.workspace.gradients[0],
    )
    set_float_mode(learner.settings.callback.float_mode)
    return status
