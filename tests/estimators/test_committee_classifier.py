"""`CommitteeClassifier`: nonlinear boundaries, virtual examples and unsupported hints."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import hintfast as hf
from tests.estimators.factories import SWAP, make_table


def test_nonlinear_boundary_is_learned():
    X = np.random.default_rng(0).normal(size=(900, 2))
    y = np.where(np.abs(X[:, 0]) + X[:, 1] > 0.8, "out", "in")
    linear_score = LogisticRegression().fit(X[:400], y[:400]).score(X[400:], y[400:])
    X = X * [1e6, 1e-3] + 50
    model = hf.CommitteeClassifier(random_state=0).fit(X[:400], y[:400])
    assert model.score(X[400:], y[400:]) > linear_score + 0.08


@pytest.mark.parametrize("column_count", [2, 8], ids=["listed group", "sampled group"])
def test_virtual_examples_improve_accuracy(column_count):
    X = np.random.default_rng(0).normal(size=(1000, column_count))
    y, cycle = (
        X.sum(axis=1) > 0,
        hf.Symmetry({j: (j + 1) % column_count for j in range(column_count)}),
    )
    training_set = np.sort(X[:12], axis=1), y[:12]
    hints = [hf.Invariance(SWAP, cycle), hf.Oddness()]
    with_hints = hf.CommitteeClassifier(hints, epochs=20, random_state=0).fit(*training_set)
    assert with_hints.guaranteed_ == ()
    assert (
        with_hints.score(X, y)
        > 0.93
        > hf.CommitteeClassifier(random_state=0).fit(*training_set).score(X, y)
    )


@pytest.mark.parametrize(
    "hint",
    [
        hf.Approximation(0.1, name="unsupported"),
        hf.Convexity([0], name="unsupported"),
        hf.Invariance(hf.Shift([0], (0, 1)), name="unsupported"),
        hf.Invariance(SWAP, exact=True, name="unsupported"),
        hf.Monotonicity([0], points="data", name="unsupported"),
    ],
    ids=str,
)
def test_unsupported_hint_is_rejected_by_name(hint):
    X, y = make_table()
    with pytest.raises(ValueError, match="'unsupported'"):
        hf.CommitteeClassifier([hint]).fit(X, y > 0)
