# cython: cdivision=True
"""The kinds of objective (losses and hints): their traits, and the dispatch to their formulas.

A new kind needs a formula in formulas.pxd and, in this file, an enum value, a row in get_traits and
a loop in apply_formula. All other kernels read the traits.
"""

from hintfast cimport c_api
from hintfast._kernels.objectives cimport formulas
from hintfast._kernels.runtime.real cimport real


cdef enum ObjectiveKind:
    PLACEHOLDER  # reserves a hint's index until its specification is known
    SQUARED
    LOG_LOSS
    SOFTMAX_LOG_LOSS
    ODDNESS
    INVARIANCE
    MONOTONICITY
    APPROXIMATION
    BINARY
    CONVEXITY
    CUSTOM_HINT
    OBJECTIVE_KIND_COUNT


cdef enum Perturbation:
    # How the points of an example follow from a sampled point x.
    NO_PERTURBATION  # x
    REFLECTION  # x, S(x) for one signed permutation S, by default -x
    TRANSFORMATION  # x, T(x) for a random transform or symmetry T
    FORWARD_STEP  # x, x + h along one column
    CENTRAL_STEP  # x - h, x, x + h along one column


cdef enum ReferenceKind:
    # The meaning of the formula's arguments other than the network outputs.
    NO_REFERENCE
    REAL_TARGETS
    PROBABILITY_TARGETS  # each in [0, 1]
    CLASS_TARGETS  # each in [0, 1], and each row sums to 1
    BOUNDS  # low and high
    OUTPUT_SUM  # the expected sum of the two outputs; by default 0, or 1 for probabilities
    STEP_SIGN  # the sign of the sampled column, which the sampler fills in


cdef enum:
    IS_LOSS = 1 << 0  # fits labeled rows, which also define the default domain of other hints
    IS_ONE_SIDED = 1 << 1  # many examples have a zero gradient, and skip the backward pass
    USES_LOGITS = 1 << 2  # reads the logits, and its gradient is with respect to them
    NEEDS_PROBABILITIES = 1 << 3  # requires a sigmoid or softmax link
    SUPPORTS_HUBER = 1 << 4  # accepts huber_delta
    PROPAGATES_NAN = 1 << 5  # a finite error implies finite arguments
    DEFAULTS_TO_DATA_ROWS = 1 << 6  # the default of hf_hint.rows_only
    USES_CALLBACK = 1 << 7  # the callback samples the examples and computes the error


cdef struct ObjectiveTraits:
    const char *name  # HintSpec.kind in Python; NULL if the kind is unknown
    int c_kind  # hf_hint_kind, or 0 if C callers cannot select it
    Py_ssize_t points_per_example
    Perturbation perturbation
    ReferenceKind reference
    int flags


cdef inline ObjectiveTraits get_traits(ObjectiveKind kind) noexcept nogil:
    if kind == PLACEHOLDER:
        return ObjectiveTraits("undescribed", 0, 1, NO_PERTURBATION, NO_REFERENCE, 0)
    if kind == SQUARED:
        return ObjectiveTraits(
            "squared", c_api.HF_EXAMPLES, 1, NO_PERTURBATION, REAL_TARGETS,
            IS_LOSS | SUPPORTS_HUBER | PROPAGATES_NAN,
        )
    if kind == LOG_LOSS:
        return ObjectiveTraits(
            "log", c_api.HF_LOG_LOSS_EXAMPLES, 1, NO_PERTURBATION, PROBABILITY_TARGETS,
            IS_LOSS | USES_LOGITS | NEEDS_PROBABILITIES,
        )
    if kind == SOFTMAX_LOG_LOSS:
        return ObjectiveTraits(
            "softmax_log", 0, 1, NO_PERTURBATION, CLASS_TARGETS,
            IS_LOSS | USES_LOGITS | NEEDS_PROBABILITIES,
        )
    if kind == ODDNESS:
        return ObjectiveTraits(
            "oddness", c_api.HF_ODDNESS, 2, REFLECTION, OUTPUT_SUM, PROPAGATES_NAN
        )
    if kind == INVARIANCE:
        return ObjectiveTraits(
            "invariance", c_api.HF_INVARIANCE, 2, TRANSFORMATION, NO_REFERENCE, PROPAGATES_NAN
        )
    if kind == MONOTONICITY:
        return ObjectiveTraits(
            "monotonicity", c_api.HF_MONOTONICITY, 2, FORWARD_STEP, NO_REFERENCE, IS_ONE_SIDED
        )
    if kind == APPROXIMATION:
        return ObjectiveTraits(
            "approximation", c_api.HF_APPROXIMATION, 1, NO_PERTURBATION, BOUNDS, IS_ONE_SIDED
        )
    if kind == BINARY:
        return ObjectiveTraits(
            "binary", c_api.HF_BINARY, 1, NO_PERTURBATION, NO_REFERENCE,
            NEEDS_PROBABILITIES | DEFAULTS_TO_DATA_ROWS,
        )
    if kind == CONVEXITY:
        return ObjectiveTraits(
            "convexity", c_api.HF_CONVEXITY, 3, CENTRAL_STEP, STEP_SIGN, IS_ONE_SIDED
        )
    if kind == CUSTOM_HINT:  # its specification gives the points per example
        return ObjectiveTraits(
            "user", c_api.HF_OWN_HINT, 1, NO_PERTURBATION, NO_REFERENCE,
            IS_ONE_SIDED | USES_CALLBACK,
        )
    return ObjectiveTraits(NULL, 0, 0, NO_PERTURBATION, NO_REFERENCE, 0)


cdef inline ObjectiveKind get_softmax_variant(ObjectiveKind kind) noexcept nogil:
    """Return the kind that replaces `kind` on a network with a softmax link."""
    return SOFTMAX_LOG_LOSS if kind == LOG_LOSS else kind


cdef inline bint has_targets(const ObjectiveTraits *traits) noexcept nogil:
    return traits.reference in (REAL_TARGETS, PROBABILITY_TARGETS, CLASS_TARGETS)


cdef inline Py_ssize_t count_references(const ObjectiveTraits *traits) noexcept nogil:
    return 2 if traits.reference == BOUNDS else traits.reference != NO_REFERENCE


cdef inline bint has_column_steps(const ObjectiveTraits *traits) noexcept nogil:
    return traits.perturbation in (FORWARD_STEP, CENTRAL_STEP)


cdef enum:
    MAX_FORMULA_POINTS = 3


cdef struct Operands:
    # Arrays of `count` elements. Those that the formula does not use may be NULL.
    Py_ssize_t count, points_per_example
    const void *outputs[MAX_FORMULA_POINTS]  # at each point of an example
    const void *logits  # log probabilities with CLASS_TARGETS
    const void *references[2]  # see ReferenceKind
    const void *weights  # NULL for ones
    void *gradients[MAX_FORMULA_POINTS]  # receive scale * weight * d error / d output
    double scale


cdef inline bint apply_formula(
    ObjectiveKind kind, const Operands *operands, Py_ssize_t start, Py_ssize_t end, real *errors
) noexcept nogil:
    """Write errors[i - start] and the scaled gradients for start <= i < end, without weights.
    Return False if the kind has no formula. Each kind has its own loop so that it vectorizes."""
    cdef const real *g = <const real *>operands.outputs[0]
    cdef const real *g2 = <const real *>operands.outputs[1]
    cdef const real *g3 = <const real *>operands.outputs[2]
    cdef const real *z = <const real *>operands.logits
    cdef const real *y = <const real *>operands.references[0]
    cdef const real *y2 = <const real *>operands.references[1]
    cdef real *dg = <real *>operands.gradients[0]
    cdef real *dg2 = <real *>operands.gradients[1]
    cdef real *dg3 = <real *>operands.gradients[2]
    cdef real scale = <real>operands.scale, d = 0, d2 = 0, d3 = 0
    cdef Py_ssize_t i
    if kind == SQUARED:
        for i in range(start, end):
            errors[i - start] = formulas.squared(g[i], y[i], &d)
            dg[i] = scale * d
    elif kind == LOG_LOSS:
        for i in range(start, end):
            errors[i - start] = formulas.log_loss(z[i], g[i], y[i], &d)
            dg[i] = scale * d
    elif kind == SOFTMAX_LOG_LOSS:
        for i in range(start, end):
            errors[i - start] = formulas.softmax_log_loss(z[i], g[i], y[i], &d)
            dg[i] = scale * d
    elif kind == ODDNESS:
        for i in range(start, end):
            errors[i - start] = formulas.oddness(g[i], g2[i], y[i], &d, &d2)
            dg[i], dg2[i] = scale * d, scale * d2
    elif kind == INVARIANCE:
        for i in range(start, end):
            errors[i - start] = formulas.invariance(g[i], g2[i], &d, &d2)
            dg[i], dg2[i] = scale * d, scale * d2
    elif kind == MONOTONICITY:
        for i in range(start, end):
            errors[i - start] = formulas.monotonicity(g[i], g2[i], &d, &d2)
            dg[i], dg2[i] = scale * d, scale * d2
    elif kind == APPROXIMATION:
        for i in range(start, end):
            errors[i - start] = formulas.approximation(g[i], y[i], y2[i], &d)
            dg[i] = scale * d
    elif kind == BINARY:
        for i in range(start, end):
            errors[i - start] = formulas.binary(g[i], &d)
            dg[i] = scale * d
    elif kind == CONVEXITY:
        for i in range(start, end):
            errors[i - start] = formulas.convexity(g[i], g2[i], g3[i], y[i], &d, &d2, &d3)
            dg[i], dg2[i], dg3[i] = scale * d, scale * d2, scale * d3
    else:
        return False
    return True
