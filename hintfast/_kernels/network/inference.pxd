# cython: cdivision=True
"""Outputs, logits and Jacobians, computed in chunks of rows in a workspace that the caller owns."""

from libc.string cimport memcpy, memset

from hintfast._kernels.network.backward cimport backpropagate_hidden_layers, compute_input_gradients
from hintfast._kernels.network.batch cimport (
    Batch, allocate_backward_buffers, allocate_forward_buffers,
)
from hintfast._kernels.network.forward cimport compute_logits
from hintfast._kernels.network.links cimport apply_link, backpropagate_link
from hintfast._kernels.network.network cimport Network
from hintfast._kernels.runtime.arena cimport (
    Arena, arena_allocate_matrix, get_allocation_size, make_arena,
)
from hintfast._kernels.runtime.arrays cimport (
    get_address, get_padded_stride, slice_first_rows, write_element,
)
from hintfast._kernels.runtime.status cimport Status, make_invalid, make_success
from hintfast._kernels.runtime.table cimport Table, is_finite_matrix
from hintfast._kernels.simd.primitives cimport Matrix


cdef enum ResultKind:
    OUTPUTS
    LOGITS
    JACOBIAN  # requires is_plain_mlp and a single member


cdef inline Py_ssize_t get_chunk_rows(const Network *network, Py_ssize_t row_count) noexcept nogil:
    """A chunk fits in the cache, but is large enough to amortize packing a large network."""
    cdef Py_ssize_t max_rows = 96 if network.parameter_count < 16384 else 384
    return max(1, min(row_count, max_rows // network.group_size))


cdef inline void allocate_inference_buffers(
    Batch *batch, Arena *arena, const Network *network, Py_ssize_t row_count, ResultKind kind
) noexcept nogil:
    cdef Py_ssize_t element_size = network.simd.element_size, width = network.input_count
    allocate_forward_buffers(batch, arena, network, row_count)
    if kind == JACOBIAN:
        allocate_backward_buffers(batch, arena, network, row_count)
        batch.deltas[0] = arena_allocate_matrix(
            arena, row_count, width, get_padded_stride(width, element_size), element_size
        )


cdef inline size_t get_workspace_size(
    const Network *network, Py_ssize_t row_count, ResultKind kind
) noexcept nogil:
    """Return the bytes for any call with at most row_count rows. One chunk is the upper bound."""
    cdef Batch batch
    cdef Arena arena = make_arena(NULL)
    allocate_inference_buffers(&batch, &arena, network, get_chunk_rows(network, row_count), kind)
    return get_allocation_size(&arena)


cdef inline Py_ssize_t get_result_width(const Network *network, ResultKind kind) noexcept nogil:
    return network.output_count * (network.input_count if kind == JACOBIAN else 1)


cdef inline Status write_jacobians(const Network *network, Batch *batch, void *out) noexcept nogil:
    """Run one backward pass per output."""
    cdef Py_ssize_t element_size = network.simd.element_size, output_count = network.output_count
    cdef Py_ssize_t k, point
    cdef Matrix *gradients = &batch.deltas[0]
    cdef Status status
    gradients.row_count = batch.point_count
    for k in range(output_count):
        memset(batch.output_gradients, 0, batch.point_count * output_count * element_size)
        for point in range(batch.point_count):
            write_element(batch.output_gradients, point * output_count + k, element_size, 1)
        status = backpropagate_link(network, batch)
        if status.code:
            return status
        backpropagate_hidden_layers(network, batch, NULL, False)
        compute_input_gradients(network, batch, 0, gradients, False)
        for point in range(batch.point_count):
            memcpy(
                get_address(out, (point * output_count + k) * gradients.width, element_size),
                get_address(gradients.data, point * gradients.stride, element_size),
                gradients.width * element_size,
            )
    return make_success()


cdef inline Status write_results(
    const Network *network, Batch *batch, ResultKind kind, void *out
) noexcept nogil:
    compute_logits(network, batch)
    cdef Status status = make_success() if kind == LOGITS else apply_link(network, batch)
    if status.code:
        return status
    if kind == JACOBIAN:
        return write_jacobians(network, batch, out)
    memcpy(
        out, batch.logits if kind == LOGITS else batch.outputs,
        batch.point_count * network.output_count * network.simd.element_size,
    )
    return status


cdef inline Status run_inference(
    const Network *network, const Table *table, ResultKind kind, void *workspace, void *out
) noexcept nogil:
    """Write each row's result in the network's dtype. Without an encoding, rows must be finite."""
    cdef Batch batch
    cdef Arena arena = make_arena(workspace)
    cdef Py_ssize_t chunk_rows = get_chunk_rows(network, table.row_count), start = 0, i
    cdef Py_ssize_t result_bytes = get_result_width(network, kind) * network.simd.element_size
    cdef bint is_zero_copy = table.element_size == network.input_simd.element_size
    cdef Status status = make_success()
    allocate_inference_buffers(&batch, &arena, network, chunk_rows, kind)
    batch.points.stride = table.stride if is_zero_copy else network.input_count
    while start < table.row_count and not status.code:
        batch.point_count = batch.points.row_count = min(chunk_rows, table.row_count - start)
        if is_zero_copy:
            batch.points.data = get_address(table.data, start * table.stride, table.element_size)
        else:
            for i in range(batch.point_count):
                batch.row_indices[i] = start + i
            network.input_simd.gather_rows(
                table.data, table.stride, table.element_size, batch.row_indices, &batch.points
            )
        if not network.group:
            batch.rows = slice_first_rows(&batch.points, batch.point_count)
        if not network.encoding.column_count:
            batch.activations[0] = slice_first_rows(&batch.rows, batch.rows.row_count)
            if not is_finite_matrix(network.simd, &batch.points):
                return make_invalid("x contains NaN or infinity")
        status = write_results(network, &batch, kind, get_address(out, start, result_bytes))
        start += batch.point_count
    return status
