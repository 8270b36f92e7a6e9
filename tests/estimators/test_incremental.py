"""The row summary, the posterior and the added features that `partial_fit` builds on."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import lsq_linear
from scipy.stats import ks_2samp, spearmanr

import hintfast as hf
from hintfast.data.columns import ColumnSpec
from hintfast.estimators.incremental.new_features import add_features
from hintfast.estimators.incremental.posterior import (
    RIDGE_GRID,
    Batch,
    create_posterior,
    update_posterior,
)
from hintfast.estimators.incremental.summary import summarize_rows
from hintfast.estimators.members.output_basis import (
    OutputBasis,
    add_random_members,
    select_basis_indices,
)
from hintfast.objectives.losses import SquaredLoss


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("column_count", [5, 80])
def test_synthetic_rows_match_marginals_and_correlation(rng, column_count):
    rows = rng.normal(size=(4000, column_count))
    rows[:, 1] = np.exp(rows[:, 0] + 0.3 * rows[:, 1]) * 1e200
    rows[:, 2] = rows[:, 2] > 1.5
    rows[2000:, 3] = np.nan
    rows[:, 4] = 1.7e9
    summary = summarize_rows(rows[:1000], np.ones(1000), rng).add_rows(rows[1000:], np.ones(3000))
    drawn = summary.draw_rows(4000, [ColumnSpec()] * column_count, rng)
    assert ks_2samp(rows[:, :3], drawn[:, :3]).statistic.max() < 0.02
    assert set(drawn[:, 2]) == {0, 1}
    assert np.isnan(drawn[:, 3]).mean() == pytest.approx(0.5, abs=0.01)
    assert set(drawn[:, 4]) == {1.7e9}
    assert spearmanr(drawn[:, :2])[0] == pytest.approx(spearmanr(rows[:, :2])[0], abs=0.02)


def test_recursive_updates_equal_constrained_ridge_regression(rng):
    design = np.column_stack([np.ones(90), rng.normal(size=(90, 7))])
    targets = design @ rng.normal(size=(8, 1)) + rng.normal(size=(90, 1))
    weights, signs = rng.uniform(0.1, 2, 90), np.array([0, 0, 1, 1, 1, -1, -1, 0])
    basis = SimpleNamespace(signs=signs, groups=np.arange(8) // 2)
    posterior = create_posterior(np.zeros((1, 8)), 0)
    for block in np.split(np.arange(90), [1, 2, 40, 89]):
        logits = design[block] @ posterior.mean.T
        batch = Batch(design[block], logits, targets[block], weights[block])
        posterior = update_posterior(posterior, batch, None, basis, SquaredLoss())
    penalties = weights.sum() * np.append(RIDGE_GRID[-1], posterior.ridge[0, 1:])
    expected = lsq_linear(
        np.vstack([design * np.sqrt(weights)[:, np.newaxis], np.diag(np.sqrt(penalties))]),
        np.append(targets[:, 0] * np.sqrt(weights), np.zeros(8)),
        (np.where(signs > 0, 0, -np.inf), np.where(signs < 0, 0, np.inf)),
        "bvls",
    )
    assert expected.active_mask.any()
    np.testing.assert_allclose(posterior.mean[0], expected.x, atol=1e-9)


def test_logits_are_linear_in_basis_coefficients(rng):
    X = rng.normal(size=(100, 3))
    model = hf.HintRegressor([hf.Oddness()], effort=0.05, random_state=0).fit(X, X[:, :2] ** 3)
    trained = model.predictor_.networks[0].network
    network = add_random_members(trained, rng)
    np.testing.assert_allclose(network.logits(X), trained.logits(X), atol=1e-5)
    basis = OutputBasis(network, select_basis_indices(network))
    coefficients = rng.normal(size=basis.get_coefficients().shape)
    expected = basis.create_network(coefficients).logits(X)
    np.testing.assert_allclose(basis.evaluate(X, coefficients)[1], expected, atol=1e-3)


def test_added_features_keep_predictions(rng):
    first, second = rng.integers(300, size=(2, 4000))
    labels = {"first": first, "kind": first % 3, "second": second}
    X = pd.DataFrame(labels).astype("category").assign(x=rng.normal(size=4000))
    y = np.sin(first) + np.cos(second) + first % 3 + X["x"]
    predictor = hf.HintRegressor(effort=0.05, random_state=0).fit(X, y).predictor_
    network, rows = predictor.networks[0].network, predictor.encode_rows(X)
    columns = [
        replace(c, categories=c.categories and (*c.categories, -5)) for c in predictor.columns
    ]
    extended = add_features(network, predictor.columns, columns, np.ones(4, bool))
    assert extended.layers[0] == network.layers[0] + 5
    np.testing.assert_allclose(extended.logits(rows), network.logits(rows), atol=1e-5)
    unknown, new = rows.copy(), rows.copy()
    unknown[:, [0, 2]], new[:, [0, 2]] = -1, 300
    np.testing.assert_allclose(extended.logits(new), network.logits(unknown), atol=1e-5)
