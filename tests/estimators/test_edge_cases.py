"""Fits on very few rows and on extreme values."""

import numpy as np
import pytest

import hintfast as hf
from tests.estimators.factories import make_classifier, make_regressor, make_table


@pytest.mark.parametrize("make_model", [make_regressor, make_classifier])
def test_column_of_maximum_floats_is_accepted(make_model):
    X, y = make_table()
    X[:, 2] = np.sign(X[:, 2]) * np.finfo(float).max
    X[::3, 2] = 0
    assert make_model(hf.Monotonicity([0, 2])).fit(X, y > 0).score(X, y > 0) > 0.6


@pytest.mark.parametrize("row_count", [1, 2, 5])
def test_regressor_fits_very_few_rows(row_count):
    x = np.arange(row_count, dtype=float)
    np.testing.assert_allclose(
        make_regressor().fit(x[:, None], 3 + x).predict(x[:, None]), 3 + x, atol=0.6
    )


def test_classifier_fits_single_row_class():
    X, y = [[0], [1], [2], [3], [9]], ["a", "a", "b", "b", "c"]
    model = make_classifier().fit(X, y)
    assert model.classes_.tolist() == ["a", "b", "c"]
    assert model.predict_proba(X)[:, 2].argmax() == 4
