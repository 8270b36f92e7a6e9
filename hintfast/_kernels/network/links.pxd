# cython: cdivision=True
"""The link functions from logits to outputs, and their backward passes."""

from libc.math cimport log

from hintfast._kernels.network.batch cimport Batch
from hintfast._kernels.network.network cimport LINEAR, SIGMOID, SOFTMAX, Link, Network
from hintfast._kernels.runtime.real cimport real
from hintfast._kernels.runtime.status cimport Status, make_invalid, make_success


cdef inline bint is_probability_link(Link link) noexcept nogil:
    return link in (SIGMOID, SOFTMAX)


cdef inline void apply_softmax(const Network *network, Batch *batch, real *logits) noexcept nogil:
    """Also shift each point's logits in place, so that their maximum is 0."""
    cdef Py_ssize_t point, k, width = network.output_count
    cdef real *row
    cdef real maximum, total
    for point in range(batch.point_count):
        row = logits + point * width
        maximum = row[0]
        for k in range(1, width):
            maximum = max(maximum, row[k])
        for k in range(width):
            row[k] -= maximum
    network.simd.exp(logits, batch.point_count * width, batch.outputs)
    for point in range(batch.point_count):
        row = <real *>batch.outputs + point * width
        total = 0
        for k in range(width):
            total += row[k]
        for k in range(width):
            row[k] /= total


cdef inline void convert_to_log_softmax(
    const Network *network, const Batch *batch, real *logits
) noexcept nogil:
    """After apply_softmax the maximum logit is 0, so the maximum probability is 1 / sum(exp)."""
    cdef const real *probabilities = <const real *>batch.outputs
    cdef Py_ssize_t point, k, width = network.output_count
    cdef real maximum, log_maximum
    for point in range(batch.point_count):
        maximum = 0
        for k in range(point * width, (point + 1) * width):
            maximum = max(maximum, probabilities[k])
        log_maximum = <real>log(maximum)
        for k in range(point * width, (point + 1) * width):
            logits[k] += log_maximum


cdef inline Status apply_link(const Network *network, Batch *batch) noexcept nogil:
    """Compute batch.outputs from batch.logits. With a linear link they are the same buffer."""
    if network.link == SIGMOID:
        network.simd.sigmoid(batch.logits, batch.point_count * network.output_count, batch.outputs)
    elif network.link == SOFTMAX and network.simd.element_size == 4:
        apply_softmax(network, batch, <float *>batch.logits)
    elif network.link == SOFTMAX:
        apply_softmax(network, batch, <double *>batch.logits)
    elif network.link != LINEAR:
        return make_invalid("output has no forward pass")
    return make_success()


cdef inline Status multiply_by_link_jacobian(
    const Network *network, const Batch *batch, real *gradients
) noexcept nogil:
    cdef const real *g = <const real *>batch.outputs
    cdef Py_ssize_t _point, k
    cdef real weighted_mean
    if network.link == SIGMOID:
        for k in range(batch.point_count * network.output_count):
            gradients[k] *= g[k] * (<real>1 - g[k])
    elif network.link == SOFTMAX:
        for _point in range(batch.point_count):
            weighted_mean = 0
            for k in range(network.output_count):
                weighted_mean += g[k] * gradients[k]
            for k in range(network.output_count):
                gradients[k] = g[k] * (gradients[k] - weighted_mean)
            g += network.output_count
            gradients += network.output_count
    else:
        return make_invalid("output has no backward pass")
    return make_success()


cdef inline Status backpropagate_link(const Network *network, Batch *batch) noexcept nogil:
    """Convert batch.output_gradients in place to gradients with respect to the logits."""
    if network.link == LINEAR:
        return make_success()
    if network.simd.element_size == 4:
        return multiply_by_link_jacobian(network, batch, <float *>batch.output_gradients)
    return multiply_by_link_jacobian(network, batch, <double *>batch.output_gradients)
