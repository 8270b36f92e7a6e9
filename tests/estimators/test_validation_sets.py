"""Validation sets and splitters that the user passes to `fit`."""

import numpy as np
import pytest
from sklearn.model_selection import GroupKFold, TimeSeriesSplit

from tests.estimators.factories import make_regressor, make_table


@pytest.mark.quality
def test_validation_set_controls_regularization():
    X, y = make_table(100, noise=2)
    X_test, y_test = make_table(500, seed=1, noise=0)
    validated = make_regressor(effort=0.3).fit(X, y, X_val=X_test, y_val=y_test)
    overfitted = make_regressor(effort=0.3).fit(X, y, X_val=X, y_val=y)
    assert overfitted.score(X, y) > validated.score(X, y) + 0.1
    combined = np.vstack([X, X_test]), np.concatenate([y, y_test]), np.repeat([1e-9, 1], [100, 500])
    weighted = make_regressor(effort=0.3).fit(
        X, y, X_val=combined[0], y_val=combined[1], sample_weight_val=combined[2]
    )
    assert weighted.score(X_test, y_test) > overfitted.score(X_test, y_test) + 0.1


@pytest.mark.quality
def test_duplicate_rows_give_the_error_of_distinct_rows():
    X_test, y_test = make_table(1000, seed=9, noise=0)
    groups, errors = np.arange(300) // 5, []
    for seed in range(5):
        X, y = make_table(60, seed, noise=2)
        models = (
            make_regressor(effort=0.3).fit(X, y),
            make_regressor(effort=0.3).fit(X[groups], y[groups]),
            make_regressor(cv=GroupKFold(3), effort=0.3).fit(X[groups], y[groups], groups=groups),
        )
        errors.append([np.mean((model.predict(X_test) - y_test) ** 2) for model in models])
    distinct_mse, default_mse, grouped_mse = np.mean(errors, axis=0)
    assert max(default_mse, grouped_mse) < 1.1 * distinct_mse


@pytest.mark.parametrize("cv", [3, TimeSeriesSplit(2), [(np.arange(150), np.arange(150, 200))]])
def test_cv_accepts_integer_splitter_and_index_pairs(cv):
    assert make_regressor(cv=cv).fit(*make_table()).score(*make_table(seed=1)) > 0.9
