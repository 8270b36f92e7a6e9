"""`partial_fit` on an unfitted estimator, with `classes`, and after `set_params`."""

import numpy as np
import pytest

import hintfast as hf
from tests.estimators.factories import make_classifier, make_regressor, make_table


def test_score_improves_over_stream():
    model = make_regressor().partial_fit(*make_table(20))
    initial_score = model.score(*make_table(seed=99))
    for seed in range(1, 20):
        model.partial_fit(*make_table(100, seed))
    assert initial_score < 0.9 < model.score(*make_table(seed=99))


def test_initially_constant_column_is_learned():
    X, y = make_table()
    model = make_regressor(hf.Monotonicity([0])).partial_fit(X[:1], y[:1])
    for _ in range(60):
        model.partial_fit(X, y)
    assert model.score(X, y) > 0.6


def test_declared_class_is_learned_from_later_chunks():
    X, y = make_table(400)
    labels = np.take(["low", "mid", "top"], np.digitize(y, [-1, 1]))
    model = make_classifier().partial_fit(X[y < 1], labels[y < 1], classes=["top", "low", "mid"])
    for _ in range(5):
        model.partial_fit(X, labels)
    assert np.mean(model.predict(X[y > 1]) == "top") > 0.8
    with pytest.raises(ValueError, match="label 'new'"):
        model.partial_fit(X[:1], ["new"])
    with pytest.raises(ValueError, match="classes"):
        model.partial_fit(X, labels, classes=["low", "mid"])


def test_changed_hard_constraints_are_rejected():
    model = make_regressor(effort=0.01).fit(*make_table()).set_params(hints=[hf.Monotonicity([0])])
    with pytest.raises(ValueError, match="Call fit"):
        model.partial_fit(*make_table())
