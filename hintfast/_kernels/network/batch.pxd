# cython: cdivision=True
"""The buffers of the forward and backward pass of one batch."""

from libc.stdint cimport int32_t, int64_t, uint32_t

from hintfast._kernels.network.network cimport LINEAR, MAX_DEPTH, Network
from hintfast._kernels.runtime.arena cimport Arena, arena_allocate, arena_allocate_matrix
from hintfast._kernels.runtime.arrays cimport get_padded_stride
from hintfast._kernels.simd.primitives cimport (
    CACHE_LINE, LOOKUP_VECTORS, Encoding, ImplicitPairs, Matrix, count_stored_values,
)


cdef struct Batch:
    # An example consists of one or more points. The first points of all examples are stored first,
    # then the second points, and so on. Each point expands to network.group_size consecutive rows.
    # The output buffer of an absent stage aliases its input buffer.
    Py_ssize_t example_count, point_count
    Matrix points
    Matrix rows  # every signed permutation of every point
    void *row_logits
    double *logit_sums  # per point, over members and permutations; NULL if there is only one term
    void *logits
    void *outputs
    int64_t *row_indices  # per example: its row in the source table

    # Scratch for a layer with lookup tables.
    void *lookup_table
    void *dense_weights  # the weights, or the gradient, of the dense features alone

    # With implicit pairs, the second points are not stored: `pairs` gives their preactivations.
    bint has_implicit_pairs
    ImplicitPairs pairs

    void *output_gradients  # with respect to the outputs, and after the link to the logits
    void *row_gradients  # with respect to row_logits
    void *references[2]  # per example and output: see Operands
    void *error_weights  # per example and output
    uint32_t *random_words
    Matrix scratch_points
    void *transposed_gradient  # scratch for the transpose of any layer's weight gradient
    double error

    Matrix activations[MAX_DEPTH]  # the input of each layer
    Matrix deltas[MAX_DEPTH]  # gradients with respect to the preactivations of those inputs


cdef inline void allocate_forward_buffers(
    Batch *batch, Arena *arena, const Network *network, Py_ssize_t point_count
) noexcept nogil:
    cdef Py_ssize_t element_size = network.simd.element_size
    cdef Py_ssize_t input_size = network.input_simd.element_size
    cdef Py_ssize_t row_count = point_count * network.group_size
    cdef Py_ssize_t value_count = point_count * network.output_count
    cdef Py_ssize_t layer, width = network.input_count
    cdef Py_ssize_t stride = get_padded_stride(width, input_size)
    cdef const Encoding *encoding = &network.encoding
    batch.has_implicit_pairs = False
    batch.row_indices = <int64_t *>arena_allocate(arena, point_count, sizeof(int64_t))
    batch.points = batch.rows = arena_allocate_matrix(arena, point_count, width, stride, input_size)
    if network.group:
        batch.rows = arena_allocate_matrix(arena, row_count, width, stride, input_size)
    batch.activations[0] = batch.rows
    if encoding.column_count:
        stride = get_padded_stride(encoding.dense_count + 2 * encoding.table_count, element_size)
        batch.activations[0] = arena_allocate_matrix(
            arena, row_count, encoding.dense_count, stride, element_size
        )
    if encoding.table_count:
        batch.lookup_table = arena_allocate(
            arena, encoding.table_row_count * LOOKUP_VECTORS, CACHE_LINE
        )
        width = max(network.widths[1], network.output_count)
        batch.dense_weights = arena_allocate(arena, encoding.dense_count * width, element_size)
    for layer in range(1, network.depth):
        width = network.widths[layer]
        stride = get_padded_stride(width, element_size) * count_stored_values(network.activation)
        batch.activations[layer] = arena_allocate_matrix(
            arena, row_count, width, stride, element_size
        )
    batch.row_logits = arena_allocate(arena, row_count * network.output_count, element_size)
    batch.logits, batch.logit_sums = batch.row_logits, NULL
    if network.group or network.member_count > 1:
        batch.logit_sums = <double *>arena_allocate(arena, value_count, sizeof(double))
        batch.logits = arena_allocate(arena, value_count, element_size)
    batch.outputs = batch.logits
    if network.link != LINEAR:
        batch.outputs = arena_allocate(arena, value_count, element_size)


cdef inline void allocate_backward_buffers(
    Batch *batch, Arena *arena, const Network *network, Py_ssize_t point_count
) noexcept nogil:
    cdef Py_ssize_t element_size = network.simd.element_size, layer, width
    cdef Py_ssize_t row_count = point_count * network.group_size
    batch.output_gradients = arena_allocate(arena, point_count * network.output_count, element_size)
    batch.row_gradients = batch.output_gradients
    if network.group:
        batch.row_gradients = arena_allocate(arena, row_count * network.output_count, element_size)
    for layer in range(1, network.depth):
        width = network.widths[layer]
        batch.deltas[layer] = arena_allocate_matrix(
            arena, row_count, width, get_padded_stride(width, element_size), element_size
        )


cdef inline void allocate_training_buffers(
    Batch *batch, Arena *arena, const Network *network, Py_ssize_t example_count,
    Py_ssize_t point_count,
) noexcept nogil:
    cdef Py_ssize_t element_size = network.simd.element_size, layer
    cdef Py_ssize_t value_count = example_count * network.output_count
    cdef Py_ssize_t transposed_size = (
        network.output_count * get_padded_stride(network.widths[0], element_size)
    )
    for layer in range(network.depth):
        transposed_size = max(
            transposed_size,
            network.widths[layer + 1] * get_padded_stride(network.widths[layer], element_size),
        )
    batch.transposed_gradient = arena_allocate(arena, transposed_size, element_size)
    allocate_forward_buffers(batch, arena, network, point_count)
    allocate_backward_buffers(batch, arena, network, point_count)
    batch.pairs.coefficients = arena_allocate(arena, example_count, element_size)
    batch.pairs.weight_rows = <int32_t *>arena_allocate(arena, example_count, sizeof(int32_t))
    batch.references[0] = arena_allocate(arena, value_count, element_size)
    batch.references[1] = arena_allocate(arena, value_count, element_size)
    batch.error_weights = arena_allocate(arena, value_count, element_size)
    batch.random_words = <uint32_t *>arena_allocate(arena, 4 * example_count, sizeof(uint32_t))
    batch.scratch_points = arena_allocate_matrix(
        arena, example_count, network.input_count, batch.points.stride,
        network.input_simd.element_size,
    )
