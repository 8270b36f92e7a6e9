# cython: cdivision=True
"""The mean error of an objective on caller-supplied arrays, with validation of their values."""

from libc.math cimport isfinite
from libc.string cimport memset

from hintfast._kernels.objectives.evaluation cimport ERROR_BLOCK_SIZE, evaluate_objective
from hintfast._kernels.objectives.kinds cimport (
    BOUNDS, NEEDS_PROBABILITIES, OUTPUT_SUM, PROBABILITY_TARGETS, PROPAGATES_NAN, REAL_TARGETS,
    USES_LOGITS, ObjectiveKind, ObjectiveTraits, Operands, get_traits,
)
from hintfast._kernels.runtime.arrays cimport get_address, write_element
from hintfast._kernels.runtime.real cimport real
from hintfast._kernels.runtime.status cimport Status, make_invalid, make_success
from hintfast._kernels.simd.primitives cimport SimdKernels


cdef struct ArrayEvaluation:
    ObjectiveKind kind
    ObjectiveTraits traits
    const SimdKernels *simd
    Operands operands  # with USES_LOGITS, outputs[0] holds the logits of a sigmoid
    bint is_scalar[2]  # per reference: it is broadcast from one block in `broadcast_values`
    double broadcast_values[2][ERROR_BLOCK_SIZE]


cdef inline void initialize_evaluation(
    ArrayEvaluation *evaluation, ObjectiveKind kind, const SimdKernels *simd, Py_ssize_t count
) noexcept nogil:
    """Prepare the mean over `count` outputs. The caller then sets the arrays of the operands."""
    evaluation.kind, evaluation.traits, evaluation.simd = kind, get_traits(kind), simd
    memset(&evaluation.operands, 0, sizeof(Operands))
    evaluation.operands.count, evaluation.operands.scale = count, 1.0 / count
    evaluation.operands.points_per_example = evaluation.traits.points_per_example
    evaluation.is_scalar[0] = evaluation.is_scalar[1] = False


cdef inline void set_scalar_reference(
    ArrayEvaluation *evaluation, Py_ssize_t index, double value
) noexcept nogil:
    cdef Py_ssize_t i
    evaluation.is_scalar[index] = True
    evaluation.operands.references[index] = evaluation.broadcast_values[index]
    for i in range(min(<Py_ssize_t>ERROR_BLOCK_SIZE, evaluation.operands.count)):
        write_element(evaluation.broadcast_values[index], i, evaluation.simd.element_size, value)


cdef inline bint are_ordered(const real *low, const real *high, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    cdef int has_violation = 0
    for i in range(count):
        has_violation |= not low[i] <= high[i]
    return not has_violation


cdef inline bint are_probabilities(const real *values, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    cdef int has_violation = 0
    for i in range(count):
        has_violation |= (not values[i] >= 0) | (values[i] > 1)
    return not has_violation


cdef inline Status check_block(
    const ArrayEvaluation *evaluation, const Operands *block, const real *outputs, double error
) noexcept nogil:
    cdef const SimdKernels *simd = evaluation.simd
    cdef const ObjectiveTraits *traits = &evaluation.traits
    cdef const real *reference = <const real *>block.references[0]
    cdef bint takes_probabilities = (
        traits.flags & (NEEDS_PROBABILITIES | USES_LOGITS) == NEEDS_PROBABILITIES
    )
    cdef Py_ssize_t point
    if traits.flags & PROPAGATES_NAN and isfinite(error):
        return make_success()
    if not (takes_probabilities and are_probabilities(outputs, block.count)):
        for point in range(block.points_per_example):
            if not simd.is_finite(block.outputs[point], block.count):
                return make_invalid("the outputs contain NaN or infinity")
        if takes_probabilities:
            return make_invalid("g must be between 0 and 1")
    if traits.reference == REAL_TARGETS and not simd.is_finite(reference, block.count):
        return make_invalid("y contains NaN or infinity")
    if traits.reference == PROBABILITY_TARGETS and not are_probabilities(reference, block.count):
        return make_invalid("y must be between 0 and 1")
    if traits.reference == OUTPUT_SUM and not simd.is_finite(reference, 1):
        return make_invalid("total must be finite")
    if traits.reference == BOUNDS and not are_ordered(
        reference, <const real *>block.references[1],
        1 if evaluation.is_scalar[0] and evaluation.is_scalar[1] else block.count,
    ):
        return make_invalid("the bounds must not be NaN, and must have low at most high")
    return make_success()


cdef inline Status run_evaluation(const ArrayEvaluation *evaluation, double *error) noexcept nogil:
    """Each block is validated after it is evaluated, when it is already in the cache."""
    cdef const SimdKernels *simd = evaluation.simd
    cdef const Operands *operands = &evaluation.operands
    cdef Operands block = evaluation.operands
    cdef double probabilities[ERROR_BLOCK_SIZE]
    cdef double total = 0, block_error = 0
    cdef Py_ssize_t start = 0, element_size = simd.element_size, i
    cdef Status status = make_success()
    while start < operands.count and not status.code:
        block.count = min(<Py_ssize_t>ERROR_BLOCK_SIZE, operands.count - start)
        for i in range(operands.points_per_example):
            block.outputs[i] = get_address(operands.outputs[i], start, element_size)
            block.gradients[i] = get_address(operands.gradients[i], start, element_size)
        for i in range(2):
            if operands.references[i] and not evaluation.is_scalar[i]:
                block.references[i] = get_address(operands.references[i], start, element_size)
        if evaluation.traits.flags & USES_LOGITS:
            simd.sigmoid(block.outputs[0], block.count, probabilities)
            block.logits, block.outputs[0] = block.outputs[0], probabilities
        status = evaluate_objective(simd, evaluation.kind, &block, &block_error)
        if status.code:
            return status
        total += block_error
        block.outputs[0] = get_address(operands.outputs[0], start, element_size)
        if element_size == 4:
            status = check_block(evaluation, &block, <const float *>block.outputs[0], total)
        else:
            status = check_block(evaluation, &block, <const double *>block.outputs[0], total)
        start += block.count
    error[0] = total
    return status
