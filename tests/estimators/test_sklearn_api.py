"""Conformance to scikit-learn's estimator API, and the optional import of scikit-learn."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import estimator_checks_generator

import hintfast as hf
from tests.estimators.factories import make_classifier, make_regressor, make_table

EXPECTED_FAILURES = {
    "check_sample_weight_equivalence_on_dense_data": "Rows are sampled randomly, so a weight of 2 "
    "equals a repeated row only in expectation."
}


CHECKS = [
    pytest.param(model, check, id=f"{type(model).__name__}-{check.func.__name__}-{index}")
    for estimator in (
        make_regressor(effort=0.01),
        make_classifier(effort=0.01),
        hf.CommitteeClassifier(epochs=10),
    )
    for index, (model, check) in enumerate(estimator_checks_generator(estimator))
    if check.func.__name__ not in {*EXPECTED_FAILURES, "check_array_api_input"}
]


@pytest.mark.parametrize(("model", "check"), CHECKS)
def test_sklearn_estimator_check(model, check):
    check(model)


def test_only_estimators_require_sklearn():
    code = (
        "import sys; sys.modules['sklearn'] = None; from hintfast import *; import hintfast\n"
        "import hintfast.models.predictor; hintfast.HintRegressor"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "HintRegressor requires sklearn" in result.stderr


def test_grid_search_selects_true_hint_in_pipeline():
    X, y = make_table()
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    pipeline = make_pipeline(
        StandardScaler().set_output(transform="pandas"), make_regressor(effort=0.02)
    )
    true_hints, false_hints = [hf.Monotonicity(["a"])], [hf.Monotonicity([], ["a"])]
    search = GridSearchCV(pipeline, {"hintregressor__hints": [false_hints, true_hints]}, cv=2)
    with pytest.warns(UserWarning, match="contradict the hint 'monotonicity'.*column 'a'"):
        search.fit(frame, y)
    assert search.best_estimator_[-1].hints_ == {"monotonicity": true_hints[0]}


@pytest.mark.parametrize("dtype", ["boolean", "Int64"])
def test_nullable_labels_keep_dtype(dtype):
    X, y = make_table()
    labels = pd.Series(y > 0).astype(dtype)
    assert make_classifier(effort=0.01).fit(X, labels).predict(X).dtype == labels.dtype.numpy_dtype


@pytest.mark.parametrize(
    ("options", "arguments", "error", "message"),
    [
        ({"effort": 0}, {}, ValueError, "effort"),
        ({"effort": "high"}, {}, TypeError, "effort"),
        ({"hints": "monotone"}, {}, TypeError, "list of hints"),
        ({"hints": [hf.Oddness(name="examples")]}, {}, ValueError, "already a hint"),
        ({"hints": [hf.Binary()]}, {}, ValueError, "'binary'.*needs probabilities"),
        ({"cv": [([0, 1], [900])]}, {}, ValueError, "cv"),
        ({"cv": [([], [1])]}, {}, ValueError, "cv"),
        ({}, {"X_val": np.ones((2, 3))}, ValueError, "X_val and y_val"),
        ({}, {"groups": np.ones(200)}, ValueError, "groups"),
        ({"cv": 3}, {"X_val": np.ones((2, 3)), "y_val": [0, 1]}, ValueError, "not both"),
    ],
)
def test_invalid_fit_leaves_model_unchanged(options, arguments, error, message):
    X, y = make_table()
    model = make_regressor(effort=0.01).fit(X[:, :2], y)
    before = model.predict(X[:, :2])
    with pytest.raises(error, match=message):
        model.set_params(**options).fit(X, y, **arguments)
    np.testing.assert_array_equal(model.predict(X[:, :2]), before)
