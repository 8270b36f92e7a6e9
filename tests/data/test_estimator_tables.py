"""Estimators fit the same model to the same data in any container, or raise a clear error."""

import datetime
import itertools
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse

import hintfast as hf

MODEL_FACTORIES = {
    "regressor": lambda: hf.HintRegressor(effort=0.02, random_state=0),
    "classifier": lambda: hf.HintClassifier(effort=0.02, random_state=0),
    "committee": lambda: hf.CommitteeClassifier(epochs=10, random_state=0),
}


@pytest.fixture(params=MODEL_FACTORIES)
def create_model(request):
    return MODEL_FACTORIES[request.param]


def create_regressor():
    return hf.HintRegressor(effort=0.1, random_state=0)


def compute_outputs(model, X):
    return model.predictor_.compute_outputs(model.predictor_.encode_rows(X))


def create_numeric_table(row_count=120):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 9, (row_count, 3)).astype(float)
    return X, (X[:, 0] - X[:, 1] + rng.normal(size=row_count) > 0).astype(int)


def create_mixed_table(row_count=150):
    rng = np.random.default_rng(0)
    cells = {
        "city": [["Oslo", "Lima", "Pune", None][i] for i in rng.integers(4, size=row_count)],
        "age": [None if age < 5 else age for age in rng.uniform(0, 60, row_count).tolist()],
        "owner": (rng.random(row_count) < 0.5).tolist(),
    }
    y = [
        int(city == "Lima" or (age or 0) > 45) for city, age, _ in zip(*cells.values(), strict=True)
    ]
    return cells, np.array(y)


def copy_read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


@pytest.mark.parametrize(
    "convert",
    [
        copy_read_only,
        np.asfortranarray,
        lambda X: X.repeat(2, axis=1)[:, ::2],
        lambda X: X[::-1].copy()[::-1],
        lambda X: X.astype(np.float32),
        lambda X: X.astype(">f8"),
        lambda X: X.astype(np.uint8),
        lambda X: X.astype(object),
        lambda X: X.tolist(),
        lambda X: [[Decimal(cell) for cell in row] for row in X],
        pd.DataFrame,
        lambda X: pd.DataFrame(X, columns=list("abc"), dtype="Int64"),
        pl.DataFrame,
    ],
    ids=map(str, itertools.count()),
)
def test_numeric_containers_give_bitwise_identical_models(create_model, convert):
    X, y = create_numeric_table()
    table = convert(X)
    model = create_model().fit(table, y)
    np.testing.assert_array_equal(
        compute_outputs(model, table), compute_outputs(create_model().fit(X, y), X)
    )
    np.testing.assert_array_equal(np.asarray(table, float), create_numeric_table()[0])


@pytest.mark.parametrize(
    "convert",
    [
        pl.DataFrame,
        lambda cells: pl.DataFrame(cells).cast({"city": pl.Categorical}),
        lambda cells: pd.DataFrame(cells).convert_dtypes(),
        lambda cells: pd.DataFrame(cells, dtype=object),
        lambda cells: pd.DataFrame(cells).astype(
            {"city": pd.CategoricalDtype(["Pune", "Oslo", "Lima"])}
        ),
        lambda cells: list(zip(*cells.values(), strict=True)),
    ],
    ids=map(str, itertools.count()),
)
def test_categories_match_by_label_in_any_container(create_model, convert):
    cells, y = create_mixed_table()
    frame = pd.DataFrame(cells)
    model = create_model().fit(frame, y)
    expected = compute_outputs(model, frame)
    assert np.mean(np.round(expected[:, 0]) == y) > 0.9
    np.testing.assert_array_equal(compute_outputs(model, convert(cells)), expected)
    np.testing.assert_array_equal(
        compute_outputs(create_model().fit(convert(cells), y), frame), expected
    )


def test_columns_match_by_name(create_model):
    cells, y = create_mixed_table()
    frame = pd.DataFrame(cells)
    model = create_model().fit(frame, y)
    assert model.feature_names_in_.tolist() == ["city", "age", "owner"]
    np.testing.assert_array_equal(
        compute_outputs(model, frame.iloc[:, ::-1]), compute_outputs(model, frame)
    )
    with pytest.raises(ValueError, match=r"Missing: \['age'\]. Unknown: \['years'\]"):
        model.predict(frame.rename(columns={"age": "years"}))


def test_prediction_is_independent_of_batch_size(create_model):
    cells, y = create_mixed_table()
    frame = pd.DataFrame(cells)
    model = create_model().fit(frame, y)
    single_row_outputs = [compute_outputs(model, frame[i : i + 1])[0] for i in range(30)]
    np.testing.assert_array_equal(single_row_outputs, compute_outputs(model, frame)[:30])


def test_missing_values_get_a_separate_effect():
    x = np.random.default_rng(0).normal(size=(300, 1))
    x[::5] = np.nan
    model = create_regressor().fit(x, np.nan_to_num(x[:, 0], nan=5))
    np.testing.assert_allclose(model.predict([[np.nan], [0]]), [5, 0], atol=0.2)
    assert model.predict(np.ma.masked_array([[0.0]], True)) == model.predict([[np.nan]])


@pytest.mark.parametrize(
    ("offset", "units", "target_unit"),
    [(1.7e9, 1, 1), (0, [1e-6, 1, 1e6], 1e12), (0, [1e-200, 1, 1e200], 1e-100)],
)
def test_score_is_invariant_to_offset_and_scale(offset, units, target_unit):
    X = np.random.default_rng(0).normal(size=(500, 3))
    y = np.sin(X[:, 0]) + X[:, 1] * X[:, 2]
    reference_score = create_regressor().fit(X[:300], y[:300]).score(X[300:], y[300:])
    X, y = X * units + offset, (y + offset) * target_unit
    assert reference_score > 0.9
    assert create_regressor().fit(X[:300], y[:300]).score(X[300:], y[300:]) > reference_score - 0.02


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_label_conflict_is_detected_at_any_scale(unit):
    X = np.random.default_rng(0).normal(size=(200, 2))
    with pytest.warns(UserWarning, match="decrease as column 0 increases"):
        hf.HintRegressor([hf.Monotonicity([0])], effort=0.01).fit(X * unit, -X[:, 0])


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame], ids=["pandas", "polars"])
@pytest.mark.parametrize("zone", [None, datetime.UTC])
def test_datetimes_are_read_as_numbers(frame, zone):
    start = datetime.datetime(2024, 1, 1, tzinfo=zone)
    times = [start + datetime.timedelta(hours=hour) for hour in range(100)]
    model = create_regressor().fit(frame({"when": times + [None] * 9}), [*range(100)] + [0] * 9)
    assert model.predict([[times[60]]]) == pytest.approx(60, abs=2)
    assert model.predict(frame({"when": [None, times[60]]}))[0] == pytest.approx(0, abs=5)


def test_identifier_constant_and_empty_columns_have_no_effect():
    x = np.linspace(0, 1, 200)
    frame = pd.DataFrame({"id": [f"row {i}" for i in range(200)], "one": 1, "none": np.nan, "x": x})
    model = create_regressor().fit(frame, x)
    assert model.predictor_.columns[0].categories == ()
    assert model.score(frame.assign(id="new", one=7, none=3), x) > 0.99


def test_memory_mapped_table_is_not_copied(tmp_path):
    X = np.lib.format.open_memmap(tmp_path / "X.npy", "w+", np.float32, (1_000_000, 16))
    np.random.default_rng(0).random(dtype=np.float32, out=X)
    X = np.load(tmp_path / "X.npy", mmap_mode="r")
    model, y = hf.HintRegressor([hf.Monotonicity([0])], effort=0.01), X[:, 0] * X[:, 1]
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes * 0.6
    assert model.score(X[:1000], y[:1000]) > 0.95


@pytest.mark.parametrize(
    ("X", "error", "message"),
    [
        ([["Oslo", np.inf, 1]], ValueError, "infinity in row 0, column 'age'"),
        ([["Oslo", "old", 1]], ValueError, "column 'age' of X: found the text 'old'"),
        (np.zeros((1, 3)), ValueError, "by label, never by code"),
        ([["Oslo", 3]], ValueError, "2 features, but HintRegressor is expecting 3"),
        (["Oslo", 3, 1], ValueError, "Reshape"),
        ([["Oslo", {}, 1]], TypeError, "column 1 of X: found a dict"),
        (pl.LazyFrame({"age": [1]}), TypeError, "collect"),
        (scipy.sparse.eye_array(3), TypeError, "sparse"),
    ],
)
def test_invalid_table_raises_a_specific_error(X, error, message):
    cells, y = create_mixed_table()
    model = MODEL_FACTORIES["regressor"]().fit(pd.DataFrame(cells), y)
    with pytest.raises(error, match=message):
        model.predict(X)


def test_weight_0_equals_omitting_the_row(create_model):
    cells, y = create_mixed_table()
    frame, weights = pd.DataFrame(cells), np.random.default_rng(0).integers(4, size=len(y))
    is_active = weights > 0
    frame.loc[~is_active, ["city", "age"]], y[~is_active] = ("Rome", 1e9), 7
    with_zero_weights = create_model().fit(frame, y, weights)
    without_rows = create_model().fit(frame[is_active], y[is_active], weights[is_active])
    np.testing.assert_array_equal(
        compute_outputs(with_zero_weights, frame), compute_outputs(without_rows, frame)
    )
    masked, filtered = (
        create_model().fit(frame, y, is_active),
        create_model().fit(frame[is_active], y[is_active]),
    )
    np.testing.assert_array_equal(compute_outputs(masked, frame), compute_outputs(filtered, frame))


def test_unit_weights_equal_no_weights(create_model):
    X, y = create_numeric_table()
    weighted = create_model().fit(X, y, np.ones(len(y)))
    np.testing.assert_array_equal(
        compute_outputs(weighted, X), compute_outputs(create_model().fit(X, y), X)
    )


def test_conflicting_targets_give_their_weighted_mean():
    x = np.tile(np.linspace(-1, 1, 100), 2)[:, None]
    signs, weights = np.repeat([1, -1], 100), np.repeat([9, 1], 100)
    model = create_regressor().fit(x, signs * x[:, 0], weights)
    assert model.predict([[0.75]]) == pytest.approx(0.6, abs=0.1)


@pytest.mark.parametrize("weights", [[1, -1, 1], [0, 0, 0], [1, np.nan, 1], [1, 1]])
def test_invalid_weights_are_rejected(create_model, weights):
    with pytest.raises(ValueError, match="sample_weight"):
        create_model().fit([[0], [1], [2]], [0, 1, 1], weights)
