"""Statistical thresholds on the calibration and accuracy of fitted estimators."""

import numpy as np
import pytest

import hintfast as hf
from tests.estimators.factories import make_classifier, make_regressor

pytestmark = pytest.mark.quality


@pytest.mark.parametrize("seed", range(3))
def test_weighted_prediction_sum_matches_skewed_targets(seed):
    rng, row_count = np.random.default_rng(seed), 200_000
    X, weights = rng.normal(size=(row_count, 2)), rng.integers(0, 3, row_count)
    y = (rng.random(row_count) < 0.02 * np.exp(X[:, 0] / 2)) * rng.lognormal(0, 1.2, row_count)
    model = make_regressor().fit(X, y, weights)
    assert model.predict(X) @ weights == pytest.approx(y @ weights, rel=0.02)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("class_count", [2, 3])
def test_weighted_probability_sum_matches_rare_class_count(seed, class_count):
    rng, row_count = np.random.default_rng(seed), 200_000
    X, weights = rng.normal(size=(row_count, 2)), rng.integers(0, 3, row_count)
    y = np.where(
        rng.random(row_count) < 0.001 * np.exp(X[:, 0]), 0, rng.integers(1, class_count, row_count)
    )
    probabilities = make_classifier().fit(X, y, weights).predict_proba(X)[:, 0]
    assert probabilities @ weights == pytest.approx((y == 0) @ weights, rel=0.03)


def test_mean_probability_matches_rare_class_frequency():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(1000, 4)), np.arange(1000) < 20
    assert make_classifier().fit(X, y).predict_proba(X)[:, 1].mean() == pytest.approx(
        0.02, abs=0.002
    )


def test_pure_noise_is_not_overfitted():
    rng = np.random.default_rng(0)
    tables = zip(rng.normal(size=(6, 1200, 10)), rng.normal(size=(6, 1200)), strict=True)
    scores = [
        make_regressor(effort=1).fit(X[:200], y[:200]).score(X[200:], y[200:]) for X, y in tables
    ]
    assert np.mean(scores) > -0.04


@pytest.mark.parametrize("offset", [0, 1.7e9])
def test_step_function_is_not_smoothed(offset):
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(1000, 3))
    y = (X[:, 0] > 0.43) + 0.1 * rng.normal(size=1000)
    model = make_regressor(hf.Monotonicity([0]), effort=0.5).fit(X + offset, y)
    below, above = model.predict(np.array([[0.424, 0.5, 0.5], [0.436, 0.5, 0.5]]) + offset)
    assert above - below > 0.7


def test_soft_monotonic_constraints_reduce_violations_on_noisy_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 3))
    y = (X + 0.6 * np.sin(3 * X)).sum(axis=1) + 0.2 * rng.normal(size=150)
    hints = [hf.Monotonicity([j], exact=False) for j in range(3)]
    with_hints, without_hints = (
        make_regressor(*model_hints, effort=0.5).fit(X, y) for model_hints in (hints, [])
    )
    assert with_hints.score(X, y) > 0.9
    after, before = (
        hf.audit(model, X, hints, samples=2000) for model in (with_hints, without_hints)
    )
    for name in before:
        assert after[name].violation_rate < before[name].violation_rate / 3
