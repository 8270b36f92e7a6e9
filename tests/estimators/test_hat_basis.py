"""Numeric columns of nominal codes get one hat basis function for each distinct value."""

import numpy as np
import pytest
from sklearn.model_selection import GroupKFold

import hintfast as hf
from hintfast.estimators.features.tree_probe import TreeProbe
from tests.c.exported import Exported
from tests.probes import assert_close

SHOP_COUNT, NOISE_STD = 120, 0.1


def make_sales(row_count=1500, seed=0):
    """Return rows of (shop code, price), and targets with a random intercept for each shop."""
    rng = np.random.default_rng(seed)
    shop, price = rng.integers(0, SHOP_COUNT, row_count), rng.normal(size=row_count)
    y = (
        np.random.default_rng(99).normal(size=SHOP_COUNT)[shop]
        - price
        + NOISE_STD * rng.normal(size=row_count)
    )
    return np.column_stack([shop * 0.1, price]), y


@pytest.fixture(scope="module")
def model():
    return hf.HintRegressor([hf.Monotonicity(decreasing=[1])], random_state=0).fit(*make_sales())


def compute_test_mse(model, dtype=float):
    X, y = make_sales(seed=1)
    return np.mean((model.predict(X.astype(dtype)) - y) ** 2)


@pytest.mark.quality
def test_effect_of_each_code_is_learned(model, dtype):
    assert compute_test_mse(model, dtype) < 2 * NOISE_STD**2


def test_monotonicity_holds_in_other_column(model, rng):
    X = rng.uniform(-20, 20, (20_000, 2))
    X[::10, 0] = np.nan
    assert (model.predict(X + np.array([0, 0.01])) - model.predict(X)).max() < 1e-5


def test_effects_are_preserved_by_save_and_partial_fit(model, tmp_path):
    hf.save(model, tmp_path / "model.npz")
    loaded = hf.load(tmp_path / "model.npz")
    assert compute_test_mse(loaded) == compute_test_mse(model)
    assert compute_test_mse(loaded.partial_fit(*make_sales(300, seed=2))) < 3 * NOISE_STD**2


def test_exported_c_matches_python(model, tmp_path):
    X = make_sales(seed=1)[0] + [0.03, 0]
    assert_close(Exported(model, tmp_path).predict(X)[:, 0], model.predict(X), "float32")


def test_codes_can_span_float64_range():
    X, y = make_sales()
    X[:, 0] = (X[:, 0] - 6) * 2.9e307
    model = hf.HintRegressor(effort=0.3, random_state=0).fit(X, y)
    assert np.mean((model.predict(X) - y) ** 2) < 10 * NOISE_STD**2


def test_monotonicity_holds_in_code_column():
    X, y = make_sales()
    with pytest.warns(UserWarning, match="contradict"):
        model = hf.HintRegressor([hf.Monotonicity([0])], random_state=0).fit(X, y - X[:, 0] / 3)
    grid = np.column_stack([np.linspace(-1, 13, 5000), np.zeros(5000)])
    assert np.diff(model.predict(grid)).min() > -1e-5


def test_codes_disjoint_between_folds_get_no_hat_basis():
    X, y = make_sales()
    shops = X[:, 0].copy()
    models = (
        hf.HintRegressor(cv=cv, effort=0.3, random_state=0).fit(X, y, groups=groups)
        for cv, groups in [(GroupKFold(3), shops), (3, None)]
    )
    grouped_feature_count, ungrouped_feature_count = (
        model.predictor_.networks[0].network.layers[0] for model in models
    )
    assert grouped_feature_count < SHOP_COUNT < ungrouped_feature_count


def test_only_code_column_is_detected_as_nominal(rng):
    X, y = make_sales(4000)
    X = np.column_stack([X[:, 0], X[:, 1].round(1), rng.poisson(rng.lognormal(1, 1, 4000))])
    y += rng.normal(size=4000) * (1 + X[:, 2]) / 20  # noise is largest at rare counts
    assert TreeProbe(X, [0, 1, 2], y[:, None], np.ones(4000)).find_nominal_columns() == [0]
