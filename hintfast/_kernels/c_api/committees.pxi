# hf_committee: weights, corrections, training and predictions.

from libc.stdlib cimport calloc, free

from hintfast._kernels.c_api.handles cimport WorkspaceHandle, check_workspace, create_workspace
from hintfast._kernels.committee.correction cimport CommitteeData, CorrectionRule, correct_on_row
from hintfast._kernels.committee.training cimport (
    DEFAULT_CHUNK_COST, FINISHED, CommitteeFit, CommitteeSettings, advance_fit, check_fit_settings,
    create_fit, free_fit, initialize_committee_weights, make_default_committee_settings,
)
from hintfast._kernels.committee.weights cimport (
    PackedCommittee, copy_packed_weights, count_score_elements, create_packed_committee,
    free_packed_committee, has_diverged, predict_votes, unpack_weights,
)
from hintfast._kernels.runtime.arena cimport make_arena
from hintfast._kernels.runtime.status cimport (
    make_diverged, make_invalid, make_no_memory, make_null_pointer, make_success,
)
from hintfast._kernels.simd.primitives cimport CACHE_LINE
from hintfast.c_api cimport (
    hf_committee, hf_committee_outcome, hf_committee_settings, hf_status, hf_workspace,
)


cdef struct CommitteeHandle:
    CommitteeSettings settings
    PackedCommittee packed  # with one extra buffer, as scratch


cdef PackedCommittee *get_packed_committee(const hf_committee *committee) noexcept nogil:
    return &(<CommitteeHandle *>committee).packed


cdef public hf_committee_settings hf_default_committee_settings() noexcept nogil:
    cdef CommitteeSettings defaults = make_default_committee_settings()
    return hf_committee_settings(
        members=defaults.member_count, rule=defaults.rule.kind,
        learning_rate=defaults.rule.learning_rate, max_epochs=defaults.max_epochs,
        shuffle=defaults.shuffle, seed=defaults.seed, share=NULL, context=NULL,
    )


cdef public hf_status hf_committee_create(
    size_t inputs, const hf_committee_settings *settings, hf_committee **committee
) noexcept nogil:
    if committee:
        committee[0] = NULL
    if not (settings and committee):
        return make_null_pointer()
    cdef CommitteeHandle *handle = <CommitteeHandle *>calloc(1, sizeof(CommitteeHandle))
    if not handle:
        return make_no_memory()
    handle.settings = make_default_committee_settings()
    handle.settings.rule = CorrectionRule(
        settings.rule, settings.learning_rate, settings.share, settings.context
    )
    handle.settings.member_count, handle.settings.max_epochs = settings.members, settings.max_epochs
    handle.settings.shuffle, handle.settings.seed = settings.shuffle != 0, settings.seed
    cdef hf_status status = check_fit_settings(&handle.settings)
    if not status.code:
        status = create_packed_committee(&handle.packed, settings.members, inputs, NULL, 1)
    if status.code:
        hf_committee_free(<hf_committee *>handle)
    else:
        initialize_committee_weights(&handle.packed, &handle.settings)
        committee[0] = <hf_committee *>handle
    return status


cdef public void hf_committee_free(hf_committee *committee) noexcept nogil:
    if committee:
        free_packed_committee(get_packed_committee(committee))
    free(committee)


cdef hf_status check_weight_array(
    const hf_committee *committee, const double *weights, size_t count
) noexcept nogil:
    if not (committee and weights):
        return make_null_pointer()
    cdef const PackedCommittee *packed = get_packed_committee(committee)
    if count != <size_t>(packed.layout.member_count * (packed.layout.input_count + 1)):
        return make_invalid("count must be members * (inputs + 1)")
    return make_success()


cdef public hf_status hf_committee_get_weights(
    const hf_committee *committee, double *weights, size_t count
) noexcept nogil:
    cdef hf_status status = check_weight_array(committee, weights, count)
    return status if status.code else unpack_weights(get_packed_committee(committee), weights)


cdef public hf_status hf_committee_set_weights(
    hf_committee *committee, const double *weights, size_t count
) noexcept nogil:
    cdef hf_status status = check_weight_array(committee, weights, count)
    if status.code:
        return status
    cdef PackedCommittee *packed = get_packed_committee(committee)
    cdef PackedCommittee source
    status = create_packed_committee(
        &source, packed.layout.member_count, packed.layout.input_count, weights, 0
    )
    if not status.code:
        copy_packed_weights(packed, packed.layout.weights, source.layout.weights)
    free_packed_committee(&source)
    return status


cdef public hf_status hf_committee_correct(
    hf_committee *committee, const double *x, double label, int *corrected
) noexcept nogil:
    if not (committee and x):
        return make_null_pointer()
    cdef PackedCommittee *packed = get_packed_committee(committee)
    cdef double *backup = packed.extra_buffers
    cdef bint was_misclassified
    copy_packed_weights(packed, backup, packed.layout.weights)
    cdef hf_status status = correct_on_row(
        packed, &(<CommitteeHandle *>committee).settings.rule, x, label, &was_misclassified
    )
    if was_misclassified and has_diverged(packed):
        copy_packed_weights(packed, packed.layout.weights, backup)
        status = make_diverged()
    if corrected:
        corrected[0] = was_misclassified and not status.code
    return status


cdef public hf_status hf_committee_fit(
    hf_committee *committee, const double *x, const double *labels, size_t rows,
    hf_committee_outcome *outcome,
) noexcept nogil:
    if not (committee and x and labels):
        return make_null_pointer()
    cdef PackedCommittee *packed = get_packed_committee(committee)
    cdef CommitteeData data = CommitteeData(rows, packed.layout.input_count, x, labels, NULL, NULL)
    cdef double *unpacked = packed.extra_buffers
    cdef CommitteeFit fit
    unpack_weights(packed, unpacked)
    cdef hf_status status = create_fit(
        &fit, &(<CommitteeHandle *>committee).settings, &data, unpacked
    )
    while not status.code and fit.phase != FINISHED:  # each chunk ends with a divergence check
        status = advance_fit(&fit, DEFAULT_CHUNK_COST, unpacked)
    if not status.code:
        copy_packed_weights(packed, packed.layout.weights, fit.committee.layout.weights)
        if outcome:
            outcome[0] = hf_committee_outcome(fit.converged, fit.epoch_count)
    free_fit(&fit)
    return status


cdef size_t get_score_buffer_size(const PackedCommittee *packed) noexcept nogil:
    return count_score_elements(packed) * sizeof(double) + CACHE_LINE


cdef public hf_status hf_committee_workspace_create(
    const hf_committee *committee, hf_workspace **workspace
) noexcept nogil:
    if workspace:
        workspace[0] = NULL
    if not (committee and workspace):
        return make_null_pointer()
    cdef const PackedCommittee *packed = get_packed_committee(committee)
    return create_workspace(
        NULL, 1, get_score_buffer_size(packed), packed.layout.input_count, workspace
    )


cdef public hf_status hf_committee_predict(
    const hf_committee *committee, hf_workspace *workspace, const double *x, size_t rows,
    double *votes,
) noexcept nogil:
    cdef WorkspaceHandle *handle = <WorkspaceHandle *>workspace
    if not (committee and handle and x and votes):
        return make_null_pointer()
    # A shallow copy with its own score buffer lets threads share the committee.
    cdef PackedCommittee packed = get_packed_committee(committee)[0]
    cdef hf_status status = check_workspace(handle, NULL, get_score_buffer_size(&packed), rows)
    if status.code:
        return status
    packed.layout.scores = <double *>make_arena(handle.buffer).base
    return predict_votes(&packed, x, rows, votes)
