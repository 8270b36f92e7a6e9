# cython: cdivision=True
"""Backpropagation from the logits to the parameters.

Layer l maps activations[l] to the preactivations of activations[l + 1]. The index network.depth
stands for the skip connection.
"""

from hintfast._kernels.network.batch cimport Batch
from hintfast._kernels.network.lookup_tables cimport gather_dense_rows, scatter_dense_rows
from hintfast._kernels.network.network cimport Network
from hintfast._kernels.runtime.arrays cimport (
    get_address, get_padded_stride, read_element, slice_first_rows, slice_rows, write_element,
)
from hintfast._kernels.simd.primitives cimport (
    RELU, ActivationBackwardArgs, GemmArgs, LookupArgs, Matrix, SimdKernels,
)


cdef inline void backpropagate_group_average(const Network *network, Batch *batch) noexcept nogil:
    cdef Py_ssize_t point, element, k, element_size = network.simd.element_size, index = 0
    cdef double factor
    for point in range(batch.point_count):
        for element in range(network.group_size):
            factor = network.group_signs[element] / network.group_size
            for k in range(point * network.output_count, (point + 1) * network.output_count):
                write_element(
                    batch.row_gradients, index, element_size,
                    factor * read_element(batch.output_gradients, k, element_size),
                )
                index += 1


cdef inline Matrix get_output_deltas(
    const Network *network, const Batch *batch, Py_ssize_t layer
) noexcept nogil:
    """Return the gradients with respect to the preactivations that `layer` computes."""
    cdef Py_ssize_t row_count = batch.point_count * network.group_size
    if layer + 1 >= network.depth:
        return Matrix(batch.row_gradients, row_count, network.output_count, network.output_count)
    return slice_first_rows(&batch.deltas[layer + 1], row_count)


cdef inline const void *get_weights(const Network *network, Py_ssize_t layer) noexcept nogil:
    return get_address(network.parameters, network.weight_offsets[layer], network.simd.element_size)


cdef inline void *get_bias_gradient(
    const Network *network, void *gradient, Py_ssize_t layer
) noexcept nogil:
    return get_address(
        gradient, network.weight_offsets[layer + 1] - network.widths[layer + 1],
        network.simd.element_size,
    )


cdef inline bint should_use_gated_gemm(
    const Network *network, const Batch *batch, Py_ssize_t layer
) noexcept nogil:
    """For ReLUs that feed a single output, each delta is either 0 or the row's output gradient
    times the unit's weight. gated_gemm exploits that, given enough rows to amortize its tables."""
    return (
        layer == network.depth - 2 and network.activation == RELU and network.output_count == 1
        and min(network.widths[layer + 1], batch.point_count * network.group_size) >= 32
        and batch.activations[layer].width > network.simd.lane_count
        and not (layer == 0 and batch.has_implicit_pairs)
    )


cdef inline void compute_input_gradients(
    const Network *network, const Batch *batch, Py_ssize_t layer, const Matrix *target,
    bint use_gated_gemm,
) noexcept nogil:
    """Write the gradients with respect to the layer's inputs: target = deltas @ weights.T"""
    cdef Matrix deltas = get_output_deltas(network, batch, layer)
    cdef GemmArgs args = GemmArgs(
        c=slice_first_rows(target, target.row_count), depth=deltas.width, a=deltas.data,
        a_row_stride=deltas.stride, a_depth_stride=1, b=get_weights(network, layer),
        b_stride=deltas.width, addend=NULL, addend_stride=0, apply_relu=False, b_is_transposed=True,
        a_is_sparse=network.activation == RELU and layer + 1 < network.depth,
    )
    if use_gated_gemm:
        network.simd.gated_gemm(&args, batch.row_gradients, get_weights(network, layer + 1))
    else:
        network.simd.gemm(&args)


cdef inline GemmArgs make_transposed_gemm(
    Matrix c, const Matrix *a, const Matrix *b, bint accumulate, bint a_is_sparse
) noexcept nogil:
    """Return the arguments for c (+)= a.T @ b."""
    cdef const void *addend = c.data if accumulate else NULL
    return GemmArgs(
        c=c, depth=a.row_count, a=a.data, a_row_stride=1, a_depth_stride=a.stride, b=b.data,
        b_stride=b.stride, addend=addend, addend_stride=c.stride, apply_relu=False,
        b_is_transposed=False, a_is_sparse=a_is_sparse,
    )


cdef inline bint should_transpose_gradient(
    const SimdKernels *simd, const Matrix *inputs, const Matrix *deltas
) noexcept nogil:
    """A layer narrower than a vector leaves lanes idle, which the transposed gradient would use."""
    cdef Py_ssize_t lane_count = simd.lane_count
    return (
        deltas.width < lane_count and deltas.row_count >= 16
        and 3 * deltas.width * (inputs.width + lane_count) < 2 * inputs.width * lane_count
    )


cdef inline void compute_weight_gradient(
    const Network *network, const Batch *batch, Py_ssize_t layer, void *gradient, bint accumulate,
    bint use_gated_gemm,
) noexcept nogil:
    """The layer's part of `gradient` (+)= inputs.T @ deltas"""
    cdef const SimdKernels *simd = network.simd
    cdef Py_ssize_t input_layer = layer if layer < network.depth else 0
    cdef Matrix inputs = slice_first_rows(&batch.activations[input_layer], 0)
    cdef Matrix deltas = get_output_deltas(network, batch, layer)
    cdef Matrix transposed
    cdef void *target = get_address(gradient, network.weight_offsets[layer], simd.element_size)
    cdef bint has_tables = network.encoding.table_count and input_layer == 0
    cdef Py_ssize_t row_bytes = deltas.width * simd.element_size
    cdef GemmArgs args
    cdef LookupArgs lookup
    if layer == 0 and batch.has_implicit_pairs:
        deltas.row_count = batch.example_count
    inputs.row_count = deltas.row_count
    if has_tables:
        lookup = LookupArgs(
            &network.encoding, &inputs, &deltas, target, batch.lookup_table, accumulate
        )
        simd.backpropagate_lookup(&lookup)
        if accumulate:
            gather_dense_rows(lookup.encoding, target, batch.dense_weights, row_bytes)
        target = batch.dense_weights
    if deltas.stride == 1:
        simd.sum_rows(&inputs, deltas.data, accumulate, target)
    elif use_gated_gemm or should_transpose_gradient(simd, &inputs, &deltas):
        transposed = Matrix(
            batch.transposed_gradient, deltas.width, inputs.width,
            get_padded_stride(inputs.width, simd.element_size),
        )
        args = make_transposed_gemm(transposed, &deltas, &inputs, False, False)
        if use_gated_gemm:
            simd.gated_gemm(&args, get_weights(network, layer + 1), batch.row_gradients)
        else:
            simd.gemm(&args)
        simd.transpose(&transposed, accumulate, target)
    else:
        args = make_transposed_gemm(
            Matrix(target, inputs.width, deltas.width, deltas.width), &inputs, &deltas, accumulate,
            network.activation == RELU and input_layer > 0,
        )
        simd.gemm(&args)
    if has_tables:
        scatter_dense_rows(lookup.encoding, lookup.weights, target, row_bytes)


cdef inline void compute_output_bias_gradient(
    const Network *network, const Batch *batch, void *gradient, bint accumulate
) noexcept nogil:
    cdef const SimdKernels *simd = network.simd
    cdef Matrix deltas = get_output_deltas(network, batch, network.depth - 1)
    cdef void *target = get_bias_gradient(network, gradient, network.depth - 1)
    if network.output_count > 1:
        simd.sum_rows(&deltas, NULL, accumulate, target)
    else:
        write_element(
            target, 0, simd.element_size,
            simd.sum(deltas.data, deltas.row_count)
            + (read_element(target, 0, simd.element_size) if accumulate else 0),
        )


cdef inline void backpropagate_hidden_layers(
    const Network *network, Batch *batch, void *gradient, bint accumulate
) noexcept nogil:
    """Fill batch.deltas from the gradients with respect to the logits. Unless `gradient` is NULL,
    also write or add its entries for the hidden biases and the weights of layers 1 and up."""
    cdef Py_ssize_t layer
    cdef bint use_gated_gemm
    cdef ActivationBackwardArgs args
    if network.group:
        backpropagate_group_average(network, batch)
    for layer in range(network.depth - 1, 0, -1):
        batch.deltas[layer].row_count = batch.point_count * network.group_size
        args = ActivationBackwardArgs(
            &batch.activations[layer], &batch.deltas[layer], NULL, NULL, NULL, NULL, accumulate
        )
        if gradient:
            args.bias_gradient = get_bias_gradient(network, gradient, layer - 1)
            args.weight_gradient = get_address(
                gradient, network.weight_offsets[layer], network.simd.element_size
            )
        if layer == network.depth - 1 and network.output_count == 1:
            args.output_gradients = batch.row_gradients
            args.output_weights = get_weights(network, layer)
        else:
            # gated_gemm rounds differently, and a Jacobian must not depend on the batch size.
            use_gated_gemm = gradient and should_use_gated_gemm(network, batch, layer)
            compute_input_gradients(network, batch, layer, args.deltas, use_gated_gemm)
            if gradient:
                compute_weight_gradient(network, batch, layer, gradient, accumulate, use_gated_gemm)
        network.simd.backpropagate_activation(network.activation, &args)


cdef inline void compute_gradient(
    const Network *network, Batch *batch, void *gradient, bint accumulate
) noexcept nogil:
    """Write the batch's gradient with respect to all parameters, or add it if `accumulate`."""
    cdef const SimdKernels *simd = network.simd
    cdef Matrix second_deltas
    backpropagate_hidden_layers(network, batch, gradient, accumulate)
    compute_output_bias_gradient(network, batch, gradient, accumulate)
    if batch.has_implicit_pairs:
        second_deltas = slice_rows(
            &batch.deltas[1], batch.example_count, batch.example_count, simd.element_size
        )
        simd.axpy(
            batch.deltas[1].data, batch.pairs.sign, second_deltas.data,
            second_deltas.row_count * second_deltas.stride,
        )
    compute_weight_gradient(
        network, batch, 0, gradient, accumulate, should_use_gated_gemm(network, batch, 0)
    )
    # For a negation, the pair's weight row is the bias, whose gradient is already complete.
    if batch.has_implicit_pairs and batch.pairs.sign > 0:
        simd.add_pair_gradient(&batch.pairs, &second_deltas, gradient)
    if network.has_skip_connection:
        compute_weight_gradient(network, batch, network.depth, gradient, accumulate, False)
