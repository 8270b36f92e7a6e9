"""Every joblib backend gives the result of threads, and receives the table once."""

import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, get_task_stream
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

import hintfast as hf

ROW_COUNT = 25_000


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    scheduler_options = {"dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, scheduler_kwargs=scheduler_options, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture(params=["dask", "loky"])
def backend(request):
    if request.param == "dask":
        request.getfixturevalue("client")
    return request.param


def make_table():
    X = np.random.default_rng(0).normal(size=(ROW_COUNT, 8))
    return X, X[:, 0] + X[:, 1] ** 2


def fit_with_soft_constraints():
    X, y = make_table()
    mirror = hf.Invariance(lambda X, rng: X * [1, -1, 1, 1, 1, 1, 1, 1])
    hints = [hf.Monotonicity([0]), hf.Convexity([1]), mirror]
    model = hf.HintRegressor(hints, effort=0.02, random_state=0, n_jobs=2)
    return model.fit(X, y, np.arange(ROW_COUNT) % 3).partial_fit(X[:5000], y[:5000]).predict(X)


def fit_with_categories():
    (X, y), shops = make_table(), np.arange(ROW_COUNT) % 500
    X, y = pd.DataFrame(X).add_prefix("x").assign(shop=pd.Categorical(shops)), y + shops % 3 > 2
    model = hf.HintClassifier(effort=0.05, random_state=0, n_jobs=2).fit(X, y)
    committee = hf.CommitteeClassifier(epochs=2, random_state=0, n_jobs=2).fit(X, shops % 3)
    return np.column_stack([model.predict_proba(X), committee.predict(X)])


@pytest.mark.parametrize("fit", [fit_with_soft_constraints, fit_with_categories])
def test_backend_matches_threads_bitwise(backend, fit):
    expected = fit()
    with joblib.parallel_config(backend=backend):
        np.testing.assert_array_equal(fit(), expected)


def test_search_has_the_same_scores_on_every_backend(backend):
    model = hf.HintRegressor(effort=0.02, random_state=0)
    search = GridSearchCV(model, {"hints": [[], [hf.Monotonicity([0])]]}, cv=2, refit=False)
    expected = clone(search).fit(*make_table()).cv_results_["mean_test_score"]
    with joblib.parallel_config(backend=backend):
        search.set_params(n_jobs=2).fit(*make_table())
    np.testing.assert_array_equal(search.cv_results_["mean_test_score"], expected)


def test_dask_receives_the_table_once(client, monkeypatch):
    (X, y), sent_bytes = make_table(), []

    def count_bytes(value):
        if isinstance(value, list | tuple):
            return sum(map(count_bytes, value))
        return memoryview(value).nbytes if isinstance(value, bytes | np.ndarray) else 0

    def record_calls(method):
        def call(*arguments, **keywords):
            sent_bytes.append(count_bytes([*arguments, *keywords.values()]))
            return method(*arguments, **keywords)

        return call

    for name in "scatter", "submit":
        monkeypatch.setattr(client, name, record_calls(getattr(client, name)))
    with joblib.parallel_config(backend="dask"), get_task_stream(client) as stream:
        hf.HintRegressor(effort=0.05, random_state=0, n_jobs=2).fit(X, y)
    assert len(stream.data) >= 4
    assert X.nbytes < sum(sent_bytes) < 2 * X.nbytes
