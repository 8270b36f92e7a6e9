"""Dispatch of the training loop's requests to Python code, which receives only copies."""

from hintfast._kernels.network.network cimport Network
from hintfast._kernels.python.ndarrays cimport copy_from_ndarray, copy_to_ndarray
from hintfast._kernels.runtime.callback cimport (
    APPLY_TRANSFORM, COMPUTE_ERROR, GET_FREQUENCIES, SELECT_HINT, UPDATE_PARAMETERS, Request,
)


cdef inline int handle_schedule_request(Request *request, object adapter) except -1:
    if request.kind == GET_FREQUENCIES:
        return copy_from_ndarray(adapter.get_frequencies(request.step), &request.output, 8)
    errors = copy_to_ndarray(&request.input, 8)[0]
    if request.kind == SELECT_HINT:
        request.result = adapter.choose_hint(request.step, errors)
    else:
        request.result = adapter.estimate_error(errors, request.hint_index)
    return 0


cdef inline int handle_hint_request(
    Request *request, object registration, const Network *network
) except -1:
    cdef Py_ssize_t element_size = network.simd.element_size
    if request.kind == UPDATE_PARAMETERS:
        parameters = registration.apply_optimizer_step(
            copy_to_ndarray(&request.output, element_size)[0],
            copy_to_ndarray(&request.input, element_size)[0],
        )
        return copy_from_ndarray(parameters, &request.output, element_size)
    spec = registration.spec
    if request.kind == COMPUTE_ERROR:
        request.result, gradients = spec.error(copy_to_ndarray(&request.input, element_size))
        return copy_from_ndarray(gradients, &request.output, element_size)
    element_size = network.input_simd.element_size
    rng = registration.get_generator(request.stream)
    if request.kind == APPLY_TRANSFORM:
        transform = spec.transforms[request.transform_index].function
        points = transform(copy_to_ndarray(&request.input, element_size), rng)
    else:
        points = spec.draw(request.output.row_count // max(request.block_count, 1), rng)
    return copy_from_ndarray(points, &request.output, element_size)
