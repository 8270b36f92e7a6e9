"""Numbers and dates held as text are rejected, and real categories are not."""

import io

import numpy as np
import pandas as pd
import pytest

import hintfast as hf
from hintfast.data.reader import TableReader

ROW_COUNT = 400
RNG = np.random.default_rng(0)
AMOUNTS = RNG.uniform(20, 9000, ROW_COUNT).round(2)
DATES = pd.Timestamp("2015-01-01") + pd.to_timedelta(RNG.integers(3 * 10**8, size=ROW_COUNT), "s")


def infer_column(cells, dtype=None):
    frame = pd.DataFrame({"x": 1.0, "value": pd.Series(list(cells), dtype=dtype)})
    return TableReader(frame).infer_columns()[1]


def repeat_labels(labels):
    return np.resize(list(labels), 20 * len(labels)).tolist()


@pytest.mark.parametrize("stray", ["?", "n/a", "-", " ", "unknown", "#DIV/0!", "12O"])
@pytest.mark.parametrize(
    "numbers", [AMOUNTS, RNG.integers(18, 90, ROW_COUNT), RNG.integers(1950, 2020, ROW_COUNT)]
)
@pytest.mark.parametrize("convert", [str, np.generic.item], ids=["text", "objects"])
def test_stray_cell_among_numbers_is_named(stray, numbers, convert):
    cells = list(map(convert, numbers))
    cells[5] = stray
    with pytest.raises(ValueError, match=r"column 'value'.*pd\.to_numeric.*'category'") as error:
        infer_column(cells, object)
    assert f"row 5 is {stray!r}" in str(error.value)


@pytest.mark.parametrize(
    "template",
    [
        *("{}", " {:9.2f} ", "{:,.2f}", "${:,.2f}", "{:.2f} €", "EUR {:.0f}", "{:.1f}%"),
        *("{:.1f} kg", "{:.0f}m²", "{:.0f} sq ft", "({:.2f})", "−{:.2f}", "{:.3e}", "{:09.2f}"),
        *("'{:.2f}", "<{:.1f}", "{:.0f}"),
    ],
)
@pytest.mark.parametrize("separators", [",.", ".,", " ,", "'.", "\u202f,"])
def test_formatted_numbers_are_rejected(template, separators):
    table = str.maketrans(",.", separators)
    with pytest.raises(ValueError, match=r"column 'value' of X: found numbers held as text"):
        infer_column(template.format(amount).translate(table) for amount in AMOUNTS)


@pytest.mark.parametrize(
    "template",
    [
        *("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d.%m.%y", "%Y%m%d", "%d-%b-%y"),
        *("%B %d, %Y", "%d %B %Y", "%a, %d %b %Y %H:%M:%S GMT", "%a %b %d %H:%M:%S %Y"),
        *("%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%d %H:%M:%S.%f+02:00", "%m/%d/%Y %I:%M %p", "%H:%M"),
        *("%Y-%m", "%b %Y", "%G-W%V", "%Y年%m月%d日", "%d days %H:%M:%S", "%Hh %Mm"),
    ],
)
def test_dates_and_times_as_text_are_rejected(template):
    with pytest.raises(ValueError, match=r"column 'value'.*row 0 is.*pd\.to_datetime"):
        infer_column(DATES.strftime(template))


@pytest.mark.parametrize(
    "labels",
    [
        ["1", "2", "3"],
        ["1", "2", "3", "4", "5+"],
        ["1", "2", "3", "4", "5", "other"],
        ["18-25", "26-35", "36-50", "51+"],
        ["36 months", "60 months"],
        ["1.0", "1.1", "2.0"],
        ["+", "-", "?"],
        ["08:00", "12:00", "18:00"],
        ["Jan", "Feb", "Mar"],
        [f"{code:05}" for code in range(1001, 99_000, 997)] + ["?"],
        [str(code) for code in range(10_001, 99_000, 997)],
        [str(shop) for shop in range(1, 300)],
        [f"{letter}{number}" for letter in "ABC" for number in range(30)],
        [f"{number}{letter}" for letter in "ABCDEF" for number in range(30)],
        [f"1.{minor}.{patch}" for minor in range(9) for patch in range(9)],
        [f"{number} {street} St" for number in range(20) for street in ("Elm", "Oak", "Ash")],
    ],
    ids=lambda labels: f"{labels[0]} to {labels[-1]}",
)
def test_real_categories_are_kept(labels):
    assert infer_column(repeat_labels(labels)).categories == tuple(sorted(labels))


def test_category_dtype_overrides_the_checks():
    codes = [f"{code / 10:.1f}" for code in range(2500, 2600)]
    with pytest.raises(ValueError, match="cast it to 'category'"):
        infer_column(repeat_labels(codes))
    assert infer_column(repeat_labels(codes), "category").categories == tuple(codes)


@pytest.mark.parametrize("cells", [["?", *map(str, AMOUNTS[1:])], DATES.strftime("%Y-%m-%d")])
def test_accidental_category_dtype_is_rejected(cells):
    with pytest.raises(ValueError, match=r"column 'value'.*held as categories"):
        infer_column(cells, "category")


def create_csv(separator=","):
    frame = pd.DataFrame({"town": RNG.choice(["Ayr", "Ely"], ROW_COUNT), "area": AMOUNTS})
    return frame.to_csv(index=False, sep=separator)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (create_csv(";"), "sep=';'"),
        (create_csv(";").replace(".", ","), "sep=';'"),
        (create_csv("\t"), r"sep='\\t'"),
        (create_csv("|"), r"sep='\|'"),
        (create_csv(" "), "sep=' '"),
        ("Sales report,\n" + create_csv(), "title above the header"),
        (create_csv() + create_csv(), f"Row {ROW_COUNT} of X repeats the header"),
    ],
    ids=["semicolon", "decimal_comma", "tab", "pipe", "space", "title", "repeated_header"],
)
def test_wrongly_parsed_csv_is_rejected(text, message):
    frame = pd.read_csv(io.StringIO(text))
    with pytest.raises(ValueError, match=message):
        hf.HintRegressor().fit(frame, np.arange(len(frame)))
