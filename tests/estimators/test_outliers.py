"""One extreme value in a column does not degrade the predictions for ordinary rows."""

import numpy as np
import pytest

from hintfast.estimators.features.outliers import find_inliers
from tests.estimators.factories import make_regressor, make_table

MAX_FLOAT = np.finfo(float).max


def compute_test_mse(model):
    X, expected = make_table(2000, seed=99, noise=0)
    return np.mean((model.predict(X) - expected) ** 2)


@pytest.mark.parametrize("value_count", [8, 1000])
@pytest.mark.parametrize("outlier", [9999, -1e300, MAX_FLOAT])
def test_only_the_outlier_is_excluded(rng, value_count, outlier):
    values = rng.normal(size=value_count)
    values[3] = outlier
    assert np.flatnonzero(~find_inliers(values)).tolist() == [3]


@pytest.mark.parametrize(
    "values",
    [
        np.random.default_rng(0).lognormal(0, 2, 10_000),
        np.append(np.zeros(999), 1e9),
        np.append(np.tile([0.3, 0.1 + 0.2], 500), 1),
        np.tile([-MAX_FLOAT, 0, MAX_FLOAT], 10),
        np.array([0, 1, 2, 1e9]),
    ],
    ids=["lognormal", "sparse", "sparse with rounding error", "float64 range", "short"],
)
def test_column_has_no_outliers(values):
    assert find_inliers(values).all()


@pytest.mark.quality
@pytest.mark.parametrize(("first_row_count", "outlier_index"), [(10, 7), (200, 500)])
def test_outlier_in_stream_does_not_degrade_predictions(first_row_count, outlier_index):
    X, y = make_table(1600)
    corrupted = X.copy()
    corrupted[outlier_index, 0] = 1e300
    errors = []
    for rows in X, corrupted:
        model = make_regressor()
        for indices in np.split(np.arange(1600), range(first_row_count, 1600, 200)):
            model.partial_fit(rows[indices], y[indices])
        errors.append(compute_test_mse(model))
    clean_mse, corrupted_mse = errors
    assert corrupted_mse < 2 * clean_mse
