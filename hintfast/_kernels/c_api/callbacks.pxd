"""Dispatch of the training loop's requests to the caller's function pointers."""

from hintfast._kernels.runtime.callback cimport (
    APPLY_TRANSFORM, CHECK_INTERRUPT, COMPUTE_ERROR, ESTIMATE_ERROR, GET_FREQUENCIES,
    SAMPLE_EXAMPLES, SAMPLE_POINTS, UPDATE_PARAMETERS, Request, is_schedule_request,
)
from hintfast._kernels.simd.primitives cimport Matrix
from hintfast.c_api cimport hf_dtype, hf_hint, hf_matrix, hf_optimizer, hf_schedule, hf_table


cdef struct CallbackTable:
    hf_schedule schedule
    hf_optimizer optimizer
    hf_hint *hints  # only their function pointers and contexts are read
    hf_dtype dtype


cdef inline int handle_schedule_request(
    const hf_schedule *schedule, Request *request
) noexcept nogil:
    cdef const double *errors = <const double *>request.input.data
    cdef size_t hint_count = request.input.width
    cdef size_t selected = hint_count  # invalid, in case the callback does not set it
    if request.kind == GET_FREQUENCIES:
        return schedule.frequencies(
            schedule.context, request.step, <double *>request.output.data, hint_count
        )
    if request.kind == ESTIMATE_ERROR:
        return schedule.estimate(
            schedule.context, errors, hint_count, request.hint_index, &request.result
        )
    cdef int failed = schedule.choose(schedule.context, request.step, errors, hint_count, &selected)
    request.result = selected
    return failed


cdef inline int handle_request(void *context, Request *request) noexcept nogil:
    cdef const CallbackTable *callbacks = <const CallbackTable *>context
    if request.kind == CHECK_INTERRUPT:
        return 0
    if is_schedule_request(request):
        return handle_schedule_request(&callbacks.schedule, request)
    cdef const hf_hint *hint = &callbacks.hints[request.hint_index]
    cdef const Matrix *matrix = &request.input
    cdef hf_table input = hf_table(
        matrix.data, matrix.row_count, matrix.width, matrix.stride, callbacks.dtype
    )
    matrix = &request.output
    cdef hf_matrix output = hf_matrix(
        matrix.data, matrix.row_count, matrix.width, matrix.stride, callbacks.dtype
    )
    if request.kind == UPDATE_PARAMETERS:
        return callbacks.optimizer.step(
            callbacks.optimizer.context, request.hint_index, output, input
        )
    if request.kind == COMPUTE_ERROR:
        return hint.error(hint.context, input, &request.result, output)
    if request.kind == APPLY_TRANSFORM:
        return hint.transform(hint.context, request.transform_index, request.seed, input, output)
    if request.kind in (SAMPLE_POINTS, SAMPLE_EXAMPLES):
        return hint.sample(hint.context, request.seed, output)
    return 1
