"""A trend continues beyond the data, and a shape without one does not."""

import numpy as np
import pandas as pd
import pytest

import hintfast as hf

BEYOND = np.array([[-5, 2], [-2, 8], [12, 2], [15, 8]])


def fit_function(rng, function, *hints, noise=0.5):
    X = rng.uniform(0, 10, (600, 2))
    model = hf.HintRegressor(list(hints), effort=0.4, random_state=0)
    return model.fit(X, function(*X.T) + rng.normal(0, noise, 600))


@pytest.mark.parametrize(
    "hints",
    [[], [hf.Monotonicity(decreasing=[0])], [hf.Monotonicity(decreasing=[0], exact=False)]],
    ids=["free", "hard", "soft"],
)
def test_line_continues_for_half_the_range(rng, hints):
    model = fit_function(rng, lambda a, b: 100 - 4 * a + np.sin(b), *hints)
    expected = 100 - 4 * BEYOND[:, 0] + np.sin(BEYOND[:, 1])
    np.testing.assert_allclose(model.predict(BEYOND), expected, atol=4)


def test_trends_of_many_columns_continue(rng):
    X = rng.uniform(0, 10, (2000, 20))
    model = hf.HintRegressor(effort=0.3, random_state=0).fit(X, X.sum(axis=1))
    np.testing.assert_allclose(model.predict(5 + 10 * np.eye(20)), 110, atol=1)


def test_slope_that_depends_on_another_column_continues(rng):
    model = fit_function(rng, lambda a, b: a * (b - 5))
    np.testing.assert_allclose(model.predict(BEYOND[2:]), [-36, 45], rtol=0.15)


def test_trend_under_a_season_continues(rng):
    days = np.arange(1461)
    X = pd.DataFrame({"day": pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")})
    y = days / 100 + np.sin(2 * np.pi * days / 365) + rng.normal(0, 0.1, len(days))
    model = hf.HintRegressor(effort=0.4, random_state=0).fit(X, y)
    future = pd.DataFrame({"day": [pd.Timestamp("2026-01-01")]})
    assert model.predict(future) == pytest.approx(21.9, abs=2)


@pytest.mark.parametrize(
    "function",
    [lambda a, b: 20.0 * (a > 8), lambda a, b: 4 * a.clip(0, 5)],
    ids=["step", "clipped"],
)
def test_plateau_stays_level(rng, function):
    np.testing.assert_allclose(fit_function(rng, function).predict(BEYOND[2:]), 20, atol=2)


def test_hard_constraints_hold_along_the_continued_trend(rng):
    swap = hf.Symmetry({0: 1, 1: 0})
    hints = hf.Monotonicity([0]), hf.Invariance(swap), hf.Oddness(), hf.Approximation(high=50)
    model = fit_function(rng, lambda a, b: 2 * (a + b), *hints)
    assert model.predict([[18, 2]]) == pytest.approx(40, rel=0.1)
    X = rng.uniform(-40, 40, (5000, 2))
    predictions = model.predict(X)
    assert (model.predict(X + np.array([0.5, 0])) >= predictions - 1e-4).all()
    np.testing.assert_allclose(model.predict(-X[:, ::-1]), -predictions, atol=1e-4)
    assert predictions.max() == 50
