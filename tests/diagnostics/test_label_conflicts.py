"""Labels that contradict a hint are reported, and true hints cause no false positives."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import hintfast as hf
from hintfast.diagnostics.label_conflicts import find_label_conflicts
from hintfast.diagnostics.label_model import MIN_Z_SCORE, LabelModel, compute_student_inflation
from hintfast.hints.schema import Schema

SWAP = hf.Symmetry(move={0: 1, 1: 0})
RIGHT_HALF = hf.Box({0: 0}, {0: 3})

# A hint, a function of two columns that satisfies it, and one that violates it.
CASES = {
    "increasing": (hf.Monotonicity([0]), lambda a, b: 1.0 * (a > 0.3), lambda a, b: b - a),
    "decreasing": (hf.Monotonicity([], [0]), lambda a, b: -a * b**2, lambda a, b: a + b),
    "unimodal": (hf.Monotonicity([0]), lambda a, b: np.exp(a), lambda a, b: -(a**2)),
    "box": (hf.Monotonicity([0], points=RIGHT_HALF), lambda a, b: a**2, lambda a, b: -(a**2)),
    "convex": (hf.Convexity([0]), lambda a, b: abs(a) + b, lambda a, b: -abs(a)),
    "low": (hf.Approximation(low=0), lambda a, b: np.maximum(a, 0), lambda a, b: a + 0.5),
    "high": (hf.Approximation(high=1), lambda a, b: np.tanh(3 * a), lambda a, b: a + 1),
    "odd": (hf.Oddness(), lambda a, b: np.sin(2 * a) * b**2, lambda a, b: a + b**2),
    "offset": (hf.Oddness(), lambda a, b: a, lambda a, b: a + 3),
    "swap": (hf.Invariance(SWAP), lambda a, b: np.sin(a * b) + a + b, lambda a, b: a - b),
    "shift": (hf.Invariance(hf.Shift([0, 1], (-1, 1))), lambda a, b: a - b, lambda a, b: a + b),
    "callable": (hf.Invariance(lambda X, rng: -X), lambda a, b: a * b, lambda a, b: a),
}


def find_conflicts(hint, X, y, link="linear", **options):
    return find_label_conflicts(hint, X, y, Schema(X.shape[1], y[0].size, link), **options)


@pytest.mark.parametrize("row_count", [300, 50_000])
@pytest.mark.parametrize("case", CASES)
def test_only_a_false_hint_has_a_conflict(case, row_count):
    hint, satisfying, violating = CASES[case]
    rng = np.random.default_rng(0)
    X, noise = rng.normal(size=(row_count, 4)), rng.normal(0, 0.3, row_count)
    assert not find_conflicts(hint, X, satisfying(*X.T[:2]) + noise)
    assert not find_conflicts(hint, X, satisfying(*X.T[:2]))
    assert find_conflicts(hint, X, violating(*X.T[:2]) + noise)


@pytest.mark.parametrize("case", CASES)
def test_no_false_positive_on_small_off_center_or_noisy_tables(case):
    hint, satisfying, _ = CASES[case]
    for seed in range(30):
        rng = np.random.default_rng(seed)
        row_count = rng.choice([5, 25, 60, 200, 600])
        X = rng.normal(rng.normal(size=3), rng.uniform(0.5, 1.5, 3), (row_count, 3))
        noise = rng.normal(0, rng.random() ** 2, row_count)
        assert not find_conflicts(hint, X, satisfying(*X.T[:2]) + noise)


def test_no_false_positive_for_oddness_on_noisy_class_labels():
    hint = hf.Oddness(hf.Symmetry(negate=[0]))
    for seed in range(130):
        rng = np.random.default_rng(seed)
        X = rng.uniform(-1, 1, (300, 3))
        y = 1.0 * (rng.random(300) < 0.5 + X[:, 0] * X[:, 1] / 3)
        assert not find_conflicts(hint, X, y, "sigmoid")


def make_copies(rng):
    return rng.normal(size=(80, 4)).repeat(10, axis=0), rng.normal(size=80).repeat(10)


def make_bootstrap_sample(rng):
    indices = rng.integers(150, size=1500)
    return rng.normal(size=(150, 4))[indices], rng.normal(size=150)[indices]


def make_discrete_copies(rng):
    return rng.integers(-1, 2, (150, 4)).repeat(8, axis=0) * 1.0, rng.normal(size=150).repeat(8)


def make_visits(rng, constant_count=3):
    """Make ten visits for each of 100 subjects, who have a random intercept."""
    X = rng.normal(size=(1000, 4))
    X[:, :constant_count] = X[::10, :constant_count].repeat(10, axis=0)
    return X, rng.normal(size=100).repeat(10) + rng.normal(0, 0.3, 1000)


# Each returns rows, and noise that is correlated among them.
DEPENDENT_TABLES = {
    "copies": make_copies,
    "bootstrap": make_bootstrap_sample,
    "discrete copies": make_discrete_copies,
    "visits": make_visits,
    "visits with one constant column": lambda rng: make_visits(rng, constant_count=1),
}
# Hints that hold with equality for a constant function, and a function that violates each.
TIGHT_HINTS = {
    "monotonicity": (hf.Monotonicity([0, 1, 2]), lambda a, b: -1.5 * a),
    "convexity": (hf.Convexity([0, 1]), lambda a, b: -3 * abs(a)),
    "bound": (hf.Approximation(low=0), lambda a, b: a - 1),
    "invariance": (hf.Invariance(SWAP), lambda a, b: 2 * (a - b)),
    "oddness": (hf.Oddness(), lambda a, b: b + 2),
}


@pytest.mark.parametrize("case", TIGHT_HINTS)
@pytest.mark.parametrize("table", DEPENDENT_TABLES)
def test_repeated_rows_are_not_independent_evidence(table, case):
    hint, violating = TIGHT_HINTS[case]
    for seed in range(5):
        X, noise = DEPENDENT_TABLES[table](np.random.default_rng(seed))
        assert not find_conflicts(hint, X, noise)
        assert find_conflicts(hint, X, violating(*X.T[:2]) + noise)


def test_column_that_varies_within_a_few_subjects_is_tested():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(25, 3)).repeat(20, axis=0), rng.normal(size=500)])
    y = rng.normal(size=25).repeat(20) - 0.5 * X[:, 3] + rng.normal(0, 0.3, 500)
    assert [conflict.column for conflict in find_conflicts(hf.Monotonicity(range(4)), X, y)] == [3]


def test_irregular_effect_of_an_ordinal_column_is_not_taken_for_subjects():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(12, size=2000), rng.normal(size=2000)])
    y = -0.3 * X[:, 0] + 0.3 * (X[:, 0] % 2) + rng.normal(0, 0.3, 2000)
    assert find_conflicts(hf.Monotonicity([0]), X, y)


def test_equal_rows_of_a_discrete_table_are_independent_evidence():
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(2000, 3)) * 1.0
    y = 1.0 * (rng.random(2000) < 0.6 - 0.2 * X[:, 0] + 0.2 * X[:, 1])
    conflicts = find_conflicts(hf.Monotonicity(range(3)), X, y, "sigmoid")
    assert [conflict.column for conflict in conflicts] == [0]


@pytest.mark.parametrize("table", ["copies", "visits"])
def test_fit_and_audit_report_no_conflict_on_repeated_rows(table):
    X, y = DEPENDENT_TABLES[table](np.random.default_rng(0))
    model = hf.HintRegressor([hf.Monotonicity([0, 1, 2])], effort=0.01, random_state=0)
    model.fit(X, y)  # a warning would fail the test
    assert hf.audit(model, X, y=y, samples=50)["monotonicity"].contradicted is False


def test_fit_uses_the_given_groups():
    rng = np.random.default_rng(0)
    X, y = make_visits(rng)
    X += rng.normal(0, 0.05, X.shape)  # no two rows agree, so the groups cannot be inferred
    model = hf.HintRegressor([hf.Monotonicity([0, 1, 2])], effort=0.01, random_state=0)
    with pytest.warns(UserWarning, match="The labels contradict"):
        model.fit(X, y)
    model.fit(X, y, groups=np.arange(len(X)) // 10)  # a warning would fail the test


@pytest.mark.parametrize("slopes", [[1, 1, 1, 1], [8, 4, 2, 0.6]], ids=["equal", "unequal"])
def test_warning_and_audit_name_exactly_the_contradicted_columns(slopes):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(600, 7)), columns=list("abcdefg"))
    y = X @ [-slopes[0], 1, -slopes[1], 0, slopes[2], -1, slopes[3]] + rng.normal(0, 0.3, 600)
    model = hf.HintRegressor([hf.Monotonicity(list("abcd"), list("efg"))], effort=0.01)
    with pytest.warns(UserWarning, match="The labels contradict") as warnings:
        model.fit(X, y)
    assert re.findall(r"labels (\w+) as column '(\w)'", str(warnings[0].message)) == [
        ("decrease", "a"),
        ("decrease", "c"),
        ("increase", "e"),
        ("increase", "g"),
    ]
    report = hf.audit(model, X, y=y, samples=50)
    assert report.to_dict()["monotonicity"]["contradicted_columns"] == list("aceg")
    assert str(report).endswith("contradicted by the labels along columns 'a', 'c', 'e', 'g'")


def test_a_correlated_column_is_not_named_with_the_contradicted_one():
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(1000, 1)) + 0.4 * rng.normal(size=(1000, 4))
        y = -np.exp(X[:, 0]) + rng.normal(0, seed % 2 * 0.3, 1000)
        conflicts = find_conflicts(hf.Monotonicity(range(4)), X, y)
        assert [conflict.column for conflict in conflicts] == [0]


def test_every_contradicted_output_is_listed():
    X = np.random.default_rng(0).normal(size=(100, 2))
    signs = np.where(np.isin(np.arange(20), [3, 19]), -1, 1)
    conflicts = find_conflicts(hf.Monotonicity([0]), X, np.outer(X[:, 0], signs))
    assert [conflict.output for conflict in conflicts] == [3, 19]


def test_warning_names_the_contradicted_outputs():
    X = np.random.default_rng(0).normal(size=(100, 2))
    y = pd.DataFrame({"p": X[:, 0] - 5, "q": X[:, 0] + 5, "r": X[:, 1] - 5})
    with pytest.warns(UserWarning, match=r"below the lower bound.* \(output 'p', output 'r'\)"):
        hf.HintRegressor([hf.Approximation(low=0)], effort=0.01).fit(X, y)


@pytest.mark.parametrize(
    "confounder", [lambda b, c: b, lambda b, c: b**2, np.multiply], ids=["b", "bb", "bc"]
)
def test_a_confounder_causes_no_false_positive(confounder):
    b, c, independent, noise = np.random.default_rng(0).normal(size=(4, 2000))
    X = np.column_stack([0.5 * independent - confounder(b, c), b, c])
    y = X[:, 0] + 3 * confounder(b, c) + 0.1 * noise
    assert np.corrcoef(X[:, 0], y)[0, 1] < -0.5
    assert not find_conflicts(hf.Monotonicity(increasing=[0]), X, y)
    assert find_conflicts(hf.Monotonicity(decreasing=[0]), X, y)


def test_reversed_sign_among_correlated_columns():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 1)) + 0.35 * rng.normal(size=(400, 5))
    y = -X[:, 0] - 0.3 * X[:, 1:].sum(axis=1) + rng.normal(size=400)
    assert find_conflicts(hf.Monotonicity(increasing=[0]), X, y)
    assert not find_conflicts(hf.Monotonicity(decreasing=range(5)), X, y)


def test_categories_missing_values_and_extreme_scales():
    rng = np.random.default_rng(0)
    codes = rng.integers(6, size=1000)
    effects = np.array([3, -2, 0, 4, -4, 1])[codes]
    x = rng.normal(size=1000) - effects
    X = np.column_stack([1.7e9 + x, codes, np.full(1000, 0.1), np.full(1000, np.nan)])
    X[::9, 0] = np.nan
    is_categorical, y = np.array([False, True, False, False]), 1e-9 * (x + 2 * effects)
    assert not find_conflicts(hf.Monotonicity([0, 2, 3]), X, y, is_categorical=is_categorical)
    assert find_conflicts(hf.Monotonicity([], [0]), X, y, is_categorical=is_categorical)


def test_symmetry_that_moves_missing_values_into_a_complete_column():
    X = np.random.default_rng(0).uniform(size=(4000, 12))
    symmetric, antisymmetric = X[:, 0] + X[:, 1], X[:, 0] - X[:, 1]
    X[::8, 0] = np.nan
    assert not find_conflicts(hf.Invariance(SWAP), X, symmetric)
    assert find_conflicts(hf.Invariance(SWAP), X, antisymmetric)


def test_class_labels_are_tested_as_probabilities():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 3))
    y = 1.0 * (rng.random(2000) < 0.5 + 0.4 * np.tanh(2 * X[:, 0]))
    for hint in hf.Approximation(0.1, 0.9), hf.Oddness(), hf.Monotonicity([0, 1]):
        assert not find_conflicts(hint, X, y, "sigmoid")
    for hint in hf.Approximation(0.4, 0.6), hf.Invariance(SWAP), hf.Monotonicity([], [0]):
        assert find_conflicts(hint, X, y, "sigmoid")


def test_outputs_names_and_units_come_from_the_schema():
    X = np.random.default_rng(0).normal(size=(300, 2))
    y = np.column_stack([100 * X[:, 0], 50 - X[:, 0]])
    schema = Schema(2, 2, "linear")
    schema.names = "age", "debt"
    schema.center, schema.scale = np.array([30, 50]), np.array([99, 2])
    for hint in (
        hf.Monotonicity("age", output=0),
        hf.Oddness(output=0),
        hf.Approximation(40, output=1),
    ):
        assert not find_label_conflicts(hint, X, y, schema)
    (conflict,) = find_label_conflicts(hf.Monotonicity("age"), X, y, schema)
    assert conflict.output == 1
    assert conflict.description == "the labels decrease as column 'age' increases"


def test_explicit_pairs_and_bounds_for_each_row():
    X = np.random.default_rng(0).normal(size=(300, 2))
    y = X[:, 0]
    lower, higher = X[y < 0][:100], X[y > 0][:100]
    assert not find_conflicts(hf.Monotonicity(pairs=(lower, higher)), X, y)
    assert find_conflicts(hf.Monotonicity(pairs=(higher, lower)), X, y)
    assert not find_conflicts(hf.Approximation(y - 1, y + 1, points=X), X, y)
    assert find_conflicts(hf.Approximation(y + 1, y + 2, points=X), X, y)


def test_out_of_group_predictions_match_refits():
    X, y = make_visits(np.random.default_rng(0))
    groups = np.arange(len(X)) // 10
    model = LabelModel(X, y, np.zeros(4, bool), groups)
    predictions = model.predict_out_of_group()
    for group in range(5):
        is_training = groups != group
        coefficients = np.linalg.lstsq(model.features[is_training], y[is_training])[0]
        expected = model.features[~is_training] @ coefficients
        np.testing.assert_allclose(predictions[~is_training], expected, atol=0.02)


@pytest.mark.parametrize("degrees_of_freedom", [10, 30, 1000])
def test_student_inflation_matches_the_t_distribution(degrees_of_freedom):
    expected = stats.t.isf(stats.norm.sf(MIN_Z_SCORE), degrees_of_freedom)
    threshold = MIN_Z_SCORE * compute_student_inflation(degrees_of_freedom) ** 0.5
    assert threshold == pytest.approx(expected, rel=0.02)
