# CompiledNetwork, and the functions on tables and permutation groups that Python code uses.

import numpy as np

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport isfinite
from libc.stdint cimport INT32_MAX, int32_t, uint8_t, uint64_t
from libc.stdlib cimport free, malloc

from hintfast._kernels.network.inference cimport (
    JACOBIAN, LOGITS, OUTPUTS, ResultKind, get_result_width, get_workspace_size,
)
from hintfast._kernels.network.lookup_tables cimport partition_features
from hintfast._kernels.network.network cimport (
    LINEAR, MAX_THREADS, SIGMOID, SOFTMAX, Architecture, Network, create_network, free_network,
    initialize_weights, is_plain_mlp,
)
from hintfast._kernels.network.parallel_inference cimport (
    InferenceJob, choose_thread_count, estimate_row_cost, run_parallel_inference,
)
from hintfast._kernels.python.exceptions cimport get_field_name, raise_for_status
from hintfast._kernels.python.ndarrays cimport (
    get_type_number, has_table_layout, retain_data, retain_table, view_as_table,
)
from hintfast._kernels.runtime.arrays cimport get_address
from hintfast._kernels.runtime.status cimport Status, make_no_memory, make_success
from hintfast._kernels.runtime.table cimport Table, is_finite_table
from hintfast._kernels.sampling cimport permutation_group
from hintfast._kernels.simd.primitives cimport (
    CACHE_LINE, MIXED, RELU, SILU, SORTED, TANH, Encoding, Segment, is_embedding, select_kernels,
)


cdef enum:
    MIN_COST_TO_RELEASE_GIL = 1 << 16  # multiply-adds
    INFERENCE_CHUNK_COST = 1 << 30  # multiply-adds per thread between checks for signals


ACTIVATIONS = {"tanh": TANH, "relu": RELU, "silu": SILU, "mixed": MIXED, "sorted": SORTED}
LINKS = {"linear": LINEAR, "sigmoid": SIGMOID, "softmax": SOFTMAX}
MAX_GROUP_SIZE = permutation_group.MAX_GROUP_SIZE


def is_table(values):
    """Return whether `values` is a float matrix that the kernels can read without copying."""
    return has_table_layout(values)


def is_finite(values):
    """Return whether a float matrix contains no NaN or infinity."""
    cdef list references = []
    cdef Py_ssize_t width = values.shape[1]
    cdef Table table = retain_table(values, width, references)
    return is_finite_table(&table, width)


def count_dense_features_and_tables(options):
    """Return the numbers of dense features and of lookup tables in ``options.encoding``."""
    layers = len(options.encoding.origin), 1
    cdef CompiledNetwork compiled = CompiledNetwork(layers, "tanh", "linear", 4, options)
    return compiled.network.encoding.dense_count, compiled.network.encoding.table_count


def generate_group(generators):
    """Return the group that the signed permutations in the rows of `generators` generate.

    The identity comes first. Return None if the group has over MAX_GROUP_SIZE elements.
    """
    cdef list references = []
    cdef Py_ssize_t count = generators.shape[0], width = generators.shape[1], group_size
    cdef const int32_t *data = <int32_t *>retain_data(
        generators, cnp.NPY_INT32, count * width, references
    )
    if not permutation_group.are_valid_columns(data, count * width, width):
        raise ValueError(f"generators must hold column indices below {width}, got {generators}.")
    elements = np.empty((MAX_GROUP_SIZE + 1, width), np.int32)
    group_size = permutation_group.enumerate_group(
        data, count, width, <int32_t *>cnp.PyArray_DATA(elements)
    )
    return elements[:group_size].copy() if group_size <= MAX_GROUP_SIZE else None


cdef Status run_interruptible_inference(InferenceJob *job, Py_ssize_t max_threads) except *:
    """Release the GIL, and check for KeyboardInterrupt after each chunk of rows."""
    cdef Table *table = &job.table
    cdef Py_ssize_t remaining = table.row_count, width = get_result_width(job.network, job.kind)
    cdef Py_ssize_t rows_per_thread = max(1, INFERENCE_CHUNK_COST // (estimate_row_cost(job) + 256))
    cdef Status status = make_success()
    while remaining and not status.code:
        table.row_count = min(remaining, max_threads * rows_per_thread)
        with nogil:
            status = run_parallel_inference(job, max_threads)
        remaining -= table.row_count
        table.data = get_address(table.data, table.row_count * table.stride, table.element_size)
        job.out = get_address(job.out, table.row_count * width, job.network.simd.element_size)
        PyErr_CheckSignals()
    return status


cdef class CompiledNetwork:
    """A network whose architecture and buffers are fixed, so pointers into it stay valid.

    The compute methods return None unless X satisfies `is_table`, has input_count columns and, in
    a network without an encoding, is finite.
    """

    cdef Network network
    cdef list references  # the arrays that the optional stages point into

    def __cinit__(self, layers, activation, output, Py_ssize_t element_size, options=None):
        widths = np.array([min(max(width, 0), 1 << 30) for width in layers], np.intp)
        cdef Architecture architecture = Architecture(
            widths=<Py_ssize_t *>cnp.PyArray_DATA(widths), layer_count=len(widths),
            activation=ACTIVATIONS[activation], link=LINKS[output], element_size=element_size,
            member_count=options.members if options else 1,
            has_skip_connection=options and options.skip_connection,
        )
        raise_for_status(create_network(&self.network, &architecture), {"layers": layers})
        self.references = []
        if options:
            self.set_options(options)

    def __dealloc__(self):
        free_network(&self.network)

    cdef void *copy_array(self, values, dtype, Py_ssize_t count) except? NULL:
        """Return a private copy with tail padding. `values` must have `count` elements."""
        copy = np.zeros(count + CACHE_LINE, dtype)
        copy[:count] = np.reshape(values, count)
        self.references.append(copy)
        return cnp.PyArray_DATA(copy)

    cdef void *copy_optional_array(self, values, dtype, Py_ssize_t count) except? NULL:
        return NULL if values is None else self.copy_array(values, dtype, count)

    cdef int set_encoding(self, source) except -1:
        cdef Encoding *encoding = &self.network.encoding
        cdef Py_ssize_t column_count = len(source.one_hot), count = self.network.widths[0]
        cdef Py_ssize_t segment_bytes = count * sizeof(Segment)
        offsets = np.array(source.first, np.int32)
        if not column_count or offsets[0] or offsets[column_count] != count or (
            (np.diff(offsets) < 0).any()
        ):
            raise ValueError(
                f"encoding.first must rise from 0 to the {count} features of the first layer, "
                f"got {offsets}."
            )
        encoding.feature_offsets = <int32_t *>self.copy_array(offsets, np.int32, column_count + 1)
        encoding.is_one_hot = <uint8_t *>self.copy_array(source.one_hot, np.bool, column_count)
        encoding.is_hat_basis = <uint8_t *>self.copy_optional_array(
            source.is_hat_basis, np.bool, count
        )
        encoding.origin = <double *>self.copy_array(source.origin, np.float64, count)
        encoding.slope = <double *>self.copy_array(source.slope, np.float64, count)
        encoding.low = <double *>self.copy_array(source.low, np.float64, count)
        encoding.high = <double *>self.copy_array(source.high, np.float64, count)
        encoding.softness = <double *>self.copy_array(source.softness, np.float64, count)
        encoding.missing = <double *>self.copy_array(source.missing, np.float64, count)
        if source.embedding_offsets is not None:
            self.set_embeddings(source.embedding_offsets, source.embedding_values)
        encoding.column_count = self.network.input_count = column_count
        encoding.ramp_start = <double *>self.copy_array(np.zeros(count), np.float64, count)
        encoding.segments = <Segment *>self.copy_array(
            np.zeros(segment_bytes, np.uint8), np.uint8, segment_bytes
        )
        partition_features(encoding)
        self.network.input_simd = select_kernels(8)
        return 0

    cdef int set_embeddings(self, offsets, values) except -1:
        """Reference `values` without copying, and check that every index is in bounds."""
        cdef Encoding *encoding = &self.network.encoding
        cdef Py_ssize_t f, count = self.network.widths[0]
        values = np.asarray(() if values is None else values, np.float64)
        encoding.embedding_values = <double *>retain_data(
            values, cnp.NPY_FLOAT64, values.size, self.references
        )
        encoding.embedding_offsets = <int32_t *>self.copy_array(offsets, np.int32, count)
        cdef double size = min(values.size, INT32_MAX)
        for f in range(count):
            if is_embedding(encoding, f) and not (
                isfinite(encoding.origin[f]) and isfinite(encoding.slope[f])
                and 0 <= encoding.low[f] <= encoding.high[f] < size - encoding.embedding_offsets[f]
            ):
                raise ValueError(
                    f"embedding feature {f} requires a finite origin and slope and "
                    f"0 <= low <= high < {values.size} - offset (the size of embedding_values), "
                    f"got origin={encoding.origin[f]}, slope={encoding.slope[f]}, "
                    f"low={encoding.low[f]}, high={encoding.high[f]}, "
                    f"offset={encoding.embedding_offsets[f]}."
                )
        return 0

    cdef int set_group(self, group, group_signs) except -1:
        cdef Network *network = &self.network
        cdef Py_ssize_t width = network.input_count, group_size = len(group)
        network.group_size = group_size
        network.group = <int32_t *>self.copy_array(group, np.int32, group_size * width)
        network.group_signs = <double *>self.copy_array(group_signs, np.float64, group_size)
        if not 1 <= group_size <= MAX_GROUP_SIZE or not permutation_group.are_valid_columns(
            network.group, group_size * width, width
        ):
            raise ValueError(
                f"group must hold 1 to {MAX_GROUP_SIZE} signed permutations of the columns, with "
                f"indices below {width}."
            )
        return 0

    cdef int set_options(self, options) except -1:
        cdef Network *network = &self.network
        if options.encoding is not None:
            self.set_encoding(options.encoding)
        network.is_discrete = <uint8_t *>self.copy_optional_array(
            options.discrete, np.bool, network.input_count
        )
        if options.group is not None:
            self.set_group(options.group, options.group_signs)
        if options.rates is not None:
            dtype, count = f"f{network.simd.element_size}", network.parameter_count
            network.rate_scales = self.copy_array(options.rates, dtype, count)
            network.sign_constraints = self.copy_array(options.signs, dtype, count)
        return 0

    def initialize_weights(self, uint64_t seed):
        initialize_weights(&self.network, seed)

    @property
    def input_count(self):
        return self.network.input_count

    @property
    def parameters(self):
        """A writable view, which keeps this object alive."""
        cdef cnp.npy_intp count = self.network.parameter_count * self.network.member_count
        view = cnp.PyArray_SimpleNewFromData(
            1, &count, get_type_number(self.network.simd.element_size), self.network.parameters
        )
        cnp.set_array_base(view, self)
        return view

    cdef object compute_results(self, X, ResultKind kind, Py_ssize_t max_threads):
        cdef const Network *network = &self.network
        if not has_table_layout(X) or cnp.PyArray_DIM(X, 1) != network.input_count:
            return None
        if not 1 <= max_threads <= MAX_THREADS:
            raise ValueError(f"threads must be 1 to {<int>MAX_THREADS}, got {max_threads}.")
        cdef Table table = view_as_table(X)
        cdef cnp.npy_intp[3] shape = [table.row_count, network.output_count, network.input_count]
        out = cnp.PyArray_EMPTY(
            3 if kind == JACOBIAN else 1 + (network.output_count > 1), shape,
            get_type_number(network.simd.element_size), 0,
        )
        cdef InferenceJob job = InferenceJob(
            network=network, table=table, kind=kind, out=cnp.PyArray_DATA(out), workspaces=NULL,
            workspace_size=get_workspace_size(network, table.row_count, kind),
        )
        cdef Status status
        job.workspaces = malloc(choose_thread_count(&job, max_threads) * job.workspace_size)
        try:
            if not job.workspaces:
                status = make_no_memory()
            elif table.row_count * estimate_row_cost(&job) >= MIN_COST_TO_RELEASE_GIL:
                status = run_interruptible_inference(&job, max_threads)
            else:
                status = run_parallel_inference(&job, 1)
        finally:
            free(job.workspaces)
        if status.code and get_field_name(status) == "x":
            return None
        raise_for_status(status, None)
        return out

    def compute_outputs(self, X, Py_ssize_t threads):
        return self.compute_results(X, OUTPUTS, threads)

    def compute_logits(self, X, Py_ssize_t threads):
        return self.compute_results(X, LOGITS, threads)

    def compute_jacobian(self, X, Py_ssize_t threads):
        if not is_plain_mlp(&self.network) or self.network.member_count > 1:
            raise ValueError("The Jacobian requires a network with one member and no options.")
        return self.compute_results(X, JACOBIAN, threads)
