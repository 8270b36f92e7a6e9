"""The single callback through which the training loop calls custom hints, transforms, schedules
and optimizers."""

from libc.stdint cimport int64_t, uint64_t

from hintfast._kernels.simd.primitives cimport Matrix, flush_denormals, set_float_mode


cdef enum RequestKind:
    # The explicit values enter the random keys: changing one changes the results of seeded runs.
    SAMPLE_POINTS = 0  # fill `output` with the first point of each example
    APPLY_TRANSFORM = 1  # fill `output` with transform `transform_index` of the points in `input`
    SAMPLE_EXAMPLES = 2  # fill `output` with all points of each example, in `block_count` blocks
    COMPUTE_ERROR = 3  # from the network outputs in `input`, set `result` and the gradient `output`
    UPDATE_PARAMETERS = 4  # update the parameters in `output` from the gradient in `input`
    SELECT_HINT  # from the errors in `input`, set `result` to the index of the next hint
    GET_FREQUENCIES  # fill `output` with each hint's frequency at this step
    ESTIMATE_ERROR  # set `result` to the true error, estimated from `input` without `hint_index`
    CHECK_INTERRUPT  # let the caller cancel a long evaluation


cdef enum RandomStream:
    # Separate streams keep training independent of how often errors are evaluated. The values
    # enter the random keys.
    TRAINING = 0
    SCHEDULING = 1
    MONITORING = 2


cdef struct Request:
    # Points have the dtype of the network's inputs, errors and frequencies are double, and all
    # other arrays have the dtype of the network's parameters. Unused fields are 0.
    RequestKind kind
    Py_ssize_t hint_index, transform_index
    Py_ssize_t block_count  # points per example; block i holds point i of every example
    int64_t step
    RandomStream stream
    uint64_t seed  # unique to this request
    Matrix input, output
    double result


# Returns 0 on success. Any other value stops the run.
ctypedef int (*RequestHandler)(void *context, Request *request) noexcept nogil


cdef struct Callback:
    RequestHandler handler
    void *context
    uint64_t float_mode  # the caller's floating-point mode, restored while the handler runs


cdef inline bint is_schedule_request(const Request *request) noexcept nogil:
    return request.kind in (SELECT_HINT, GET_FREQUENCIES, ESTIMATE_ERROR)


cdef inline bint invoke_callback(const Callback *callback, Request *request) noexcept nogil:
    """Return whether the handler succeeded."""
    cdef uint64_t kernel_mode = flush_denormals()
    set_float_mode(callback.float_mode)
    cdef int failed = callback.handler(callback.context, request)
    set_float_mode(kernel_mode)
    return not failed
