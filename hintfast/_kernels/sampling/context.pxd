"""The inputs that determine one sampled microbatch."""

from libc.stdint cimport int64_t, uint64_t

from hintfast._kernels.network.network cimport Network
from hintfast._kernels.runtime.callback cimport Callback, RandomStream, Request, RequestKind
from hintfast._kernels.runtime.random cimport derive_key
from hintfast._kernels.sampling.domain cimport Domain
from hintfast._kernels.sampling.hint cimport Hint
from hintfast._kernels.simd.primitives cimport Matrix


cdef struct SamplingContext:
    const Network *network
    const Callback *callback
    const Hint *hint
    const Domain *domain
    const Hint *row_source  # the hint whose rows supply the first points, or NULL
    Py_ssize_t hint_index
    int64_t step
    RandomStream stream
    uint64_t key  # subkeys 0 to 2 belong to the sampler, and those from 3 on to the callback
    # An exact evaluation takes consecutive rows and one group element. Otherwise both are -1.
    Py_ssize_t start_row, group_element


cdef inline Request make_hint_request(
    const SamplingContext *context, RequestKind kind, Py_ssize_t transform_index,
    Py_ssize_t block_count, Matrix input, Matrix output,
) noexcept nogil:
    """At most one of transform_index and block_count may be nonzero."""
    return Request(
        kind=kind, hint_index=context.hint_index, transform_index=transform_index,
        block_count=block_count, step=context.step, stream=context.stream,
        seed=derive_key(context.key, 3 + kind + 8 * (transform_index + block_count)), input=input,
        output=output, result=0,
    )
