# cython: cdivision=True
"""Mixup data augmentation (Zhang et al., 2018)."""

from libc.math cimport isnan

from hintfast._kernels.network.batch cimport Batch
from hintfast._kernels.network.network cimport Network
from hintfast._kernels.runtime.arrays cimport read_element, write_element
from hintfast._kernels.runtime.random cimport sample_fraction
from hintfast._kernels.runtime.real cimport real
from hintfast._kernels.sampling.hint_spec cimport HintSpec


cdef inline void apply_mixup(
    const HintSpec *spec, const Network *network, Batch *batch, real *points
) noexcept nogil:
    """Interpolate the first mixup_fraction of the examples, with their targets, up to halfway to
    the next example. Discrete columns and missing values stay unchanged."""
    cdef Py_ssize_t example_count = batch.example_count, output_count = network.output_count
    cdef Py_ssize_t element_size = network.simd.element_size, stride = batch.points.stride
    cdef Py_ssize_t i, j, other
    cdef void *targets = batch.references[0]
    cdef real *row
    cdef real *other_row
    cdef double fraction, weight, target
    for i in range(<Py_ssize_t>(spec.mixup_fraction * example_count)):
        other, fraction = (i + 1) % example_count, 0.5 * sample_fraction(batch.random_words[i])
        if spec.sample_weights:  # limit the influence of a row to its own sample weight
            weight = spec.sample_weights[batch.row_indices[i]]
            fraction *= min(spec.sample_weights[batch.row_indices[other]], weight) / weight
        row, other_row = points + i * stride, points + other * stride
        for j in range(network.input_count):
            if not (isnan(other_row[j]) or network.is_discrete and network.is_discrete[j]):
                row[j] += <real>fraction * other_row[j] - <real>fraction * row[j]
        for j in range(output_count):
            target = (1 - fraction) * read_element(targets, i * output_count + j, element_size)
            target += fraction * read_element(targets, other * output_count + j, element_size)
            write_element(targets, i * output_count + j, element_size, target)
