# cython: cdivision=True
"""Training of a committee, as a resumable state machine over passes through the rows.

Without convergence, the result is the best scored weights (the pocket algorithm), or the average of
the weights after each epoch.
"""

from libc.math cimport INFINITY, fabs
from libc.stdint cimport uint32_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memset

from hintfast._kernels.committee.correction cimport (
    CommitteeData, CorrectionRule, check_committee_data, check_rule, schedule_correction,
)
from hintfast._kernels.committee.weights cimport (
    COMMITTEE_CHUNK_ROWS, INDEX_PADDING, PackedCommittee, check_member_count, copy_packed_weights,
    count_rows_for_cost, create_packed_committee, free_packed_committee, get_weight_address,
    has_diverged, unpack_weights,
)
from hintfast._kernels.runtime.random cimport derive_key, sample_index, sample_normal
from hintfast._kernels.runtime.status cimport (
    Status, make_diverged, make_invalid, make_no_memory, make_success,
)
from hintfast._kernels.simd.primitives cimport CommitteeLayout, LabeledBatch
from hintfast.c_api cimport HF_INVERSE_SQUARE


cdef enum:
    EPOCHS_PER_CANDIDATE = 16
    DEFAULT_CHUNK_COST = 1 << 26  # multiply-adds per call of advance_fit: a few milliseconds


cdef enum FitPhase:
    TRAINING_EPOCH
    SCORING_CANDIDATE
    SCORING_FINAL_WEIGHTS
    FINISHED


cdef struct CommitteeSettings:
    CorrectionRule rule
    Py_ssize_t member_count, max_epochs
    bint shuffle
    uint64_t seed
    double weight_scale  # the standard deviation of the initial weights
    double bias_range  # the initial biases are offset evenly from -bias_range to +bias_range
    bint average  # return the averaged weights instead of the best ones


cdef struct CommitteeFit:
    CommitteeSettings settings
    CommitteeData data  # borrowed until free_fit
    PackedCommittee committee
    uint32_t *row_indices  # the rows with a positive sample weight, in the order of this epoch
    Py_ssize_t row_count
    FitPhase phase
    Py_ssize_t next_index  # into row_indices
    Py_ssize_t epoch_count
    bint converged
    double error_count  # the weighted number of misclassified rows so far in this pass
    double *candidate_weights  # after the recent epoch with the fewest errors
    double candidate_error_count  # during that epoch
    double *result_weights  # the best scored weights, or the partial sum of the average
    double result_error_count


cdef inline CommitteeSettings make_default_committee_settings() noexcept nogil:
    return CommitteeSettings(
        rule=CorrectionRule(HF_INVERSE_SQUARE, 1, NULL, NULL), member_count=3, max_epochs=5000,
        shuffle=True, seed=0, weight_scale=1, bias_range=0, average=False,
    )


cdef inline Status check_fit_settings(const CommitteeSettings *settings) noexcept nogil:
    cdef Status status = check_member_count(settings.member_count)
    if status.code:
        return status
    if settings.max_epochs < 1:
        return make_invalid("max_epochs must be at least 1 and below 2^63")
    if not 0 <= settings.weight_scale < INFINITY:
        return make_invalid("weight_scale must be finite and not negative")
    if not 0 <= settings.bias_range < INFINITY:
        return make_invalid("bias_range must be finite and not negative")
    return check_rule(&settings.rule)


cdef inline void initialize_committee_weights(
    PackedCommittee *committee, const CommitteeSettings *settings
) noexcept nogil:
    cdef Py_ssize_t member, i, input_count = committee.layout.input_count
    cdef Py_ssize_t middle = committee.layout.member_count // 2
    cdef double bias_spacing = settings.bias_range / max(middle, 1)
    cdef uint64_t key
    for member in range(committee.layout.member_count):
        key = derive_key(derive_key(settings.seed, 0), member)
        for i in range(input_count + 1):
            get_weight_address(committee, member, i)[0] = (
                settings.weight_scale * sample_normal(derive_key(key, i))
            )
        get_weight_address(committee, member, input_count)[0] += bias_spacing * (member - middle)


cdef inline void set_sign_constraints(
    PackedCommittee *committee, const double *signs, double *buffer
) noexcept nogil:
    """Give the initial weights the required signs, and store the constraints in `buffer`."""
    cdef Py_ssize_t member, i
    cdef double *weight
    for i in range(committee.layout.input_count):
        buffer[i] = <int>(signs[i] > 0) - <int>(signs[i] < 0)
        for member in range(committee.layout.member_count if buffer[i] else 0):
            weight = get_weight_address(committee, member, i)
            weight[0] = buffer[i] * fabs(weight[0])
    committee.layout.sign_constraints = buffer


cdef inline Status create_fit(
    CommitteeFit *fit, const CommitteeSettings *settings, const CommitteeData *data,
    const double *initial_weights,
) noexcept nogil:
    """NULL initial_weights are sampled from the seed. Call free_fit regardless of the status."""
    cdef PackedCommittee *committee = &fit.committee
    cdef Py_ssize_t row
    cdef Status status = check_fit_settings(settings)
    memset(fit, 0, sizeof(CommitteeFit))
    if not status.code:
        status = create_packed_committee(
            committee, settings.member_count, data.input_count, initial_weights, 3
        )
    if not status.code:
        status = check_committee_data(data)
    if status.code:
        return status
    fit.settings, fit.data = settings[0], data[0]
    fit.candidate_weights = committee.extra_buffers
    fit.result_weights = fit.candidate_weights + committee.packed_size
    fit.candidate_error_count = fit.result_error_count = INFINITY
    if initial_weights == NULL:
        initialize_committee_weights(committee, settings)
    if data.sign_constraints:
        set_sign_constraints(
            committee, data.sign_constraints, fit.result_weights + committee.packed_size
        )
    fit.row_indices = <uint32_t *>calloc(data.row_count + INDEX_PADDING, sizeof(uint32_t))
    if fit.row_indices == NULL:
        return make_no_memory()
    for row in range(data.row_count):
        if data.sample_weights == NULL or data.sample_weights[row] > 0:
            fit.row_indices[fit.row_count] = <uint32_t>row
            fit.row_count += 1
    return status if fit.row_count else make_invalid("sample_weight must not be all zero")


cdef inline void free_fit(CommitteeFit *fit) noexcept nogil:
    free_packed_committee(&fit.committee)
    free(fit.row_indices)
    fit.row_indices = NULL


cdef inline void shuffle_rows(CommitteeFit *fit, Py_ssize_t end) noexcept nogil:
    """Continue this epoch's Fisher-Yates shuffle up to index `end`."""
    cdef uint64_t key = derive_key(fit.settings.seed, fit.epoch_count + 1)
    cdef Py_ssize_t i, j
    for i in range(fit.next_index, end):
        j = i + sample_index(<uint32_t>derive_key(key, i), fit.row_count - i)
        fit.row_indices[i], fit.row_indices[j] = fit.row_indices[j], fit.row_indices[i]


cdef inline Status train_on_rows(CommitteeFit *fit, Py_ssize_t end) noexcept nogil:
    cdef CommitteeLayout *layout = &fit.committee.layout
    cdef LabeledBatch batch = LabeledBatch(fit.data.x, fit.data.labels, fit.row_indices)
    cdef Py_ssize_t row, index = fit.next_index
    cdef CorrectionRule rule = fit.settings.rule
    cdef double label, error_count = fit.error_count
    cdef Status status = make_success()
    while not status.code:
        index = fit.committee.simd.find_first_misclassified(layout, &batch, index, end)
        if index == end:
            break
        row = fit.row_indices[index]
        label = batch.labels[row]
        if fit.data.sample_weights:
            label *= fit.data.sample_weights[row]
        error_count += fabs(label)
        status = schedule_correction(layout, &rule, batch.x + row * layout.input_count, label)
        index += 1
    fit.error_count = error_count
    return status


cdef inline void count_errors(CommitteeFit *fit, double *weights, Py_ssize_t end) noexcept nogil:
    cdef double[COMMITTEE_CHUNK_ROWS] votes
    cdef CommitteeLayout layout = fit.committee.layout
    cdef LabeledBatch batch = LabeledBatch(fit.data.x, NULL, fit.row_indices)
    cdef const double *sample_weights = fit.data.sample_weights
    cdef Py_ssize_t i, row
    cdef double is_error, error_count = fit.error_count
    layout.weights = weights
    fit.committee.simd.predict_votes(&layout, &batch, fit.next_index, end, votes)
    for i in range(fit.next_index, end):
        row = fit.row_indices[i]
        is_error = fabs(votes[i - fit.next_index] - fit.data.labels[row]) / 2
        error_count += is_error * sample_weights[row] if sample_weights else is_error
    fit.error_count = error_count


cdef inline FitPhase finish_averaged_epoch(CommitteeFit *fit) noexcept nogil:
    """After an epoch without errors the weights are final, and count for all remaining epochs."""
    cdef double *weights = fit.committee.layout.weights
    cdef Py_ssize_t i, max_epochs = fit.settings.max_epochs
    cdef Py_ssize_t skipped_count = max_epochs - fit.epoch_count if fit.error_count == 0 else 0
    cdef double fraction = (1.0 + skipped_count) / max_epochs
    for i in range(fit.committee.packed_size):
        fit.result_weights[i] += fraction * weights[i]
    if fit.epoch_count + skipped_count < max_epochs:
        return TRAINING_EPOCH
    copy_packed_weights(&fit.committee, weights, fit.result_weights)
    return FINISHED


cdef inline FitPhase finish_epoch(CommitteeFit *fit) noexcept nogil:
    """Scoring takes a whole pass, so only the best of every EPOCHS_PER_CANDIDATE is scored."""
    fit.epoch_count += 1
    if fit.settings.average:
        return finish_averaged_epoch(fit)
    if fit.error_count == 0:
        fit.converged = True
        return FINISHED
    if fit.error_count <= fit.candidate_error_count:
        fit.candidate_error_count = fit.error_count
        copy_packed_weights(&fit.committee, fit.candidate_weights, fit.committee.layout.weights)
    if fit.epoch_count % EPOCHS_PER_CANDIDATE == 0 or fit.epoch_count == fit.settings.max_epochs:
        return SCORING_CANDIDATE
    return TRAINING_EPOCH


cdef inline FitPhase finish_pass(CommitteeFit *fit) noexcept nogil:
    """Return the next phase."""
    if fit.phase == TRAINING_EPOCH:
        return finish_epoch(fit)
    if fit.phase == SCORING_FINAL_WEIGHTS:
        if fit.result_error_count < fit.error_count:
            copy_packed_weights(&fit.committee, fit.committee.layout.weights, fit.result_weights)
        return FINISHED
    if fit.error_count <= fit.result_error_count:
        fit.result_error_count = fit.error_count
        copy_packed_weights(&fit.committee, fit.result_weights, fit.candidate_weights)
    fit.candidate_error_count = INFINITY
    return TRAINING_EPOCH if fit.epoch_count < fit.settings.max_epochs else SCORING_FINAL_WEIGHTS


cdef inline Status advance_fit(CommitteeFit *fit, Py_ssize_t cost, double *weights) noexcept nogil:
    """Train for about `cost` multiply-adds, and fill `weights` once fit.phase is FINISHED.

    The result does not depend on how the work is divided among calls.
    """
    cdef Py_ssize_t end, remaining_rows = count_rows_for_cost(&fit.committee, cost)
    cdef Status status
    while fit.phase != FINISHED:
        if remaining_rows <= 0:
            return make_diverged() if has_diverged(&fit.committee) else make_success()
        end = min(fit.next_index + min(remaining_rows, COMMITTEE_CHUNK_ROWS), fit.row_count)
        if fit.phase == TRAINING_EPOCH:
            if fit.settings.shuffle:
                shuffle_rows(fit, end)
            status = train_on_rows(fit, end)
            if status.code:
                return status
        elif fit.phase == SCORING_CANDIDATE:
            count_errors(fit, fit.candidate_weights, end)
        else:
            count_errors(fit, fit.committee.layout.weights, end)
        remaining_rows -= end - fit.next_index
        fit.next_index = end
        if end == fit.row_count:
            if fit.phase != TRAINING_EPOCH and has_diverged(&fit.committee):
                return make_diverged()
            fit.phase = finish_pass(fit)
            fit.next_index, fit.error_count = 0, 0
    return unpack_weights(&fit.committee, weights)
