# cython: cdivision=True
"""Alder's correction rule: the update of a committee whose majority misclassifies a row."""

from libc.math cimport INFINITY, fabs
from libc.stdint cimport UINT32_MAX, uint32_t, uint64_t
from libc.string cimport memset

from hintfast._kernels.committee.weights cimport (
    INDEX_PADDING, PackedCommittee, check_row_values, create_packed_committee,
    free_packed_committee, unpack_weights,
)
from hintfast._kernels.runtime.status cimport (
    Status, make_diverged, make_invalid, make_stopped, make_success,
)
from hintfast._kernels.simd.primitives cimport (
    DECAY_EXPONENTIAL, DECAY_INVERSE, DECAY_INVERSE_SQUARE, DECAY_PRECOMPUTED, CommitteeLayout,
    Correction, LabeledBatch,
)
from hintfast.c_api cimport (
    HF_EXPONENTIAL, HF_INVERSE, HF_INVERSE_SQUARE, HF_LEAST_WRONG, HF_MOST_WRONG, HF_OWN_RULE,
    hf_rule,
)


cdef struct CorrectionRule:
    hf_rule kind
    double learning_rate
    # For HF_OWN_RULE: the step factor as a function of the absolute score.
    double (*function)(double distance, void *context) noexcept nogil
    void *context


cdef struct CommitteeData:
    Py_ssize_t row_count, input_count
    const double *x
    const double *labels
    const double *sample_weights  # or NULL; each scales its row's step and its error count
    const double *sign_constraints  # or NULL; per input, +1 or -1 fixes the sign of its weights


cdef inline Status check_rule(const CorrectionRule *rule) noexcept nogil:
    if not <size_t>rule.kind <= <size_t>HF_OWN_RULE:
        return make_invalid("rule is unknown")
    if (rule.kind == HF_OWN_RULE) != (rule.function != NULL):
        return make_invalid("rule must be HF_OWN_RULE if and only if the callback share is set")
    if not 0 < rule.learning_rate < INFINITY:
        return make_invalid("learning_rate must be positive and finite")
    return make_success()


cdef inline Status check_committee_data(const CommitteeData *data) noexcept nogil:
    cdef Py_ssize_t row
    if data.row_count < 1 or <uint64_t>data.row_count > UINT32_MAX:
        return make_invalid("rows must be 1 to 2^32 - 1")
    for row in range(data.row_count):
        if fabs(data.labels[row]) != 1:
            return make_invalid("labels must be -1 or +1")
        if data.sample_weights and not 0 <= data.sample_weights[row] < INFINITY:
            return make_invalid("sample_weight must be finite and not negative")
    return check_row_values(data.x, data.row_count * data.input_count)


cdef inline double *get_score_address(
    const CommitteeLayout *layout, Py_ssize_t member
) noexcept nogil:
    """Return the address of the member's score on the misclassified row. For DECAY_PRECOMPUTED,
    the member's step size is written there."""
    return &layout.misclassified_scores[2 * member + layout.misclassified_lane]


cdef inline void assign_step_to_one_member(
    CommitteeLayout *layout, double sign, double step_size
) noexcept nogil:
    """Among the members that voted wrongly, select the first with the smallest sign * |score|."""
    cdef Py_ssize_t member, selected = 0
    cdef double score, key, minimum = INFINITY
    cdef double[2] penalties = [0, INFINITY]  # a table lookup avoids an unpredictable branch
    for member in range(layout.member_count):
        score = get_score_address(layout, member)[0]
        key = sign * fabs(score) + penalties[(score > 0) == (step_size > 0)]
        selected = member if key < minimum else selected
        minimum = min(key, minimum)
        get_score_address(layout, member)[0] = 0
    get_score_address(layout, selected)[0] = step_size


cdef inline Status assign_custom_steps(
    CommitteeLayout *layout, const CorrectionRule *rule, double step_size
) noexcept nogil:
    cdef Py_ssize_t member
    cdef double score, factor
    for member in range(layout.member_count):
        score, factor = get_score_address(layout, member)[0], 0
        if not fabs(score) < INFINITY:
            return make_diverged()
        if (score > 0) != (step_size > 0):
            factor = rule.function(fabs(score), rule.context)
            if not 0 <= factor < INFINITY:
                return make_stopped()
        get_score_address(layout, member)[0] = step_size * factor
    return make_success()


cdef inline Status schedule_correction(
    CommitteeLayout *layout, const CorrectionRule *rule, const double *x, double weighted_label
) noexcept nogil:
    """Set the pending correction for the row that find_first_misclassified has just returned.

    Each member that voted wrongly gets learning_rate * weighted_label * f(|score|) * (x, 1) added,
    where the rule defines f. The next find_first_misclassified does so as it loads the weights.
    """
    cdef double step_size = rule.learning_rate * weighted_label
    cdef int decay = DECAY_PRECOMPUTED
    cdef Status status = make_success()
    if rule.kind == HF_INVERSE_SQUARE:
        decay = DECAY_INVERSE_SQUARE
    elif rule.kind == HF_INVERSE:
        decay = DECAY_INVERSE
    elif rule.kind == HF_EXPONENTIAL:
        decay = DECAY_EXPONENTIAL
    elif rule.kind in (HF_LEAST_WRONG, HF_MOST_WRONG):
        assign_step_to_one_member(layout, 1 if rule.kind == HF_LEAST_WRONG else -1, step_size)
    elif rule.kind == HF_OWN_RULE:
        status = assign_custom_steps(layout, rule, step_size)
    else:
        status = make_invalid("rule is unknown")
    if not status.code:
        layout.pending_correction = Correction(x, step_size, decay)
    return status


cdef inline Status correct_on_row(
    PackedCommittee *committee, const CorrectionRule *rule, const double *x, double label,
    bint *was_misclassified,
) noexcept nogil:
    """Correct the committee if it misclassifies the row. The caller checks for divergence."""
    cdef CommitteeLayout *layout = &committee.layout
    cdef uint32_t[1 + INDEX_PADDING] row_indices
    memset(row_indices, 0, sizeof(row_indices))
    cdef LabeledBatch batch = LabeledBatch(x, &label, &row_indices[0])
    cdef CommitteeData data = CommitteeData(1, layout.input_count, x, &label, NULL, NULL)
    cdef Status status = check_committee_data(&data)
    was_misclassified[0] = (
        not status.code and committee.simd.find_first_misclassified(layout, &batch, 0, 1) == 0
    )
    if was_misclassified[0]:
        status = schedule_correction(layout, rule, x, label)
        committee.simd.find_first_misclassified(layout, &batch, 0, 0)  # apply the correction
    return status


cdef inline Status correct_unpacked_weights(
    double *weights, Py_ssize_t member_count, Py_ssize_t input_count, const double *x, double label,
    const CorrectionRule *rule, bint *was_misclassified,
) noexcept nogil:
    """Apply correct_on_row to unpacked weights, in place."""
    cdef PackedCommittee committee
    cdef Status status = create_packed_committee(&committee, member_count, input_count, weights, 0)
    was_misclassified[0] = False
    if not status.code:
        status = check_rule(rule)
    if not status.code:
        status = correct_on_row(&committee, rule, x, label, was_misclassified)
    if not status.code and was_misclassified[0]:
        status = unpack_weights(&committee, weights)
    free_packed_committee(&committee)
    return status
