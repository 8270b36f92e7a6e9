# cython: cdivision=True
"""The forward pass from points to logits: group expansion, encoding, layers, skip connection, and
the signed average over permutations and members."""

from libc.string cimport memset

from hintfast._kernels.network.batch cimport Batch
from hintfast._kernels.network.lookup_tables cimport gather_dense_rows
from hintfast._kernels.network.network cimport Network
from hintfast._kernels.runtime.arrays cimport get_address, slice_first_rows, write_element
from hintfast._kernels.runtime.real cimport real
from hintfast._kernels.sampling.permutation_group cimport apply_permutation
from hintfast._kernels.simd.primitives cimport RELU, GemmArgs, LookupArgs, Matrix, SimdKernels


cdef inline void expand_over_group(
    const Network *network, const Batch *batch, const real *points
) noexcept nogil:
    cdef Py_ssize_t point, element
    for point in range(batch.point_count):
        for element in range(network.group_size):
            apply_permutation(
                network.group + element * network.input_count, network.input_count,
                points + point * batch.points.stride,
                <real *>batch.rows.data
                + (point * network.group_size + element) * batch.rows.stride,
            )


cdef inline void apply_affine(
    const SimdKernels *simd, const Matrix *source, const void *weights, const void *addend,
    Py_ssize_t addend_stride, const Matrix *target, bint source_is_sparse, bint apply_relu,
) noexcept nogil:
    """target = addend + source @ weights"""
    cdef GemmArgs args
    if target.stride == 1:
        simd.gemv(source, weights, addend, addend_stride, target.data)
    else:
        args = GemmArgs(
            c=slice_first_rows(target, target.row_count), depth=source.width, a=source.data,
            a_row_stride=source.stride, a_depth_stride=1, b=weights, b_stride=target.width,
            addend=addend, addend_stride=addend_stride, apply_relu=apply_relu,
            b_is_transposed=False, a_is_sparse=source_is_sparse,
        )
        simd.gemm(&args)


cdef inline void apply_affine_to_features(
    const Network *network, const Batch *batch, const void *weights, const void *addend,
    Py_ssize_t addend_stride, const Matrix *target,
) noexcept nogil:
    """target = addend + features @ weights, where some features may be in lookup tables"""
    cdef const SimdKernels *simd = network.simd
    cdef const Matrix *features = &batch.activations[0]
    cdef LookupArgs args = LookupArgs(
        &network.encoding, features, target, <void *>weights, batch.lookup_table, False
    )
    if network.encoding.table_count:
        gather_dense_rows(
            args.encoding, weights, batch.dense_weights, target.width * simd.element_size
        )
        weights = batch.dense_weights
    apply_affine(simd, features, weights, addend, addend_stride, target, False, False)
    if network.encoding.table_count:
        simd.add_lookup(&args)


cdef inline void apply_layers(
    const Network *network, Batch *batch, const void *parameters
) noexcept nogil:
    """Compute batch.row_logits for one member."""
    cdef const SimdKernels *simd = network.simd
    cdef Py_ssize_t layer, element_size = simd.element_size, output_count = network.output_count
    cdef Py_ssize_t row_count = batch.point_count * network.group_size
    cdef Matrix logits = Matrix(batch.row_logits, row_count, output_count, output_count)
    cdef Matrix *source
    cdef Matrix *target
    cdef const void *weights
    cdef const void *biases
    cdef bint is_relu = network.activation == RELU, is_hidden, has_pairs, fuse_relu
    for layer in range(network.depth):
        is_hidden, has_pairs = layer + 1 < network.depth, layer == 0 and batch.has_implicit_pairs
        source = &batch.activations[layer]
        target = &batch.activations[layer + 1] if is_hidden else &logits
        source.row_count = target.row_count = batch.example_count if has_pairs else row_count
        weights = get_address(parameters, network.weight_offsets[layer], element_size)
        biases = get_address(weights, network.widths[layer] * target.width, element_size)
        if layer == 0 and network.encoding.table_count:
            apply_affine_to_features(network, batch, weights, biases, 0, target)
            fuse_relu = False
        else:
            fuse_relu = is_relu and is_hidden and not has_pairs
            apply_affine(simd, source, weights, biases, 0, target, is_relu and layer > 0, fuse_relu)
        if has_pairs:
            simd.activate_pairs(network.activation, target, &batch.pairs, weights)
        elif is_hidden and not fuse_relu:
            simd.activate(network.activation, target)
    if network.has_skip_connection:
        weights = get_address(parameters, network.weight_offsets[network.depth], element_size)
        apply_affine_to_features(network, batch, weights, logits.data, logits.stride, &logits)


cdef inline void accumulate_row_logits(
    const Network *network, Batch *batch, const real *row_logits
) noexcept nogil:
    cdef Py_ssize_t point, element, k
    cdef double sign
    for point in range(batch.point_count):
        for element in range(network.group_size):
            sign = network.group_signs[element] if network.group else 1
            for k in range(network.output_count):
                batch.logit_sums[point * network.output_count + k] += sign * row_logits[k]
            row_logits += network.output_count


cdef inline void compute_logits(const Network *network, Batch *batch) noexcept nogil:
    cdef Py_ssize_t element_size = network.simd.element_size, member, i
    cdef Py_ssize_t value_count = batch.point_count * network.output_count
    if network.group and network.input_simd.element_size == 4:
        expand_over_group(network, batch, <const float *>batch.points.data)
    elif network.group:
        expand_over_group(network, batch, <const double *>batch.points.data)
    if network.encoding.column_count:
        batch.rows.row_count = batch.point_count * network.group_size
        network.input_simd.encode(
            &network.encoding, &batch.rows, &batch.activations[0], element_size
        )
    if not batch.logit_sums:
        apply_layers(network, batch, network.parameters)
        return
    memset(batch.logit_sums, 0, value_count * sizeof(double))
    for member in range(network.member_count):
        apply_layers(
            network, batch,
            get_address(network.parameters, member * network.parameter_count, element_size),
        )
        if element_size == 4:
            accumulate_row_logits(network, batch, <const float *>batch.row_logits)
        else:
            accumulate_row_logits(network, batch, <const double *>batch.row_logits)
    for i in range(value_count):
        write_element(
            batch.logits, i, element_size,
            batch.logit_sums[i] / (network.member_count * network.group_size),
        )
