"""Which categories are stored, and which codes their labels get."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy import nan
from numpy.testing import assert_array_equal

from hintfast.data import categories
from hintfast.data.reader import TableReader


def create_reader(cells):
    return TableReader(pd.DataFrame({"c": cells}))


def infer_columns(cells):
    return create_reader(cells).infer_columns()


def encode_cells(cells, columns):
    return create_reader(cells).encode_rows(columns)[:, 0]


def create_ranks(cells, order=None):
    return pd.Categorical(cells, cells if order is None else order, ordered=True)


@given(st.lists(st.sampled_from([None, *(f"shop {letter}" for letter in "abcdefg")]), min_size=1))
def test_codes_match_a_direct_count(cells):
    stored = sorted({cell for cell in cells if cell and cells.count(cell) > 1})
    expected = [nan if c is None else stored.index(c) if c in stored else -1 for c in cells]
    frames = pd.DataFrame({"c": cells}), pl.DataFrame({"c": cells}), pa.table({"c": cells})
    for frame in (*frames, [{"c": cell} for cell in cells]):
        reader = TableReader(frame)
        assert_array_equal(reader.encode_rows(reader.infer_columns())[:, 0], expected)


def test_rows_of_weight_0_do_not_count():
    (column,) = create_reader(["a", "a", "b", "b"]).infer_columns(np.arange(3))
    assert column.categories == ("a",)


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize(("declared_count", "stored_count"), [(32, 32), (33, 1)])
def test_declared_categories_are_stored_up_to_32(ordered, declared_count, stored_count):
    (column,) = infer_columns(pd.Categorical([0, 0, 1], range(declared_count), ordered))
    assert column.categories == tuple(range(stored_count))


def test_many_categories_are_all_stored():
    labels = [f"shop {index:06}" for index in range(100_000)]
    assert_array_equal(encode_cells(labels, infer_columns(labels * 2)), np.arange(100_000))


def test_category_limit_is_enforced(monkeypatch):
    monkeypatch.setattr(categories, "MAX_CATEGORIES", 2)
    with pytest.raises(ValueError, match=r"column 'c'.*3 categories.*limit is 2"):
        infer_columns(list("aabbcc"))


def test_spellings_are_merged_and_matched():
    columns = infer_columns(["yes", "yes", "Yes ", "YES", "no", " No", " ", ""])
    assert columns[0].categories == ("No", "yes")
    encoded = encode_cells(["yEs", "\tno", "maybe", " ", None], columns)
    assert_array_equal(encoded, [1, 0, -1, nan, nan])


@pytest.mark.parametrize(
    ("cells", "ambiguous"),
    [
        (["AA", "Aa"] * 2, "aa"),
        (["aAb", "aaB"] * 2, "aab"),
        (pd.Categorical(["YES", "yes"]), "Yes"),
    ],
    ids=["short", "irregular_case", "declared"],
)
def test_case_sensitive_codes_stay_distinct(cells, ambiguous):
    columns = infer_columns(cells)
    assert_array_equal(encode_cells(cells[:2], columns), [0, 1])
    with pytest.raises(ValueError, match=r"column 'c'.*matches each of"):
        encode_cells([ambiguous], columns)


@pytest.mark.parametrize(
    ("training", "cells", "expected"),
    [
        ([1, 2], [2.0, nan, 7.0], [1, nan, -1]),
        ([1, 2], ["2", "1"], [1, 0]),
        (["1", "2", "5+"], [2, 1], [1, 0]),
        ([False, True], ["True", "false"], [1, 0]),
        ([False, True], [1, 0], [1, 0]),
        ([0.1, 0.2], np.float32([0.2, 0.1]), [1, 0]),
        (pd.to_datetime(["2024-01-01", "2024-01-02"]), ["2024-01-02"], [1]),
    ],
)
def test_labels_match_across_types(training, cells, expected):
    assert_array_equal(encode_cells(cells, infer_columns(pd.Categorical(training))), expected)


@pytest.mark.parametrize(
    ("training", "cells"),
    [
        (["02134", "10001"], [2134]),
        (["no", "yes"], [True]),
        ([1, 2], ["2.0"]),
        ([2**53], [2.0**53]),
    ],
)
def test_label_of_another_type_is_not_read_as_unknown(training, cells):
    with pytest.raises(ValueError, match="column 'c'"):
        encode_cells(cells, infer_columns(pd.Categorical(training)))


@pytest.mark.parametrize(
    "create_frame",
    [
        lambda cells: pd.DataFrame({"c": pd.array(cells, "Int64")}),
        lambda cells: pd.DataFrame({"c": pd.array(cells, "int64[pyarrow]")}),
        lambda cells: pd.DataFrame({"c": pd.Categorical(pd.array(cells, "Int64"))}),
        lambda cells: pl.DataFrame({"c": cells}),
        lambda cells: pa.table({"c": cells}),
        lambda cells: [[cell] for cell in cells],
    ],
    ids=["nullable", "arrow_dtype", "category", "polars", "arrow", "list"],
)
def test_large_integer_categories_beside_a_null_are_exact(create_frame):
    labels = [2**53, 2**53 + 1]
    rows = TableReader(create_frame([*labels, None])).encode_rows(
        infer_columns(pd.Categorical(labels))
    )
    assert_array_equal(rows[:, 0], [0, 1, nan])


def test_other_unicode_form_is_not_read_as_unknown():
    with pytest.raises(ValueError, match=r"column 'c'.*normalize\('NFC'\)"):
        encode_cells(["Ko\u0308ln"], infer_columns(["K\xf6ln"] * 2))


def test_new_ranks_follow_the_given_order():
    columns = infer_columns(create_ranks(["S", "L"]))
    assert_array_equal(
        encode_cells(create_ranks(["XS", "S", "M", "L", "XL"]), columns), [0, 0, 0.5, 1, 1]
    )
    assert_array_equal(encode_cells(["l", None], columns), [1, nan])


@pytest.mark.parametrize(
    "cells",
    [["XL"], create_ranks(["XL"]), create_ranks(["S", "XL"]), create_ranks(["L", "S"])],
    ids=["no_order", "no_neighbour", "missing_neighbour", "reversed"],
)
def test_undefined_or_changed_rank_is_rejected(cells):
    with pytest.raises(ValueError, match=r"column 'c'.*order"):
        encode_cells(cells, infer_columns(create_ranks(["S", "M", "L"])))


def test_unstored_training_rank_is_interpolated():
    cells = create_ranks([10, 10, 15, 30, 30], range(40))
    assert_array_equal(encode_cells(cells, infer_columns(cells)), [0, 0, 0.25, 1, 1])


def test_ordered_arrow_dictionary_is_read_as_ranks():
    reader = TableReader(pa.table(pd.DataFrame({"c": create_ranks(["L", None, "S"], ["S", "L"])})))
    (column,) = columns = reader.infer_columns()
    assert (column.categories, column.ordered) == (("S", "L"), True)
    assert_array_equal(reader.encode_rows(columns)[:, 0], [1, nan, 0])


def test_extension_appends_repeated_categories():
    columns = infer_columns(["van", "van"])
    extended = create_reader(["VAN", "VAN", "rail", "barge", "barge"]).extend_columns(columns)
    assert extended[0].categories == ("van", "barge")
    extended = create_reader(["van", "van"]).extend_columns(infer_columns([nan, nan]))
    assert extended == columns
