"""Feature selection on wide tables with few informative columns."""

import copy

import numpy as np
import pytest
from sklearn.datasets import make_friedman1

import hintfast as hf
from hintfast.estimators.features.screening import select_informative_columns
from hintfast.estimators.training_data import TrainingData


def test_each_effect_type_is_selected(rng):
    X = rng.normal(size=(2000, 300))
    X[:, 3], X[:, 4] = X[:, 3] > 1.8, X[:, 4] > -1.8
    X[rng.random(2000) < 0.8, 5] = np.nan
    y = 5 * X[:, 0] + 0.4 * X[:, 1] + X[:, 2] ** 2 + 2 * X[:, 3] - 2 * X[:, 4] + np.isnan(X[:, 5])
    y += 2 * X[:, 6] * (X[:, 7] > 0) * np.sign(X[:, 299])
    selected = select_informative_columns(TrainingData(X, np.float32(y[:, None])), None, [0])
    assert selected >= {0, 1, 2, 3, 4, 5, 6, 7}
    assert len(selected) < 14


def test_selection_uses_only_given_row_indices(rng):
    X = rng.normal(size=(1000, 50))
    data = TrainingData(X, np.float32(np.where(np.arange(1000) < 500, X[:, 7], X[:, 9]))[:, None])
    assert select_informative_columns(data, np.arange(500), [0]) & {7, 9} == {7}


@pytest.fixture(scope="module")
def model_and_test_set():
    X, y = make_friedman1(3000, 200, noise=1, random_state=0)
    hint = hf.Monotonicity(increasing=[3, 150], decreasing=[151])
    return hf.HintRegressor([hint], random_state=0).fit(X[:1000], y[:1000]), X[1000:], y[1000:]


@pytest.mark.quality
def test_uninformative_columns_add_little_error(model_and_test_set):
    model, X, y = model_and_test_set
    assert np.mean((model.predict(X) - y) ** 2) < 1.5


def test_screened_model_round_trips_through_file(model_and_test_set, tmp_path):
    model, X, _ = model_and_test_set
    hf.save(model, tmp_path / "model.npz")
    np.testing.assert_array_equal(hf.load(tmp_path / "model.npz").predict(X), model.predict(X))


@pytest.mark.quality
def test_partial_fit_uses_screened_out_column(model_and_test_set):
    model, X, y = model_and_test_set
    y = y + 10 * (X[:, 77] - 0.5)
    model = copy.deepcopy(model).partial_fit(X[:1500], y[:1500])
    assert np.mean((model.predict(X[1500:]) - y[1500:]) ** 2) < np.var(10 * X[:, 77]) / 2


@pytest.mark.filterwarnings("ignore:The labels contradict")
@pytest.mark.parametrize("seed", range(3))
def test_monotonicity_holds_in_screened_out_column_after_partial_fit(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(400, 60))
    y = np.sin(2 * X[:, 0]) + X[:, 1:40].sum(axis=1) / 12 + 0.3 * rng.normal(size=400)
    model = hf.HintRegressor([hf.Monotonicity([59])], effort=0.4, random_state=0).fit(X, y)
    for _ in range(3):
        model.partial_fit(X, y + np.sin(3 * X[:, 59]))
    assert (model.predict(X + 0.3 * np.eye(60)[59]) - model.predict(X)).min() > -1e-5


@pytest.mark.parametrize("y", [np.zeros(50), np.arange(50.0)], ids=["constant", "varied"])
def test_constant_columns_predict_target_mean(y):
    model = hf.HintRegressor(effort=0.1, random_state=0).fit(np.ones((50, 45)), y)
    assert model.predict(np.ones((1, 45))) == pytest.approx(y.mean(), abs=1e-3)
