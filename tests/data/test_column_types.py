"""Temporal columns, records, changes of type after fit, and the types that `audit` passes on."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import hintfast as hf
from hintfast.data.reader import TableReader

DAY = 86_400
LIBRARIES = ["pandas", "polars", "arrow"]
NAIVE = pd.Series(pd.to_datetime(["1970-01-02", None, "1970-01-04"]))
ZONED = NAIVE.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
DURATIONS = NAIVE - pd.Timestamp(0)
NUMBERS = pd.Series([DAY, np.nan, 3 * DAY])


def create_frame(cells):
    return pd.DataFrame({"c": cells})


def encode_table(table, training=None):
    columns = TableReader(table if training is None else training).infer_columns()
    return TableReader(table).encode_rows(columns)


@pytest.mark.parametrize(
    ("training", "cells"),
    [
        (NAIVE, NAIVE.dt.as_unit("s")),
        (NAIVE, NAIVE.dt.date),
        (NAIVE, NAIVE.dt.to_period("D")),
        (NAIVE, NAIVE.dt.to_period("D").astype(object)),
        (NAIVE, NAIVE.astype("timestamp[ms][pyarrow]")),
        (ZONED, ZONED.dt.tz_convert("America/Lima")),
        (ZONED, ZONED.astype(object)),
        (
            DURATIONS,
            pd.Series([np.timedelta64(24, "h"), None, np.timedelta64(3, "D")], dtype=object),
        ),
        (NUMBERS, NUMBERS.astype("category")),
        (NUMBERS, [Decimal(DAY), None, Decimal(3 * DAY)]),
    ],
)
def test_equivalent_types_give_the_same_seconds(training, cells):
    assert_array_equal(encode_table(create_frame(cells), create_frame(training))[:, 0], NUMBERS)


@pytest.mark.parametrize("container", [pd.DataFrame, pl.DataFrame, pa.table], ids=LIBRARIES)
def test_times_of_day_are_seconds_since_midnight(container):
    table = container({"c": [datetime.time(1, 0, 30), None]})
    assert_array_equal(encode_table(table)[:, 0], [3630, np.nan])


KINDS = {"naive": NAIVE, "zoned": ZONED, "duration": DURATIONS, "number": NUMBERS}


@pytest.mark.parametrize("container", [pd.DataFrame, pl.from_pandas, pa.table], ids=LIBRARIES)
@pytest.mark.parametrize("training_kind", KINDS)
def test_changed_kind_is_rejected(training_kind, container):
    training = create_frame(KINDS[training_kind])
    assert_array_equal(encode_table(container(training), training)[:, 0], NUMBERS)
    others = [cells for kind, cells in KINDS.items() if kind != training_kind]
    for cells in (*others, training["c"].astype(str)):
        with pytest.raises(ValueError, match=r"column 'c'.*during fit"):
            encode_table(container(create_frame(cells)), training)
    assert np.isnan(encode_table([[None]], training))


def test_mixed_kinds_in_one_column_are_rejected():
    with pytest.raises(ValueError, match=r"column 'c'.*found both"):
        encode_table(create_frame([NAIVE[0], 5]))


def test_records_are_read_by_name():
    training = pd.DataFrame({"town": ["Ayr", "Ely"] * 2, "area": [1.0, 2, 3, np.nan]})
    reordered = training[["area", "town"]]
    for records in reordered.to_records(index=False), reordered.to_dict("records"):
        assert_array_equal(encode_table(records, training), [[0, 1], [1, 2], [0, 3], [1, np.nan]])


CELLS = {
    "date": [datetime.date(2020, 1, 1) + datetime.timedelta(37 * i) for i in range(30)],
    "datetime": [datetime.datetime(2020, 1, 1 + i, i % 24) for i in range(30)],
    "zoned": [datetime.datetime(2020, 1, 1 + i, tzinfo=datetime.UTC) for i in range(30)],
    "duration": [datetime.timedelta(hours=5 * i) for i in range(30)],
    "time": [datetime.time(i // 2, 30 * (i % 2)) for i in range(30)],
    "decimal": [Decimal(25 * i).scaleb(-2) for i in range(30)],
    "integer": list(range(30)),
}
CONTAINERS = {
    "pandas": pd.DataFrame,
    "pandas_objects": lambda columns: pd.DataFrame(columns, dtype=object),
    "pandas_arrow": lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame,
    "arrow": pa.table,
    "dicts": lambda columns: pa.table(columns).to_pylist(),
    "records": lambda columns: pd.DataFrame(columns, dtype=object).to_records(index=False),
}


def list_cells(table):
    if isinstance(table, list):
        return [row["c"] for row in table]
    return table["c"].to_pylist() if isinstance(table, pa.Table) else list(table["c"])


def assert_audit_keeps_types(X):
    cells = list_cells(X)

    def predict_step(table):
        assert type(table) is type(X)
        assert set(map(type, list_cells(table))) == set(map(type, cells))
        return [float(cell > cells[15]) for cell in list_cells(table)]

    hints = {"up": hf.Monotonicity(["c"]), "down": hf.Monotonicity(decreasing=["c"])}
    report = hf.audit(predict_step, X, hints, samples=200)
    assert (report["up"].status, report["down"].status) == ("held", "violated")


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("kind", CELLS)
def test_audit_passes_the_given_types(kind, container):
    assert_audit_keeps_types(CONTAINERS[container]({"c": CELLS[kind], "town": ["Ayr", "Ely"] * 15}))


@pytest.mark.parametrize(
    "X",
    [
        create_frame(pd.period_range("2020-01", periods=30, freq="M")),
        pa.table(create_frame(pd.Categorical(range(30), ordered=True))),
    ],
    ids=["period", "ordered_dictionary"],
)
def test_audit_passes_periods_and_dictionaries(X):
    assert_audit_keeps_types(X)


def test_rounding_to_whole_days_is_not_reported_as_curvature():
    hint = hf.Convexity(["c"])
    X = create_frame(CELLS["date"])
    assert hf.audit(lambda table: [day.toordinal() for day in table["c"]], X, [hint]).ok
