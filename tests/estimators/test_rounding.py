"""Rounding error in a column is not learned, and real differences are."""

import numpy as np
import pytest

import hintfast as hf


def fit_and_predict(column, y, *queries):
    model = hf.HintRegressor(effort=0.2, random_state=0).fit(column[:, np.newaxis], y)
    return model.predict(np.array(queries)[:, np.newaxis])


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("constant", [0, 0.3, -7e5 / 3])
def test_column_that_is_constant_up_to_rounding_has_no_effect(rng, dtype, constant):
    x = rng.uniform(1, 4, 500).astype(dtype)
    column = dtype(constant) * x / x if constant else x * dtype(1.1) / dtype(1.1) - x
    assert column.min() < column.max()
    low, high = fit_and_predict(column, 1.0 * (column > column.min()), column.min(), column.max())
    assert high == pytest.approx(low, abs=1e-3)


def test_rounding_between_real_levels_has_no_effect(rng):
    x, rate = rng.uniform(1, 400, 800), rng.choice([0.07, 0.19], 800)
    column = (x * (1 + rate) - x) / x
    upper = column[rate > 0.1]
    y = 10 * rate + (column > rate)
    lowest, low, high = fit_and_predict(column, y, 0.07, upper.min(), upper.max())
    assert high == pytest.approx(low, abs=1e-3)
    assert low - lowest == pytest.approx(y[rate > 0.1].mean() - y[rate < 0.1].mean(), abs=0.15)


@pytest.mark.parametrize(("offset", "unit"), [(1.7e9, 1e-3), (2.0**50, 1), (0, 1.6e-19)])
def test_small_real_differences_are_learned(rng, offset, unit):
    steps = rng.integers(10, size=300)
    predictions = fit_and_predict(offset + unit * steps, steps, offset + unit, offset + 8 * unit)
    np.testing.assert_allclose(predictions, [1, 8], atol=0.3)
