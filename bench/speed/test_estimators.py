"""Time the estimators' `fit` against `MLPRegressor`, and their `predict` against LightGBM."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import hintfast as hf
from bench.baselines.boosted_trees import cast_text_to_category
from bench.results import HINTFAST, require_at_least, require_at_most

TEST_ROW_COUNT = 2000
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def make_dataset(row_count, column_count, text_column_count, seed):
    """Generate X and y, standardized for `MLPRegressor`. With text columns, X is a data frame."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((row_count, column_count))
    y = np.tanh(X @ rng.standard_normal(column_count) / column_count**0.5)
    y += np.sin(X[:, 0] * X[:, -1])
    y += 0.1 * rng.standard_normal(row_count)
    if text_column_count:
        X = pd.DataFrame(X).add_prefix("x")
        for name in X.columns[:text_column_count]:
            X[name] = pd.qcut(X[name], 8, labels=[f"kind {k}" for k in range(8)]).astype(str)
    return X, (y - y.mean()) / y.std()


def describe_dataset(row_count, column_count, text_column_count):
    container = f"frame, {text_column_count} text columns" if text_column_count else "array"
    return f"{row_count:,} × {column_count} {container}"


@pytest.mark.parametrize(
    ("row_count", "column_count", "text_column_count"),
    [
        (100, 4, 0),
        (1000, 8, 0),
        (1000, 100, 0),
        (5000, 8, 0),
        (100_000, 16, 0),
        (2000, 12, 4),
        (50_000, 12, 4),
    ],
)
def test_fit(compare_times, record_metric, seed, row_count, column_count, text_column_count):
    X, y = make_dataset(row_count + TEST_ROW_COUNT, column_count, text_column_count, seed)
    X_train, y_train = X[:row_count], y[:row_count]
    model, baseline = hf.HintRegressor(random_state=seed), MLPRegressor(random_state=seed)
    if text_column_count:
        encoder = OneHotEncoder(sparse_output=False), make_column_selector(dtype_exclude="number")
        preprocessor = make_column_transformer(encoder, remainder=StandardScaler())
        baseline = make_pipeline(preprocessor, baseline)
    name = f"fit, {describe_dataset(row_count, column_count, text_column_count)}"
    result = compare_times(
        name,
        partial(model.fit, X_train, y_train),
        {"MLPRegressor": partial(baseline.fit, X_train, y_train)},
        unit="fit",
        show_in_chart=False,
    )
    for implementation, fitted in {HINTFAST: model, "MLPRegressor": baseline}.items():
        result.notes[implementation] = f"test R² {fitted.score(X[row_count:], y[row_count:]):.3f}"
    time_ratio = result.seconds[HINTFAST] / max(result.seconds["MLPRegressor"], 1)
    record_metric(f"{name}: time / max(MLPRegressor, 1 s)", time_ratio, require_at_most(1))


@pytest.mark.parametrize(
    ("row_count", "column_count", "text_column_count"),
    [(500, 8, 0), (20_000, 32, 0), (2000, 12, 4)],
)
@pytest.mark.parametrize("batch_size", [1, 100_000])
def test_predict(compare_times, seed, row_count, column_count, text_column_count, batch_size):
    """LightGBM has its default of 100 trees, and receives the text columns as categories."""
    X, y = make_dataset(row_count + batch_size, column_count, text_column_count, seed)
    X_categorical = cast_text_to_category(X) if text_column_count else X
    model = hf.HintRegressor(random_state=seed).fit(X[:row_count], y[:row_count])
    baseline = LGBMRegressor(n_jobs=1, verbose=-1).fit(X_categorical[:row_count], y[:row_count])
    dataset = describe_dataset(row_count, column_count, text_column_count)
    compare_times(
        f"predict {batch_size:,} row{'s' * (batch_size > 1)}, fitted on {dataset}",
        partial(model.predict, X[row_count:]),
        {"LightGBM": partial(baseline.predict, X_categorical[row_count:])},
        require_at_least(5 if batch_size == 1 and not text_column_count else 1),
        unit_count=batch_size,
        unit="row",
    )
