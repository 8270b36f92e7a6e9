"""Test `Committee`: correction rules, training, prediction and input validation."""

import math
import os
import pickle
import signal
import subprocess
import sys
import threading

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import hintfast as hf
from hintfast._kernels.extension import COMMITTEE_RULES
from hintfast.kernels import committee_correct
from hintfast.models import committee_kernels
from hintfast.models.committee import fit_averaged_committee
from hintfast.reference import committee as reference


def compute_inverse_cube(distance):
    return 1 / (1 + distance**3)


RULES = [*COMMITTEE_RULES, compute_inverse_cube]
XOR = hf.parity(2)


def make_noisy_data(row_count=200, input_count=5, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((row_count, input_count))
    return X, np.where(X.sum(axis=1) + rng.standard_normal(row_count) > 0, 1, -1)


def count_errors(weights, X, y):
    return np.count_nonzero(committee_kernels.predict_votes(weights, X) != y)


# For x = (2, -1) these members score -3, -1, 4, -7 and 0: all but the third vote -1.
EXAMPLE_WEIGHTS = [[-1, 1, 0], [0, 2, 1], [1, -1, 1], [-2, 1, -2], [1, 1, -1]]
# Each member's fraction of the learning rate when that row's label is +1.
EXPECTED_FRACTIONS = {
    "least_wrong": [0, 0, 0, 0, 1],
    "most_wrong": [0, 0, 0, 1, 0],
    "exponential": [math.exp(-3), math.exp(-1), 0, math.exp(-7), 1],
    "inverse": [1 / 4, 1 / 2, 0, 1 / 8, 1],
    "inverse_square": [1 / 16, 1 / 4, 0, 1 / 64, 1],
    compute_inverse_cube: [1 / 28, 1 / 2, 0, 1 / 344, 1],
}


@pytest.mark.parametrize("rule", RULES)
class TestEveryRule:
    def test_correction_matches_worked_example(self, rule):
        weights = np.array(EXAMPLE_WEIGHTS, float)
        assert committee_correct(weights, [2, -1], -1, rule, 0.5) is False
        assert_array_equal(weights, EXAMPLE_WEIGHTS)
        assert committee_correct(weights, [2, -1], +1, rule, 0.5) is True
        assert_allclose(
            weights,
            EXAMPLE_WEIGHTS + np.outer(EXPECTED_FRACTIONS[rule], [1, -0.5, 0.5]),
            rtol=1e-14,
        )

    @seed(0)
    @settings(max_examples=25, deadline=None, database=None)
    @given(st.integers(0, 20), st.integers(1, 70), st.integers(1, 13), st.integers(0, 2**32))
    def test_fit_matches_reference(self, rule, pair_count, input_count, row_count, data_seed):
        X, y = make_noisy_data(row_count, input_count, data_seed)
        initial_weights = np.random.default_rng([data_seed, 1]).standard_normal(
            (2 * pair_count + 1, input_count + 1)
        )
        expected = initial_weights.tolist()
        expected_status = reference.train_committee(expected, X.tolist(), y.tolist(), rule, 0.3, 1)
        committee = hf.Committee(len(initial_weights), rule, 0.3, max_epochs=1, shuffle=False)
        committee.fit(X, y, initial_weights)
        assert (committee.converged, committee.epochs) == expected_status
        assert_allclose(committee.weights, expected, rtol=1e-8, atol=1e-10)
        assert committee.predict(X).tolist() == [
            reference.predict_label(expected, x) for x in X.tolist()
        ]

    def test_fit_is_identical_to_single_corrections(self, rule):
        X, y = make_noisy_data(row_count=1100, input_count=7)
        weights = np.random.default_rng(1).standard_normal((9, 8))
        committee = hf.Committee(9, rule, max_epochs=1, shuffle=False).fit(X, y, weights)
        for x, label in zip(X, y, strict=True):
            committee_correct(weights, x, label, rule, 1.0)
        assert_array_equal(committee.weights, weights)


@pytest.mark.parametrize(("member_count", "input_count"), [(1, 2), (3, 7), (9, 8), (21, 33)])
def test_vote_is_independent_of_batch(member_count, input_count):
    rng = np.random.default_rng(0)
    member = rng.standard_normal(input_count + 1)
    X = rng.standard_normal((1100, input_count))
    X[:, 0] -= (X @ member[:-1] + member[-1]) / member[0]  # on the boundary, up to rounding
    weights = np.tile(member, (member_count, 1))
    votes = committee_kernels.predict_votes(weights, X)
    assert set(votes) == {-1, 1}
    assert_array_equal([committee_kernels.predict_votes(weights, [x])[0] for x in X], votes)
    assert_array_equal(committee_kernels.predict_votes(weights, X[::-1]), votes[::-1])
    # Training computes the same votes as prediction, in any row order.
    committee = hf.Committee(member_count, seed=0).fit(X, votes, weights)
    assert (committee.converged, committee.epochs) == (True, 1)


@pytest.mark.parametrize("rule", ["least_wrong", "most_wrong"])
@pytest.mark.parametrize("label", [-1, 1])
def test_ties_select_first_wrong_member(rule, label):
    initial_weights = label * np.array([[2.0, 0], *[[-2.0, 0]] * 10])
    weights = initial_weights.copy()
    committee_correct(weights, [1], label, rule, 1)
    assert np.flatnonzero((weights != initial_weights).any(axis=1)).tolist() == [1]


def test_exponential_rule_does_not_update_distant_member():
    weights = np.array([[0.0, -1e4]])
    assert committee_correct(weights, [1], 1, "exponential", 1)
    assert weights.tolist() == [[0, -1e4]]


def test_correction_updates_strided_view():
    weights, buffer = np.array(EXAMPLE_WEIGHTS, float), np.zeros((5, 6))
    buffer[:, ::2] = weights
    for target in (weights, buffer[:, ::2]):
        committee_correct(target, [2, -1], 1, "inverse", 1)
    assert_array_equal(buffer[:, ::2], weights)
    assert not buffer[:, 1::2].any()


def test_epoch_count_includes_error_free_epoch():
    initial_weights = np.random.default_rng(0).standard_normal((3, 3))
    expected_status = reference.train_committee(
        initial_weights.tolist(), *(a.tolist() for a in XOR), "least_wrong", 1, 100
    )
    committee = hf.Committee(rule="least_wrong", shuffle=False).fit(*XOR, initial_weights)
    assert (committee.converged, committee.epochs) == expected_status
    assert committee.converged
    committee.max_epochs = committee.epochs - 1
    assert not committee.fit(*XOR, initial_weights).converged


@pytest.mark.parametrize("epochs", [1, 7, 16, 50])
def test_unconverged_fit_is_no_worse_than_last_iterate(epochs):
    error_reductions = []
    for data_seed in range(12):
        X, y = make_noisy_data(60, 2, data_seed)
        weights = np.random.default_rng(data_seed).standard_normal((3, 3))
        committee = hf.Committee(max_epochs=epochs, shuffle=False).fit(X, y, weights)
        assert (committee.converged, committee.epochs) == (False, epochs)
        for _ in range(epochs):
            for x, label in zip(X, y, strict=True):
                committee_correct(weights, x, label, "inverse_square", 1)
        error_reductions.append(count_errors(weights, X, y) - count_errors(committee.weights, X, y))
    assert min(error_reductions) >= 0
    assert max(error_reductions) > 0 or epochs == 1


def test_seed_determines_weights():
    X, y = make_noisy_data()
    first, same_seed, *other_seeds = (
        hf.Committee(max_epochs=9, seed=s).fit(X, y) for s in (1, 1, 2, None, None)
    )
    assert_array_equal(first.weights, same_seed.fit(X, y).weights)
    assert len({fit.weights.tobytes() for fit in (first, *other_seeds)}) == 4


@pytest.mark.parametrize("chunk_size", [1, 1000, 50_000])
@pytest.mark.parametrize("average", [False, True])
def test_chunk_size_does_not_change_result(chunk_size, average):
    arguments = hf.Committee(5, max_epochs=20, seed=0), *make_noisy_data(1500)
    assert_array_equal(
        committee_kernels.fit_weights(*arguments, average=average, chunk_cost=chunk_size)[0],
        committee_kernels.fit_weights(*arguments, average=average)[0],
    )


@pytest.mark.parametrize("separable", [False, True])
def test_averaging_with_sample_weights_and_sign_constraints_matches_single_corrections(separable):
    X, y = make_noisy_data(40, 3)
    y = np.sign(X[:, 0]) if separable else y
    signs, row_weights = np.array([1, -1, 0]), np.linspace(0.5, 2, 40)
    weights = np.random.default_rng(1).standard_normal((5, 4))
    averaged, _, epochs = committee_kernels.fit_weights(
        hf.Committee(5, max_epochs=40, shuffle=False),
        X,
        y,
        weights,
        sample_weight=row_weights,
        signs=signs,
        average=True,
    )
    assert (epochs < 40) == separable
    weights[:, :2] = signs[:2] * abs(weights[:, :2])
    total = np.zeros_like(weights)
    for _ in range(40):
        for x, label, rate in zip(X, y, row_weights, strict=True):
            committee_correct(weights, x, label, "inverse_square", rate)
            weights[:, :3] *= weights[:, :3] * signs >= 0
        total += weights
    assert_allclose(averaged, total / 40, rtol=1e-12)


@pytest.mark.parametrize("input_count", [1, 4, 7, 70])
def test_sign_constraints_hold_against_labels(input_count):
    X, y = make_noisy_data(input_count=input_count)
    signs = np.resize([-1, 0, 1], input_count)
    assert (fit_averaged_committee(X, y, seed=0).weights[:, :-1] * signs < 0).any()
    assert (fit_averaged_committee(X, y, signs=signs, seed=0).weights[:, :-1] * signs >= 0).all()


def test_equal_sample_weights_have_no_effect_and_zero_drops_row():
    X, y = make_noisy_data(1000)
    is_kept = np.arange(len(X)) % 3 > 0
    assert_array_equal(
        fit_averaged_committee(X, y, sample_weight=is_kept * 1e308, seed=0).weights,
        fit_averaged_committee(X[is_kept], y[is_kept], seed=0).weights,
    )


@pytest.mark.parametrize("average", [False, True])
@pytest.mark.parametrize("expected_label", [-1, 1])
def test_label_with_larger_total_weight_is_predicted(average, expected_label):
    X, y = np.ones((30, 1)), np.repeat([expected_label, -expected_label, -expected_label], 10)
    committee = hf.Committee(max_epochs=100, seed=0)
    weights = committee_kernels.fit_weights(
        committee, X, y, sample_weight=np.where(y == expected_label, 1, 0.1), average=average
    )
    assert committee_kernels.predict_votes(weights[0], [[1]]) == expected_label


@pytest.mark.parametrize("invalid_weight", [-1, math.nan, math.inf, None])
def test_invalid_sample_weights_raise(invalid_weight):
    row_weights = np.zeros(4) if invalid_weight is None else np.array([1.0, 1, invalid_weight, 1])
    with pytest.raises(ValueError, match="sample_weight"):
        fit_averaged_committee(*XOR, sample_weight=row_weights)


def test_weight_scale_and_bias_range_transform_initial_weights():
    arguments = hf.Committee(5, lambda distance: 0, max_epochs=1, seed=0), *XOR
    expected = committee_kernels.fit_weights(*arguments)[0] / 4
    expected[:, -1] += [-3, -1.5, 0, 1.5, 3]
    assert_array_equal(
        committee_kernels.fit_weights(*arguments, weight_scale=0.25, bias_range=3)[0], expected
    )
    for name, kernel_name in ("weight_scale", "weight_scale"), ("bias_range", "bias_range"):
        with pytest.raises(ValueError, match=kernel_name):
            fit_averaged_committee(*XOR, **{name: math.nan})


def make_read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def make_unaligned(X):
    return np.frombuffer(b"\0" + X.tobytes(), offset=1).reshape(X.shape)


CONVERTERS = {
    "lists": np.ndarray.tolist,
    "Fortran order": np.asfortranarray,
    "masked": np.ma.masked_array,
    "pandas": pd.DataFrame,
    "Polars": pl.DataFrame,
    "read-only": make_read_only,
    "unaligned": make_unaligned,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
} | {dtype: lambda X, t=dtype: X.astype(t) for dtype in ("bool", "uint8", "float32", ">f8", "O")}


@pytest.mark.parametrize("convert_array", CONVERTERS.values(), ids=CONVERTERS)
def test_array_containers_and_layouts_give_identical_results(convert_array):
    X, y = hf.parity(3)
    X = (X + 1) / 2
    expected = hf.Committee(5, seed=0).fit(X, y)
    actual = hf.Committee(5, seed=0).fit(convert_array(X), pd.Series(y))
    assert_array_equal(actual.weights, expected.weights)
    assert_array_equal(actual.predict(convert_array(X)), expected.predict(X))


@pytest.mark.parametrize("frame_class", [pd.DataFrame, pl.DataFrame], ids=["pandas", "Polars"])
def test_frames_are_matched_by_column_name(frame_class):
    X, _ = make_noisy_data(input_count=2)
    frame = frame_class({"a": X[:, 0], "b": X[:, 1]})
    committee = hf.Committee(seed=0).fit(frame, np.sign(X[:, 0]))
    assert_array_equal(committee.predict(frame[["b", "a"]]), committee.predict(X))
    with pytest.raises(ValueError, match=r"Missing: \['b'\]. Unknown: \['c'\]"):
        committee.predict(frame_class({"a": [1.0], "c": [1.0]}))


def test_fit_does_not_mutate_arguments_and_result_is_picklable():
    initial_weights = np.ones((3, 3))
    committee = hf.Committee(rule="least_wrong", seed=3).fit(*XOR, initial_weights)
    assert (initial_weights == 1).all()
    restored = pickle.loads(pickle.dumps(committee))
    assert repr(restored) == (
        "Committee(members=3, rule='least_wrong', learning_rate=1.0, max_epochs=5000, "
        "shuffle=True, seed=3)"
    )
    assert (restored.converged, restored.epochs) == (committee.converged, committee.epochs)
    assert_array_equal(restored.weights, committee.weights)
    assert restored.predict(np.empty((0, 2))).shape == (0,)


@pytest.mark.parametrize("rule", ["inverse", math.tanh])
def test_keyboard_interrupt_stops_fit(rule):
    committee = hf.Committee(1, rule, max_epochs=2**62, seed=0)
    threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        committee.fit(*XOR)
    assert committee.weights is None
    committee.max_epochs = 3
    assert committee.fit(*XOR).epochs == 3


@pytest.mark.parametrize("instruction_set", ["baseline", "neon", "avx2", "avx512"])
def test_other_instruction_sets(instruction_set):
    if instruction_set == hf.build_info()["simd"]:
        pytest.skip("the other tests already use this instruction set")
    environment = os.environ | {"HINTFAST_SIMD": instruction_set}
    command = [sys.executable, "-c", "import hintfast; print(hintfast.build_info()['simd'])"]
    if subprocess.check_output(command, env=environment, text=True).strip() != instruction_set:
        pytest.skip("the processor does not support this instruction set")
    selection = "EveryRule or independent_of_batch or ties or distant_member or sign_constraints"
    subprocess.run(
        [sys.executable, "-m", "pytest", "-q", __file__, "-k", selection],
        env=environment,
        check=True,
    )


@pytest.mark.parametrize("bit_count", [1, 2, 5, 9])
def test_parity_enumerates_all_inputs(bit_count):
    X, y = hf.parity(bit_count)
    assert X.shape == np.unique(X, axis=0).shape == (2**bit_count, bit_count)
    assert set(X.flat) == {-1, 1}
    assert y.tolist() == [-1 if row.count(1) % 2 else 1 for row in X.tolist()]


@pytest.mark.parametrize(
    ("bit_count", "error_type"),
    [(0, ValueError), (23, ValueError), (10**30, ValueError), (2.0, TypeError), (True, TypeError)],
)
def test_invalid_bit_count_raises(bit_count, error_type):
    with pytest.raises(error_type, match="bits"):
        hf.parity(bit_count)


@pytest.mark.parametrize(
    ("name", "error_type", "values"),
    [
        ("members", ValueError, [0, -3, 4, 10**30 + 1]),
        ("members", TypeError, [3.0, True, "3"]),
        ("rule", ValueError, ["inverse_cube"]),
        ("rule", TypeError, [None, 2, []]),
        ("learning_rate", ValueError, [0, -1, math.nan, math.inf, 10**400]),
        ("learning_rate", TypeError, ["1", None]),
        ("max_epochs", ValueError, [0, 2**63]),
        ("max_epochs", TypeError, [1e3]),
        ("shuffle", TypeError, ["no"]),
        ("seed", ValueError, [-1, 2**64]),
        ("seed", TypeError, [0.5]),
    ],
)
def test_invalid_settings_raise(name, error_type, values):
    for value in values:
        with pytest.raises(error_type, match=name):
            hf.Committee(**{name: value})
        committee = hf.Committee()
        setattr(committee, name, value)
        with pytest.raises(error_type, match=name):
            committee.fit(*XOR)


def make_rows_containing(value):
    return [[1, 1], [1, 1], [1, value], [1, 1]]


INVALID_ROWS = [
    (make_rows_containing(math.nan), ValueError, r"X\[2, 1\] is nan"),
    (make_rows_containing(None), ValueError, r"X\[2, 1\] is nan"),
    (make_rows_containing(-math.inf), ValueError, r"X\[2, 1\] is -inf"),
    (make_rows_containing(1e200), ValueError, "scale down"),
    (np.ma.masked_equal(make_rows_containing(7), 7), ValueError, r"X\[2, 1\] is nan"),
    (make_rows_containing(1j), TypeError, "real numbers"),
    (make_rows_containing("a"), TypeError, "real numbers"),
    ([[1, 1], [1]], ValueError, "rectangular array"),
    ([1, 1, 1, 1], ValueError, r"has shape \(4,\)"),
]


@pytest.mark.parametrize(
    ("overrides", "error_type", "message"),
    [
        *(({"X": X}, error_type, message) for X, error_type, message in INVALID_ROWS),
        ({"X": np.empty((4, 0))}, ValueError, "at least one input"),
        ({"X": np.empty((0, 2)), "y": []}, ValueError, r"shape \(0, 2\)"),
        ({"y": [0, 1, 1, 0]}, ValueError, r"-1 or \+1, not 0"),
        ({"y": [1, 1, math.nan, 1]}, ValueError, "not nan"),
        ({"y": [1, -1]}, ValueError, "one label for each row"),
        ({"initial_weights": np.ones((3, 2))}, ValueError, r"needs \(3, 3\)"),
        ({"initial_weights": np.full((3, 3), math.nan)}, ValueError, r"initial_weights\[0, 0\]"),
    ],
)
def test_invalid_data_leaves_committee_unchanged(overrides, error_type, message):
    committee = hf.Committee(seed=0).fit(*XOR)
    before = pickle.dumps(committee)
    with pytest.raises(error_type, match=message):
        committee.fit(**{"X": XOR[0], "y": XOR[1]} | overrides)
    assert pickle.dumps(committee) == before


@pytest.mark.parametrize(
    ("X", "error_type", "message"), [*INVALID_ROWS, (np.ones((1, 3)), ValueError, "takes 2 inputs")]
)
def test_predict_rejects_invalid_rows(X, error_type, message):
    with pytest.raises(error_type, match=message):
        hf.Committee(seed=0).fit(*XOR).predict(X)


def test_predict_requires_valid_weights():
    committee = hf.Committee()
    for weights, message in [
        (None, "Call fit"),
        (np.ones((2, 3)), "odd"),
        ([[0, 0, np.nan]], "nan"),
    ]:
        committee.weights = weights
        with pytest.raises(ValueError, match=message):
            committee.predict(XOR[0])


def test_oversized_committee_raises():
    with pytest.raises(ValueError, match="16,777,216 weights"):
        hf.Committee(2**62 + 1).fit(*XOR)


@pytest.mark.parametrize("rule", ["least_wrong", "most_wrong", lambda distance: 1])
def test_divergence_raises(rule):
    with pytest.raises(FloatingPointError, match="Lower learning_rate"):
        hf.Committee(1, rule, learning_rate=1e300, seed=0).fit(XOR[0] * 1e100, XOR[1])


def make_faulty_rule(result):
    """Create a rule that returns `result` at distance 0, as for the last of `EXAMPLE_WEIGHTS`."""
    return lambda distance: 1 if distance else result


INVALID_RULES = [
    (make_faulty_rule(-1), ValueError, "returned -1 for d = 0.0"),
    (make_faulty_rule(math.nan), ValueError, "returned nan"),
    (make_faulty_rule(math.inf), ValueError, "returned inf"),
    (make_faulty_rule(None), TypeError, "must return a number"),
    (lambda distance: 1 / distance, ZeroDivisionError, "by zero"),
]


@pytest.mark.parametrize(("rule", "error_type", "message"), INVALID_RULES)
def test_invalid_rule_result_stops_fit(rule, error_type, message):
    with pytest.raises(error_type, match=message):
        hf.Committee(5, rule).fit([[2, -1]], [1], EXAMPLE_WEIGHTS)


@pytest.mark.parametrize(
    ("overrides", "error_type", "message"),
    [
        *(({"rule": rule}, error_type, message) for rule, error_type, message in INVALID_RULES),
        ({"rule": "nearest"}, ValueError, "'least_wrong'"),
        ({"label": 0}, ValueError, r"-1 or \+1"),
        ({"label": "1"}, TypeError, "label"),
        ({"learning_rate": -1}, ValueError, "learning_rate"),
        ({"learning_rate": 1e300}, FloatingPointError, "grew past"),
        ({"x": [2, math.nan]}, ValueError, r"x\[1\] is nan"),
        ({"x": [2, -1, 1]}, ValueError, "trailing 1"),
        ({"weights": np.ones((4, 3))}, ValueError, "odd"),
        ({"weights": np.ones((0, 3))}, ValueError, "positive"),
        ({"weights": np.ones(3)}, ValueError, "2-dimensional"),
        ({"weights": np.full((1, 3), math.nan)}, ValueError, r"weights\[0, 0\]"),
        ({"weights": make_read_only(np.ones((3, 3)))}, ValueError, "read-only"),
        ({"weights": np.ones((3, 3), np.float32)}, TypeError, "float64"),
        ({"weights": EXAMPLE_WEIGHTS}, TypeError, "float64"),
    ],
)
def test_invalid_correction_leaves_weights_unchanged(overrides, error_type, message):
    valid_arguments = {"x": [2, -1], "label": 1, "rule": "inverse", "learning_rate": 1}
    arguments = {"weights": np.array(EXAMPLE_WEIGHTS, float)} | valid_arguments | overrides
    before = np.copy(arguments["weights"])
    with pytest.raises(error_type, match=message):
        committee_correct(**arguments)
    assert_array_equal(arguments["weights"], before)
