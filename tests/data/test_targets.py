"""Targets and class labels are read correctly, or rejected with an error that names y."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import cross_val_predict

import hintfast as hf

X = np.linspace(-2, 2, 60)[:, np.newaxis]
IS_POSITIVE = X[:, 0] > 0
TEXT = np.where(IS_POSITIVE, "good", "bad").tolist()
NUMBERS = IS_POSITIVE.astype(int).tolist()


def create_classifier(*hints):
    return hf.HintClassifier(list(hints), effort=0.02, random_state=0)


@pytest.mark.parametrize(
    "y",
    [
        np.ma.masked_array(NUMBERS, np.arange(60) == 3),
        [None, *NUMBERS[1:]],
        [pd.NA, *NUMBERS[1:]],
        pd.array([None, *NUMBERS[1:]], "Int64"),
        pd.Series([None, *NUMBERS[1:]], dtype="category"),
        pd.DataFrame({"y": [None, *NUMBERS[1:]]}),
        pl.Series([None, *NUMBERS[1:]]),
        pa.array([None, *NUMBERS[1:]]),
        ["?", *map(str, NUMBERS[1:])],
        [np.nan, *TEXT[1:]],
        np.array([np.nan, *TEXT[1:]]),
        pd.Series([None, *TEXT[1:]]),
        [" ", *TEXT[1:]],
        ["BAD", *TEXT[1:]],
        [f"{x:.2f}".replace(".", ",") for x in X[:, 0]],
        pd.to_timedelta([None, *NUMBERS[1:]], "D"),
        pd.to_datetime(NUMBERS, unit="D"),
    ],
)
@pytest.mark.parametrize("estimator_type", [hf.HintRegressor, hf.CommitteeClassifier])
@pytest.mark.filterwarnings("ignore:A column-vector y")
def test_missing_or_misread_target_is_rejected(estimator_type, y):
    with pytest.raises(ValueError, match=r"\by\b"):
        estimator_type().fit(X, y)


@pytest.mark.parametrize("labels", [IS_POSITIVE, np.where(IS_POSITIVE, 7, 3)], ids=["bool", "int"])
def test_labels_of_dtype_object_are_accepted(labels):
    predicted = create_classifier().fit(X, labels.astype(object)).predict([[-2], [2]])
    assert_array_equal(predicted, labels[[0, -1]], strict=True)


@pytest.mark.parametrize("constant", [0.0, 0.1, -3e9])
def test_constant_target_beside_another_is_exact(constant):
    y = np.column_stack([np.sin(X[:, 0]), np.full(60, constant)])
    model = hf.HintRegressor(effort=0.02, random_state=0).fit(X, y)
    assert_array_equal(model.predict(3 * X)[:, 1], constant)


@pytest.mark.parametrize("y", [TEXT, np.where(IS_POSITIVE, 2, 1)], ids=["text", "one_and_two"])
def test_class_index_survives_relabelling(y):
    model = create_classifier(hf.Monotonicity(decreasing=[0], output=hf.ClassIndex(0)))
    probabilities = cross_val_predict(model, X, y, cv=2, method="predict_proba")
    assert probabilities[0, 0] > 0.7 > 0.3 > probabilities[-1, 0]


def test_class_index_is_saved_pickled_and_cloned(tmp_path):
    model = create_classifier(hf.Monotonicity([0], output=hf.ClassIndex(1))).fit(X, TEXT)
    hf.save(model, tmp_path / "model.npz")
    for copy in hf.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model)), clone(model):
        assert copy.hints[0].output == hf.ClassIndex(1)


def test_label_lost_by_relabelling_suggests_class_index():
    model = create_classifier(hf.Monotonicity([0], output="good"))
    with pytest.raises(ValueError, match=r"output=hintfast\.ClassIndex"):
        cross_val_predict(model, X, TEXT, cv=2, method="predict_proba")


def test_missing_output_lists_the_classes_without_suggesting_one():
    with pytest.raises(ValueError, match=r"\['bad', 'good'\]") as error:
        create_classifier(hf.Monotonicity([0])).fit(X, TEXT)
    assert str(error.value).count("good") == str(error.value).count("bad") == 1
