"""Statistical tests of committee training: convergence, accuracy and randomization."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hintfast as hf
from hintfast.models.committee import fit_averaged_committee
from tests.models.test_committee import make_noisy_data

pytestmark = pytest.mark.quality


@pytest.mark.parametrize(("bit_count", "member_count"), [(2, 3), (5, 5)])
def test_defaults_solve_parity(bit_count, member_count):
    X, y = hf.parity(bit_count)
    committees = [hf.Committee(member_count, seed=s).fit(X, y) for s in range(200)]
    converged = [committee for committee in committees if committee.converged]
    assert len(converged) >= 180
    assert all(np.array_equal(committee.predict(X), y) for committee in converged)


def test_initial_weights_are_standard_normal():
    weights = (
        hf.Committee(101, lambda distance: 0, max_epochs=1, seed=0)
        .fit(*make_noisy_data(5, 199))
        .weights
    )
    assert len(np.unique(weights)) == weights.size
    assert_allclose([weights.mean(), weights.var(), np.mean(weights**4)], [0, 1, 3], atol=0.1)


def test_each_epoch_is_an_independent_permutation():
    distances = []
    X = np.arange(1.0, 1501)[:, None]  # the single member misclassifies every row, at distance x
    committee = hf.Committee(
        1, lambda distance: distances.append(distance) or 0, max_epochs=3, seed=0
    )
    committee.fit(X, np.ones(1500), [[-1, 0]])
    orders = np.reshape(distances, (3, 1500))
    assert_array_equal(np.sort(orders), np.tile(X.T, (3, 1)))
    assert_allclose(np.corrcoef([X[:, 0], *orders]), np.eye(4), atol=0.1)


@pytest.mark.parametrize("row_count", [1000, 10_000])
def test_averaging_learns_nonlinear_boundary_from_noisy_labels(row_count):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((row_count + 2000, 2))
    y = np.where(abs(X[:, 0]) < 0.67, 1, -1)  # a linear classifier has at most 75% accuracy
    noisy_labels = y[:row_count] * rng.choice([1, -1], row_count, p=[0.9, 0.1])
    committees = [fit_averaged_committee(X[:row_count], noisy_labels, seed=s) for s in range(8)]
    assert np.mean([fit.predict(X[row_count:]) == y[row_count:] for fit in committees]) > 0.85
