"""Exported C reads labels, and averages unknown categories, as Python does."""

import math
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hintfast as hf
from hintfast.data.columns import ColumnSpec, normalize_label
from hintfast.export.label_tables import CODE_POINT_LIMIT
from tests.c.exported import Exported
from tests.export.test_export import (
    UNOPTIMIZED,
    assert_close,
    assert_jacobian_matches_finite_differences,
    encode_rows,
)

LABELS = (
    *("yes", "Straße", "İzmir", "ΟΔΟΣ", "new york", "𐐀", "ﬁn", "2020-01-01", "b'raw'"),
    *("AA", "Aa", "aa", "pad", "pad ", "café", "nai\u0308ve"),
)


def export_with_categories(directory, categories):
    """Export a model of one column, whose stored labels are then replaced by `categories`."""
    model = hf.CommitteeClassifier(members=1, epochs=1).fit([["a"], ["b"]] * 2, [0, 1] * 2)
    model.predictor_ = replace(model.predictor_, columns=(ColumnSpec("label", categories),))
    return model, Exported(model, directory, UNOPTIMIZED)


@pytest.fixture(scope="module")
def label_model(tmp_path_factory):
    return export_with_categories(tmp_path_factory.mktemp("labels"), LABELS)


@pytest.mark.parametrize(
    ("spelling", "label"),
    [
        *((label, label) for label in LABELS),
        (" YES\t", "yes"),
        ("\u00a0yes\u3000", "yes"),
        ("STRASSE", "Straße"),
        ("i\u0307zmir", "İzmir"),
        ("οδος", "ΟΔΟΣ"),
        ("NEW YOR\u212a", "new york"),
        ("𐐨", "𐐀"),
        ("FIN", "ﬁn"),
        (" Aa ", "Aa"),
        ("2020-01-01 00:00:00", "2020-01-01"),
        ("raw", "b'raw'"),
    ],
)
def test_spelling_gives_its_category(label_model, spelling, label):
    assert label_model[1].code(0, spelling) == LABELS.index(label)


def test_unknown_blank_and_ambiguous_labels(label_model):
    _, exported = label_model
    assert {exported.code(0, label) for label in ("ye", "yess", "newyork", "izmir", "~")} == {-1}
    assert np.isnan([exported.code(0, label) for label in ("", " \n", "\u2003")]).all()
    assert exported.code(0, "aA") == exported.code(0, " pad") == math.inf
    assert exported.code(0, "CAFE\u0301") == exported.code(0, "na\u00efve") == math.inf
    assert np.isnan(exported.predict([[math.inf]])).all()
    assert math.isnan(exported.library.model_code(0, None))
    for invalid_utf8 in b"\xff", b"yes\xc3", b"\x80yes", b"\xf0" + b"\x80" * 9:
        assert exported.library.model_code(0, invalid_utf8) == -1


@given(
    st.text(" \t\u00a0\u2028x", max_size=2),
    st.sampled_from(LABELS),
    st.sampled_from([str, str.upper, str.lower, str.swapcase, str.title, lambda text: text[1:]]),
    st.sampled_from(["", " ", "\r\n", "s", " 00:00:00"]),
)
def test_code_matches_python(label_model, prefix, label, change_case, suffix):
    model, exported = label_model
    spelling = prefix + change_case(label) + suffix
    try:
        expected = model.predictor_.encode_rows(pd.DataFrame({"label": [spelling]})).item()
    except ValueError:
        expected = math.inf
    np.testing.assert_equal(exported.code(0, spelling), expected)


def test_normalization_changes_no_character_past_the_code_point_limit():
    text = "".join(map(chr, range(CODE_POINT_LIMIT, sys.maxunicode + 1)))
    assert normalize_label(text) == text
    assert len(text.split()) == 1


def test_numbers_are_looked_up_by_their_text(tmp_path):
    _, exported = export_with_categories(tmp_path, (2**63 + 1, 2.0, 0.1 + 0.2, True))
    spellings = [str(2**63 + 1), "2", "2.0", "0.3", "0.30000000000000004", "true", "3"]
    assert [exported.code(0, text) for text in spellings] == [0, 1, 1, 2, 2, 3, -1]


def test_column_without_stored_categories_knows_no_label(tmp_path):
    _, exported = export_with_categories(tmp_path, ())
    assert exported.code(0, "a") == -1
    assert np.isfinite(exported.predict([[-1]])).all()


def test_hundred_thousand_labels_take_linear_space(tmp_path):
    labels = tuple(f"Shop {index}" for index in range(100_000))
    _, exported = export_with_categories(tmp_path, labels)
    assert [exported.code(0, label.upper()) for label in labels] == list(range(len(labels)))
    assert exported.header.stat().st_size < 3000
    assert (tmp_path / "model.c").stat().st_size < 40 * len(labels)


def test_unknown_categories_in_several_columns_match_python(tmp_path, rng):
    def make_table(row_count):
        home, away = rng.choice(list("abc"), (2, row_count), p=[0.6, 0.3, 0.1])
        shop = [f"s{index}" for index in rng.integers(40, size=row_count)]
        return pd.DataFrame(
            {"x": rng.normal(size=row_count), "home": home, "away": away, "shop": shop}
        )

    X = make_table(1500)
    y = X["x"] * (X["home"] == X["away"]) + X["shop"].str[1:].astype(int) % 3
    hint = hf.Invariance(hf.Symmetry({"home": "away", "away": "home"}))
    model = hf.HintRegressor([hint], effort=0.1, random_state=0).fit(X, y)
    assert len(model.predictor_.columns[3].categories) == 40
    exported, X = Exported(model, tmp_path), make_table(200)
    for name in "home", "away", "shop":
        X.loc[rng.random(len(X)) < 0.5, name] = "unseen"
    rows = encode_rows(exported, X)
    assert_close(exported.predict(rows), model.predict(X))
    assert_jacobian_matches_finite_differences(exported, rows, [0])


def test_embedding_column_matches_python(tmp_path, rng):
    shops, x = rng.integers(600, size=4000), rng.normal(size=4000)
    X = pd.DataFrame({"x": x, "shop": [f"s{shop}" for shop in shops]})
    X.loc[:100, "shop"] = None
    model = hf.HintRegressor(effort=0.05, random_state=0).fit(X, rng.normal(size=600)[shops] + x)
    assert model.predictor_.networks[0].network.options.encoding.embedding_offsets is not None
    exported, X = Exported(model, tmp_path), X[:600].copy()
    X.loc[400:, "shop"] = "unseen"
    rows = encode_rows(exported, X)
    assert_close(exported.predict(rows), model.predict(X))
    assert_jacobian_matches_finite_differences(exported, rows, [0])
    assert not exported.jacobian(rows)[:, :, 1].any()
