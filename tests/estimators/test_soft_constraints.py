"""Soft constraints hold under `audit`, and true ones cost little accuracy."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import expit

import hintfast as hf
from hintfast.estimators.features.soft_constraints import _select_knots
from hintfast.estimators.projection.quadratic_program import minimize_squared_hinge
from hintfast.estimators.projection.random_units import add_random_units

pytestmark = pytest.mark.filterwarnings("ignore:The labels contradict")

MAX_RMSE_RATIO = 1.3


def fit_regressor(X, y, *hints, **parameters):
    return hf.HintRegressor(list(hints), random_state=0, **parameters).fit(X, y)


def compute_rmse(actual, expected):
    return np.sqrt(np.mean(np.square(actual - expected)))


def predict_along_first_column(model, values, column_count):
    X = np.zeros((len(values), column_count))
    X[:, 0] = values
    return model.predict(X)


class SwapInvariance(hf.Hint):
    def sample(self, n, rng, X):
        rows = X[rng.integers(len(X), size=n)]
        return rows, rows[:, ::-1]

    def error(self, outputs, swapped_outputs):
        return hf.kernels.invariance(outputs, swapped_outputs)


@pytest.mark.quality
@pytest.mark.parametrize("output_sign", [1, -1])
@pytest.mark.parametrize("input_sign", [1, -1])
def test_monotone_curved_skewed_column_keeps_its_effect(rng, input_sign, output_sign):
    magnitudes, angles = rng.lognormal(size=2300), rng.uniform(0, 6, 2300)
    X = np.column_stack([input_sign * magnitudes, angles])
    expected = output_sign * 2 * np.sqrt(magnitudes) + np.cos(angles)
    y = expected[:300] + rng.normal(0, 0.4, 300)
    monotonicity = hf.Monotonicity([0]) if input_sign == output_sign else hf.Monotonicity([], [0])
    curvature = hf.Convexity(concave=[0]) if output_sign > 0 else hf.Convexity([0])
    baseline = fit_regressor(X[:300], y, monotonicity, effort=0.5)
    model = fit_regressor(X[:300], y, monotonicity, curvature, effort=0.5)
    errors = [compute_rmse(each.predict(X[300:]), expected[300:]) for each in (model, baseline)]
    assert errors[0] < MAX_RMSE_RATIO * errors[1]
    assert model.guaranteed_ == ("monotonicity",)
    assert hf.audit(model, X[:300], samples=3000).ok


@pytest.mark.quality
@pytest.mark.parametrize(
    ("function", "hint", "noise"),
    [
        (lambda a, b: np.logaddexp(2 * a, b), hf.Monotonicity([0, 1], exact=False), 0),
        (lambda a, b: np.logaddexp(2 * a, b), hf.Convexity([0, 1]), 0),
        (lambda a, b: np.maximum(a + b, 0), hf.Approximation(low=0, exact=False), 0.2),
        (lambda a, b: np.sin(a) + a * b**2, hf.Oddness(exact=False), 0.2),
        (lambda a, b: np.sin(a - b), hf.Invariance(hf.Shift([0, 1], (-1, 1))), 0.2),
        (lambda a, b: a * b, SwapInvariance(), 0.2),
    ],
    ids=["monotonicity", "convexity", "bound", "oddness", "shift", "custom"],
)
def test_true_hint_holds_and_keeps_accuracy(rng, function, hint, noise):
    errors = []
    for _ in range(2):  # on one sample of 400 rows, the ratio varies by about 30%
        X = rng.uniform(-2, 2, (2400, 2))
        expected = function(*X.T)
        y = expected[:400] + noise * rng.normal(size=400)
        baseline, model = fit_regressor(X[:400], y), fit_regressor(X[:400], y, hint)
        errors.append([compute_rmse(m.predict(X[400:]), expected[400:]) for m in (model, baseline)])
        assert model.guaranteed_ == ()
        assert not hf.audit(baseline, X[:400], [hint], samples=3000, tolerance=1e-6).ok
        assert hf.audit(model, X[:400], samples=3000).ok
    hinted_error, baseline_error = np.mean(errors, axis=0)
    assert hinted_error < MAX_RMSE_RATIO * baseline_error


@pytest.mark.parametrize("sign", [1, -1])
def test_hinge_knots_cover_a_long_tail_but_not_outliers(rng, sign):
    values = rng.lognormal(size=20_000)
    knots = sign * _select_knots(sign * np.append(values, [1e6, 1e9]), 15)
    assert np.quantile(values, 0.997) < knots.max() < values.max()
    assert np.sum(knots < np.median(values)) >= 4


@pytest.mark.parametrize("column_scale", [1, 30])
def test_shift_invariance_holds_far_from_the_data(rng, column_scale):
    X = rng.normal(size=(200, 3)) * [1, column_scale, 1]
    expected = np.tanh((X[:, 0] - X[:, 1]) / column_scale) + X[:, 2]
    hint = hf.Invariance(hf.Shift([0, 1], (-column_scale, column_scale)))
    model = fit_regressor(X, expected + rng.normal(0, 0.1, 200), hint, effort=0.2)
    assert compute_rmse(model.predict(X), expected) < 0.1
    np.testing.assert_allclose(
        model.predict(X + np.array([100, 100, 0])), model.predict(X), atol=1e-3
    )


@pytest.mark.quality
def test_class_probability_is_monotone_beside_categories_and_missing_values(rng):
    X = pd.DataFrame({"dose": rng.normal(size=600), "age": rng.normal(size=600)})
    X["site"] = rng.choice(list("abc"), 600)
    logits = 2 * np.maximum(X["dose"], 0) * (X["site"] != "a") - X["age"] ** 2
    y = np.digitize(logits + rng.logistic(size=600), [-1, 1])
    X.loc[::9, "age"] = np.nan
    hint = hf.Monotonicity(["dose"], output=2, exact=False)
    model, baseline = (hf.HintClassifier(hints, random_state=0).fit(X, y) for hints in ([hint], []))
    assert hf.audit(model, X, samples=3000).ok
    expected = expit(logits - 1)
    errors = [compute_rmse(each.predict_proba(X)[:, 2], expected) for each in (model, baseline)]
    assert errors[0] < MAX_RMSE_RATIO * errors[1]


@pytest.mark.quality
def test_contradicted_hint_is_obeyed_according_to_its_weight(rng):
    X = rng.uniform(-1, 1, (400, 2))
    y = 2 * X[:, 1] - X[:, 0] + rng.normal(0, 0.1, 400)
    full, weak = (
        fit_regressor(X, y, hf.Monotonicity([0], exact=False, weight=weight))
        for weight in (1, 0.01)
    )
    assert hf.audit(full, X, samples=3000).ok
    assert compute_rmse(full.predict(X), 2 * X[:, 1]) < 0.25  # the best increasing function
    assert np.diff(predict_along_first_column(weak, [-1, 1], 2)) == pytest.approx(-2, abs=0.3)


@pytest.mark.parametrize(
    ("weight", "schedule"),
    [(0, None), (1, hf.WeightedRotation([1, 0]))],
    ids=["weight", "schedule"],
)
def test_hint_without_steps_is_not_enforced(weight, schedule):
    X = np.linspace(-1, 1, 100)[:, np.newaxis]
    hint = hf.Monotonicity([0], exact=False, weight=weight)
    model = fit_regressor(X, -X[:, 0], hint, schedule=schedule, effort=0.2)
    assert compute_rmse(model.predict(X), -X[:, 0]) < 0.05


def test_projection_is_independent_of_job_count_and_serves_several_networks(rng):
    X = rng.uniform(-1, 1, (150, 2))
    Y = np.column_stack([X[:, 0] + X[:, 1] ** 2, np.abs(X).max(axis=1), np.full(150, 3)])
    Y[:, :2] += rng.normal(0, 0.1, (150, 2))
    hints = hf.Monotonicity([0], output=0), hf.Convexity([1], output=[0, 1])
    serial, parallel = (fit_regressor(X, Y, *hints, effort=0.3, n_jobs=count) for count in (1, 2))
    np.testing.assert_array_equal(serial.predict(X), parallel.predict(X))
    assert hf.audit(serial, X, samples=1000).ok


@pytest.mark.parametrize("hints", [(), (hf.Monotonicity([0]),)], ids=["free", "monotone"])
def test_random_units_keep_the_function_and_the_hard_constraints(rng, hints):
    X = rng.normal(size=(100, 2))
    network = fit_regressor(X, X[:, 0] + X[:, 1] ** 2, *hints, effort=0.1).predictor_.networks[0]
    original = network.network
    widened = add_random_units(original, X, rng)
    assert widened.layers[-2] > original.layers[-2]
    np.testing.assert_allclose(widened.logits(X), original.logits(X), atol=1e-5)
    members = widened.parameters.reshape(widened.options.members, -1)
    output_weights = slice(-widened.layers[0] - 1 - widened.layers[-2], -widened.layers[0] - 1)
    members[:, output_weights] = 1
    differences = widened.logits(X + np.array([0.1, 0])) - widened.logits(X)
    assert (differences.min() > -1e-4) == bool(hints)


@pytest.mark.parametrize("shape", [(5, 12), (40, 6)])
def test_squared_hinge_minimum_matches_bfgs(rng, shape):
    matrix, offsets = 3 * rng.normal(size=shape), rng.normal(size=shape[0])

    def compute_objective(values):
        return values @ values + np.sum(np.maximum(matrix @ values + offsets, 0) ** 2)

    expected = minimize(compute_objective, np.zeros(shape[1]), tol=1e-10).x
    actual = minimize_squared_hinge(matrix, offsets, rng.normal(size=shape[1]))
    np.testing.assert_allclose(actual, expected, atol=1e-4)
