# cython: cdivision=True
"""A multilayer perceptron: its architecture, its flat parameter vector and its optional stages.

Parameters are stored layer by layer: the weights as inputs x outputs in row-major order, then the
biases. The weights of the skip connection, if any, come last. Ensemble members are concatenated.
"""

from libc.math cimport sqrt
from libc.stdint cimport int32_t, uint8_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memset

from hintfast._kernels.runtime.arena cimport Arena, arena_allocate, commit_arena, make_arena
from hintfast._kernels.runtime.arrays cimport write_element
from hintfast._kernels.runtime.random cimport derive_key, sample_uniform
from hintfast._kernels.runtime.status cimport (
    Status, make_invalid, make_invalid_simd, make_no_memory, make_success,
)
from hintfast._kernels.simd.primitives cimport (
    SORTED, Activation, Encoding, SimdKernels, count_stored_values, select_kernels,
)


cdef enum:
    MAX_DEPTH = 64
    MAX_WIDTH = 1 << 20
    MAX_PARAMETERS = 1 << 28
    MAX_THREADS = 256


cdef enum Link:
    # The function from logits to outputs. links.pxd implements each.
    LINEAR
    SIGMOID
    SOFTMAX
    LINK_COUNT


cdef struct Architecture:
    const Py_ssize_t *widths
    Py_ssize_t layer_count  # including the input layer
    Activation activation
    Link link
    Py_ssize_t element_size  # bytes per parameter
    Py_ssize_t member_count
    bint has_skip_connection  # a linear map from the features to the logits


cdef struct Network:
    const SimdKernels *simd  # for the dtype of the parameters
    Py_ssize_t depth  # the number of weight matrices, without the skip connection
    Py_ssize_t input_count, output_count, member_count
    Py_ssize_t parameter_count  # of one member
    Py_ssize_t widths[MAX_DEPTH + 1]
    Py_ssize_t weight_offsets[MAX_DEPTH + 1]  # of each layer, then of the skip connection
    Activation activation
    Link link
    bint has_skip_connection
    void *parameters
    void *allocation

    # Optional stages, which point into memory that the caller owns.
    const SimdKernels *input_simd  # for the dtype of the inputs, which is double with an encoding
    Encoding encoding
    const uint8_t *is_discrete  # per input: it holds category codes, which sampling keeps intact
    Py_ssize_t group_size  # the logits are averaged over this many signed permutations
    const int32_t *group  # NULL if group_size is 1
    const double *group_signs  # per permutation: its factor in the average
    const void *rate_scales  # per parameter: a factor on the learning rate
    const void *sign_constraints  # per parameter: +1, -1, or 0 if free; set with rate_scales


cdef inline Status check_architecture(const Architecture *architecture) noexcept nogil:
    cdef Py_ssize_t layer, layer_count = architecture.layer_count
    if not architecture.widths or not 2 <= layer_count <= MAX_DEPTH + 1:
        return make_invalid("layers must list 2 to 65 widths, from the inputs to the outputs")
    for layer in range(layer_count):
        if not 1 <= architecture.widths[layer] <= MAX_WIDTH:
            return make_invalid("layers must each have 1 to 1,048,576 units")
    for layer in range(1, layer_count - 1):
        if architecture.activation == SORTED and architecture.widths[layer] % 2:
            return make_invalid("layers must have even widths with the activation 'sorted'")
    if not count_stored_values(architecture.activation):
        return make_invalid("activation is unknown")
    if not <size_t>architecture.link < <size_t>LINK_COUNT:
        return make_invalid("output is unknown")
    if architecture.element_size != 4 and architecture.element_size != 8:
        return make_invalid("dtype must be float32 or float64")
    if architecture.link == SOFTMAX and architecture.widths[layer_count - 1] < 2:
        return make_invalid("layers must end in two or more outputs for a softmax (or use sigmoid)")
    return make_success()


cdef inline Status create_network(
    Network *network, const Architecture *architecture
) noexcept nogil:
    """Allocate a network whose parameters are all 0. Call free_network regardless of the status."""
    cdef Py_ssize_t layer, parameter_count = 0
    cdef Status status = check_architecture(architecture)
    memset(network, 0, sizeof(Network))
    if status.code:
        return status
    network.depth = architecture.layer_count - 1
    for layer in range(architecture.layer_count):
        network.widths[layer] = architecture.widths[layer]
    network.input_count, network.output_count = network.widths[0], network.widths[network.depth]
    for layer in range(network.depth):
        parameter_count += (network.widths[layer] + 1) * network.widths[layer + 1]
        network.weight_offsets[layer + 1] = parameter_count
    if architecture.has_skip_connection:
        parameter_count += network.input_count * network.output_count
    if not 1 <= architecture.member_count <= MAX_PARAMETERS // parameter_count:
        return make_invalid("layers must give at most 268,435,456 parameters in all members")
    network.simd = network.input_simd = select_kernels(architecture.element_size)
    if not network.simd:
        return make_invalid_simd()
    network.parameter_count, network.member_count = parameter_count, architecture.member_count
    network.activation, network.link = architecture.activation, architecture.link
    network.has_skip_connection, network.group_size = architecture.has_skip_connection, 1

    cdef Arena arena = make_arena(NULL)
    arena_allocate(&arena, parameter_count * network.member_count, architecture.element_size)
    network.allocation = commit_arena(&arena)
    network.parameters = arena.base
    return make_success() if network.allocation else make_no_memory()


cdef inline void free_network(Network *network) noexcept nogil:
    free(network.allocation)
    network.allocation = network.parameters = NULL


cdef inline void initialize_weights(Network *network, uint64_t seed) noexcept nogil:
    """Apply Glorot uniform initialization (Glorot and Bengio, 2010). Biases stay unchanged."""
    cdef Py_ssize_t layer, i, fan_in, fan_out, start
    cdef double limit
    for layer in range(network.depth):
        fan_in, fan_out = network.widths[layer], network.widths[layer + 1]
        limit, start = sqrt(6.0 / (fan_in + fan_out)), network.weight_offsets[layer]
        for i in range(start, start + fan_in * fan_out):
            write_element(
                network.parameters, i, network.simd.element_size,
                limit * (2 * sample_uniform(derive_key(derive_key(seed, 0), i)) - 1),
            )


cdef inline bint is_plain_mlp(const Network *network) noexcept nogil:
    """Return whether the inputs are continuous and feed the first layer directly and only."""
    return not (
        network.encoding.column_count or network.is_discrete or network.group
        or network.has_skip_connection
    )
