# cython: cdivision=True
"""Removal of the examples whose gradient is zero from a batch, before the backward pass."""

from libc.string cimport memmove

from hintfast._kernels.network.batch cimport Batch
from hintfast._kernels.network.network cimport Network
from hintfast._kernels.runtime.arrays cimport get_address
from hintfast._kernels.runtime.real cimport real


cdef inline Py_ssize_t find_active_examples(
    Batch *batch, Py_ssize_t output_count, const real *gradients
) noexcept nogil:
    """List the examples with a nonzero gradient in batch.row_indices, and return their number."""
    cdef Py_ssize_t example, point, k, active_count = 0
    cdef bint is_active
    for example in range(batch.example_count):
        is_active = False
        point = example
        while point < batch.point_count:
            for k in range(output_count):
                is_active |= gradients[point * output_count + k] != 0
            point += batch.example_count
        batch.row_indices[active_count] = example
        active_count += is_active
    return active_count


cdef inline void compact_buffer(
    const Batch *batch, Py_ssize_t active_count, Py_ssize_t points_per_example, void *buffer,
    Py_ssize_t point_bytes,
) noexcept nogil:
    cdef Py_ssize_t block, i
    for block in range(points_per_example):
        for i in range(active_count):
            memmove(
                get_address(buffer, block * active_count + i, point_bytes),
                get_address(
                    buffer, block * batch.example_count + batch.row_indices[i], point_bytes
                ),
                point_bytes,
            )


cdef inline void drop_satisfied_examples(const Network *network, Batch *batch) noexcept nogil:
    cdef Py_ssize_t element_size = network.simd.element_size, width = network.output_count, layer
    cdef Py_ssize_t points_per_example = batch.point_count // batch.example_count, active_count
    if element_size == 4:
        active_count = find_active_examples(batch, width, <const float *>batch.output_gradients)
    else:
        active_count = find_active_examples(batch, width, <const double *>batch.output_gradients)
    if 4 * active_count > 3 * batch.example_count:  # copying would cost more than it saves
        return
    compact_buffer(
        batch, active_count, points_per_example, batch.output_gradients, width * element_size
    )
    for layer in range(network.depth):
        compact_buffer(
            batch, active_count,
            1 if layer == 0 and batch.has_implicit_pairs else points_per_example,
            batch.activations[layer].data,
            network.group_size * batch.activations[layer].stride * element_size,
        )
    if batch.has_implicit_pairs:
        compact_buffer(batch, active_count, 1, batch.pairs.coefficients, element_size)
        compact_buffer(
            batch, active_count, 1, batch.pairs.weight_rows, sizeof(batch.pairs.weight_rows[0])
        )
    batch.example_count, batch.point_count = active_count, active_count * points_per_example
