"""What every registered hint must provide. A new hint needs only an entry in `CASES`."""

import json
import pickle
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import hintfast as hf
from hintfast.hints.hard_constraints import supports_hard_constraint
from hintfast.hints.records import deserialize_hint, serialize_hint
from hintfast.hints.registry import HINT_TYPES, register_hint
from hintfast.hints.schema import Schema

X = np.random.default_rng(0).uniform(-1, 1, (300, 3))
SWAP = hf.Symmetry({0: 1, 1: 0})


@dataclass(frozen=True)
class Case:
    """A hint's constructor, and probabilities of three columns that satisfy and violate it."""

    create_hint: Callable[..., hf.Hint]
    satisfying: Callable
    violating: Callable
    is_marked_in_plots: bool = False
    has_label_test: bool = True


CASES = {
    "monotonicity": Case(
        lambda **options: hf.Monotonicity([0], [1], **options),
        lambda a, b, c: 0.5 + (a - b) / 5,
        lambda a, b, c: 0.5 - (a + b) / 5,
        is_marked_in_plots=True,
    ),
    "convexity": Case(
        lambda **options: hf.Convexity([0], [2], **options),
        lambda a, b, c: 0.5 + (a**2 - c**2) / 3,
        lambda a, b, c: 0.9 - a**2 / 2,
        is_marked_in_plots=True,
    ),
    "oddness": Case(
        lambda **options: hf.Oddness(hf.Symmetry(negate=[0]), **options),
        lambda a, b, c: 0.5 + a * b / 3,
        lambda a, b, c: 0.8 + a / 9,
    ),
    "invariance": Case(
        lambda **options: hf.Invariance(SWAP, hf.Symmetry(negate=[2]), **options),
        lambda a, b, c: 0.5 + (a + b) / 5,
        lambda a, b, c: 0.5 + (a - b + c) / 7,
    ),
    "approximation": Case(
        lambda **options: hf.Approximation(0.1, 0.6, **options),
        lambda a, b, c: 0.35 + a / 5,
        lambda a, b, c: 0.7 + a / 5,
        is_marked_in_plots=True,
    ),
    "binary": Case(
        hf.Binary,
        lambda a, b, c: 1.0 * (a > 0),
        lambda a, b, c: 0.5 + a / 3,
        has_label_test=False,
    ),
}


@pytest.fixture(params=HINT_TYPES)
def kind(request):
    return request.param


class FunctionClassifier:
    """A classifier that gives the class "b" the probability `function(*columns)`."""

    classes_ = np.array(["a", "b"])

    def __init__(self, function):
        self.function = function

    def predict_proba(self, rows):
        probabilities = self.function(*rows.T)
        return np.column_stack([1 - probabilities, probabilities])

    def predict(self, rows):
        return self.classes_[self.predict_proba(rows).argmax(axis=1)]


def audit_hint(model, hint, **options):
    (finding,) = hf.audit(model, X, [hint], samples=300, **options).values()
    return finding


def convert_to_json(record):
    return json.loads(json.dumps(record, allow_nan=False))


def test_every_registered_hint_is_public_and_has_a_case():
    assert HINT_TYPES.keys() == CASES.keys()
    for kind, hint_type in HINT_TYPES.items():
        assert getattr(hf, hint_type.__name__) is hint_type is type(CASES[kind].create_hint())


def test_spec_has_the_kind_weight_and_outputs(kind):
    spec = CASES[kind].create_hint(weight=0.5, output=1)._create_spec(Schema(3, 2, "sigmoid"))
    assert (spec.kind, spec.weight, spec.outputs.tolist()) == (kind, 0.5, [False, True])


def test_kernel_gradient_matches_finite_differences(kind):
    network = hf.Network([3, 5, 1], output="sigmoid", seed=0)
    network.parameters *= 3
    hf.check_hint(CASES[kind].create_hint(), network, X)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"name": "named", "weight": 0.5, "exact": False, "points": "data"},
        {"output": hf.ClassIndex(1), "points": hf.Box([0, 0, 0], [1, 1, 1])},
        {"output": ["p", ("q", 1), hf.ClassIndex(0)], "points": hf.Box({"a": 0}, {1: 2.5})},
    ],
    ids=["default", "options", "class index", "several outputs"],
)
def test_record_and_pickle_round_trip(kind, options):
    hint = CASES[kind].create_hint(**options)
    assert deserialize_hint(convert_to_json(serialize_hint("key", hint))) == hint
    assert pickle.loads(pickle.dumps(hint)) == hint


@pytest.mark.parametrize("points", [X, lambda n, rng: X[:n]], ids=["rows", "code"])
def test_rows_and_code_are_not_serialized(kind, points):
    record = serialize_hint("key", CASES[kind].create_hint(points=points))
    assert deserialize_hint(record) == hf.UnsavedHint(name="key")


def test_model_file_keeps_the_hint_and_its_guarantee(kind, tmp_path):
    case = CASES[kind]
    hint = case.create_hint()
    y = np.random.default_rng(0).random(len(X)) < case.satisfying(*X.T)
    model = hf.HintClassifier([hint], effort=0.01, random_state=0).fit(X, y)
    hf.save(model, tmp_path / "model.npz")
    loaded = hf.load(tmp_path / "model.npz")
    assert loaded.hints_ == {kind: hint}
    assert (audit_hint(loaded, hint).status == "guaranteed") == supports_hard_constraint(hint)


def test_audit_finds_a_planted_violation(kind):
    case = CASES[kind]
    for function, status in (case.satisfying, "held"), (case.violating, "violated"):
        assert (
            audit_hint(FunctionClassifier(function), case.create_hint(output="b")).status == status
        )


def test_hint_on_the_first_class_applies_to_the_complement(kind):
    case = CASES[kind]
    for function, status in (case.satisfying, "held"), (case.violating, "violated"):
        model = FunctionClassifier(lambda *columns, function=function: 1 - function(*columns))
        assert audit_hint(model, case.create_hint(output="a")).status == status


def test_labels_of_a_violating_function_contradict_the_hint(kind):
    case, rng = CASES[kind], np.random.default_rng(0)
    rows = rng.uniform(-1, 1, (3000, 3))
    for function, expected in (case.satisfying, False), (case.violating, case.has_label_test):
        y = np.where(rng.random(len(rows)) < function(*rows.T), "b", "a")
        report = hf.audit(FunctionClassifier(function), rows, case.create_hint(output="b"), y, 10)
        assert report[kind].contradicted is expected


def test_plot_marks_only_violations(kind):
    case = CASES[kind]
    for function, expected in (case.satisfying, False), (case.violating, case.is_marked_in_plots):
        hint, ax = case.create_hint(output="b"), Figure().subplots()
        hf.plot.response(FunctionClassifier(function), X, 0, [hint], ax, curves=3)
        labels = [text.get_text() for text in ax.get_legend().get_texts()]
        assert (f"violates {kind}" in labels) == expected


@pytest.mark.parametrize("name", [("a", 1), 2.5, pd.Timestamp("2020-01-01")], ids=str)
def test_column_name_of_any_type_survives_serialization(name):
    frame = pd.DataFrame(X, columns=pd.Index(["x", name, "z"], dtype=object))
    hint = deserialize_hint(convert_to_json(serialize_hint("key", hf.Monotonicity([name]))))
    report = hf.audit(lambda rows: -rows.iloc[:, 1], frame, [hint], samples=20)
    assert report["monotonicity"].violated_columns == (name,)
    assert convert_to_json(report.to_dict())["monotonicity"]["violated_columns"] == [str(name)]


def test_unknown_kind_raises():
    record = serialize_hint("key", hf.Invariance(SWAP))
    with pytest.raises(ValueError, match="hint is of the unknown kind 'slope'"):
        deserialize_hint(record | {"kind": "slope"})
    with pytest.raises(ValueError, match="transform is of the unknown kind 'shear'"):
        deserialize_hint(record | {"transforms": [{"kind": "shear"}]})


def test_kind_cannot_be_registered_twice():
    with pytest.raises(ValueError, match="'binary' is already registered"):
        register_hint(type("Duplicate", (hf.Binary,), {}))
