# The committee kernels on NumPy arrays, for hintfast.models.committee_kernels.
#
# For an invalid argument these functions raise InvalidFieldError. The caller, which knows the
# arguments by the user's names, turns it into the final message.

import numpy as np

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, NAN

from hintfast._kernels.committee cimport weights as weights_kernel
from hintfast._kernels.committee.correction cimport (
    CommitteeData, CorrectionRule, correct_unpacked_weights,
)
from hintfast._kernels.committee.training cimport (
    DEFAULT_CHUNK_COST, FINISHED, CommitteeFit, CommitteeSettings, advance_fit, check_fit_settings,
    create_fit, free_fit, make_default_committee_settings,
)
from hintfast._kernels.committee.weights cimport (
    PackedCommittee, count_rows_for_cost, create_packed_committee, free_packed_committee,
    get_max_magnitude, predict_votes,
)
from hintfast._kernels.python.exceptions cimport get_field_name, raise_for_status
from hintfast._kernels.python.ndarrays cimport retain_data
from hintfast._kernels.runtime.status cimport Status
from hintfast.c_api cimport (
    HF_DIVERGED, HF_EXPONENTIAL, HF_INVALID, HF_INVERSE, HF_INVERSE_SQUARE, HF_LEAST_WRONG,
    HF_MOST_WRONG, HF_OWN_RULE, HF_STOPPED,
)


cdef enum:
    CALLBACK_CHUNK_COST = 1 << 20  # replaces DEFAULT_CHUNK_COST when the rule is Python code


COMMITTEE_RULES = {
    "least_wrong": HF_LEAST_WRONG,
    "most_wrong": HF_MOST_WRONG,
    "exponential": HF_EXPONENTIAL,
    "inverse": HF_INVERSE,
    "inverse_square": HF_INVERSE_SQUARE,
}
MAX_COMMITTEE_WEIGHTS = weights_kernel.MAX_COMMITTEE_WEIGHTS
MAX_COMMITTEE_MAGNITUDE = get_max_magnitude()


class InvalidFieldError(ValueError):
    """The arguments are the name of the field and the kernel's message."""


cdef class RuleAdapter:
    """A correction rule, and the exception that it raised inside the kernel if it is a callable."""

    cdef CorrectionRule rule
    cdef object function, pending_exception

    def __cinit__(self, rule, double learning_rate):
        if callable(rule):
            self.function = rule
            self.rule = CorrectionRule(HF_OWN_RULE, learning_rate, call_custom_rule, <void *>self)
        else:
            self.rule = CorrectionRule(COMMITTEE_RULES[rule], learning_rate, NULL, NULL)


cdef double call_custom_rule(double distance, void *context) noexcept with gil:
    cdef RuleAdapter adapter = <RuleAdapter>context
    try:
        factor = adapter.function(distance)
        try:
            if 0 <= <double>factor < INFINITY:
                return factor
        except TypeError:
            raise TypeError(f"rule must return a number, but returned {factor!r}.") from None
        raise ValueError(
            f"rule returned {factor} for d = {distance}. "
            "It must return a finite number that is not negative."
        )
    except BaseException as error:
        adapter.pending_exception = error
        return NAN


cdef int raise_for_committee(Status status, RuleAdapter adapter) except -1:
    if status.code == HF_INVALID:
        raise InvalidFieldError(get_field_name(status), status.message.decode())
    if status.code == HF_STOPPED:
        raise adapter.pending_exception
    if status.code == HF_DIVERGED:
        raise FloatingPointError(
            f"The committee's weights grew past {get_max_magnitude()}. "
            "Lower learning_rate, or scale the inputs down."
        )
    return raise_for_status(status, None)


cdef RuleAdapter convert_committee_settings(CommitteeSettings *settings, dict source):
    """Fill `settings`, which points into the returned adapter."""
    cdef RuleAdapter adapter = RuleAdapter(source["rule"], source["learning_rate"])
    settings[0] = CommitteeSettings(
        rule=adapter.rule, member_count=source["members"], max_epochs=source["max_epochs"],
        shuffle=source["shuffle"], seed=source["seed"], weight_scale=source["weight_scale"],
        bias_range=source["bias_range"], average=source["average"],
    )
    raise_for_committee(check_fit_settings(settings), adapter)
    return adapter


cdef double *retain_doubles(values, Py_ssize_t count, list references) except? NULL:
    return <double *>retain_data(values, cnp.NPY_FLOAT64, count, references)


def get_default_committee_settings():
    """Return the defaults, which are also those of the C API."""
    cdef CommitteeSettings settings = make_default_committee_settings()
    rule_names = {kind: name for name, kind in COMMITTEE_RULES.items()}
    return {
        "members": settings.member_count, "rule": rule_names[settings.rule.kind],
        "learning_rate": settings.rule.learning_rate, "max_epochs": settings.max_epochs,
        "shuffle": settings.shuffle, "seed": settings.seed, "weight_scale": settings.weight_scale,
        "bias_range": settings.bias_range, "average": settings.average,
    }


def check_committee_settings(dict settings not None):
    cdef CommitteeSettings converted
    convert_committee_settings(&converted, settings)


def fit_committee(
    dict settings not None, X not None, y not None, initial_weights, sample_weight, signs,
    Py_ssize_t chunk_cost=0,
):
    """Return (weights, converged, epoch_count). Signals are checked every chunk_cost
    multiply-adds, or at a default interval for 0."""
    cdef CommitteeSettings converted
    cdef RuleAdapter adapter = convert_committee_settings(&converted, settings)
    cdef Py_ssize_t row_count = X.shape[0], input_count = X.shape[1]
    cdef list references = []
    cdef CommitteeData data = CommitteeData(
        row_count, input_count, retain_doubles(X, row_count * input_count, references),
        retain_doubles(y, row_count, references),
        retain_doubles(sample_weight, row_count, references),
        retain_doubles(signs, input_count, references),
    )
    shape = converted.member_count, input_count + 1
    cdef const double *initial_data = NULL
    if initial_weights is not None:
        initial_data = retain_doubles(initial_weights, shape[0] * shape[1], references)
    if not chunk_cost:
        chunk_cost = DEFAULT_CHUNK_COST if adapter.function is None else <int>CALLBACK_CHUNK_COST
    cdef CommitteeFit fit
    cdef Status status
    cdef double *weight_data
    with nogil:
        status = create_fit(&fit, &converted, &data, initial_data)
    try:
        raise_for_committee(status, adapter)
        weights = np.empty(shape)
        weight_data = <double *>cnp.PyArray_DATA(weights)
        while fit.phase != FINISHED:
            PyErr_CheckSignals()
            with nogil:
                status = advance_fit(&fit, chunk_cost, weight_data)
            raise_for_committee(status, adapter)
        return weights, fit.converged, fit.epoch_count
    finally:
        free_fit(&fit)


def predict_committee(weights not None, X not None):
    """Return the majority vote on each row of X, as float64."""
    cdef Py_ssize_t row_count = X.shape[0], input_count = X.shape[1], start = 0, count
    cdef list references = []
    cdef const double *x = retain_doubles(X, row_count * input_count, references)
    cdef const double *weight_data = retain_doubles(
        weights, len(weights) * (input_count + 1), references
    )
    votes = np.empty(row_count)
    cdef double *vote_data = <double *>cnp.PyArray_DATA(votes)
    cdef PackedCommittee committee
    cdef Status status = create_packed_committee(
        &committee, len(weights), input_count, weight_data, 0
    )
    try:
        while not status.code and start < row_count:
            PyErr_CheckSignals()
            count = min(row_count - start, count_rows_for_cost(&committee, DEFAULT_CHUNK_COST))
            with nogil:
                status = predict_votes(
                    &committee, x + start * input_count, count, vote_data + start
                )
            start += count
    finally:
        free_packed_committee(&committee)
    raise_for_committee(status, None)
    return votes


def correct_committee(weights not None, x not None, double label, rule, double learning_rate):
    """Correct the writable float64 `weights` in place, and return whether x was misclassified."""
    cdef RuleAdapter adapter = RuleAdapter(rule, learning_rate)
    cdef Py_ssize_t member_count = len(weights), input_count = len(x)
    cdef list references = []
    cdef bint was_misclassified
    cdef double *weight_data = retain_doubles(weights, member_count * (input_count + 1), references)
    cdef Status status = correct_unpacked_weights(
        weight_data, member_count, input_count, retain_doubles(x, input_count, references), label,
        &adapter.rule, &was_misclassified,
    )
    raise_for_committee(status, adapter)
    if was_misclassified and references[0] is not weights:  # it was copied
        weights[...] = references[0]
    return was_misclassified
