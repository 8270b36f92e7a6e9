"""The class, output and units to which an estimator applies each hint."""

import numpy as np
import pandas as pd
import pytest

import hintfast as hf
from hintfast.estimators.members import configs
from hintfast.estimators.search import budget
from tests.estimators.factories import make_classifier, make_regressor, make_table


def test_label_conflict_is_tested_for_named_class():
    X, y = make_table()
    labels = np.where(y > 0, "spam", "ham")
    make_classifier(hf.Monotonicity([], [0], output="ham"), effort=0.01).fit(X, labels)
    with pytest.warns(UserWarning, match="contradict") as caught:
        make_classifier(hf.Monotonicity([0], output="ham"), effort=0.01).fit(X, labels)
    assert caught[0].filename == __file__


@pytest.mark.parametrize("labels", [[False, True], [0, 1], [-1, 1], [0.0, 1.0]], ids=str)
def test_default_output_is_positive_class_of_standard_labels(labels):
    X, y = make_table()
    model = make_classifier(hf.Monotonicity([0]), effort=0.02).fit(X, np.take(labels, y > 0))
    assert model.predict([[-9, 0, 0], [9, 0, 0]]).tolist() == labels


@pytest.mark.parametrize("labels", [["no", "yes"], [1, 2]], ids=str)
def test_nonstandard_labels_require_output(labels):
    X, y = make_table()
    with pytest.raises(ValueError, match="which of the classes"):
        make_classifier(hf.Monotonicity([0])).fit(X, np.take(labels, y > 0))


@pytest.mark.parametrize("make_model", [make_regressor, make_classifier])
def test_virtual_examples_have_sign_of_symmetry(make_model, monkeypatch):
    monkeypatch.setattr(budget, "select_configs", lambda *_: (configs.SMOOTH,))
    X = np.random.default_rng(0).normal(size=(1000, 3))
    y = X[:, 0] - X[:, 1] + 0.3 * X[:, 2]
    y, is_training = (y if make_model is make_regressor else y > 0), y > -0.3
    model = make_model(hf.Oddness(hf.Symmetry({0: 1, 1: 0}, negate=[2])))
    assert model.fit(X[is_training], y[is_training]).score(X[~is_training], y[~is_training]) > 0.97


def test_soft_oddness_extrapolates():
    x = np.linspace(0, 2, 50)[:, None]
    model = make_regressor(hf.Oddness(exact=False)).fit(x, 100 * np.sin(x[:, 0]))
    assert model.guaranteed_ == ()
    assert model.predict([[-1]]) == pytest.approx(-84, abs=5)


@pytest.mark.filterwarnings("ignore:The labels contradict")
@pytest.mark.parametrize("labels", [["a", "b"], ["b", "a"], ["a", "b", "c"]], ids=str)
def test_soft_monotonicity_applies_to_named_class(labels):
    X, y = make_table(noise=0)
    classes = np.take(labels, np.digitize(y, [0, 1][: len(labels) - 1]))
    hint, shifted = hf.Monotonicity([1], output=labels[-1], exact=False), X + np.array([0, 0.5, 0])

    def compute_max_decrease(model):
        change = model.fit(X, classes).predict_proba(X) - model.predict_proba(shifted)
        return change[:, model.classes_ == labels[-1]].max()

    assert (
        compute_max_decrease(make_classifier(hint)) < compute_max_decrease(make_classifier()) * 0.6
    )


def test_history_is_in_target_units():
    X, y = make_table()
    hint, schedule = hf.Invariance(hf.Shift([2], (-1, 1))), hf.WeightedRotation([3, 1])
    small, large = (
        make_regressor(hint, schedule=schedule).fit(X, y * s).history_ for s in (1, 1024)
    )
    assert small.visits["examples"] == pytest.approx(3 * small.visits["invariance"], abs=3)
    for name in "examples", "invariance":
        np.testing.assert_allclose(large.errors[name], small.errors[name] * 1024**2)


class Anchor(hf.Hint):
    """Requires the output `value` on rows whose first column is 'Lima'."""

    def __init__(self, value, **options):
        super().__init__(**options)
        self.value = value

    def sample(self, n, rng, X):
        rows = X[rng.integers(len(X), size=n)]
        rows[:, 0] = "Lima"
        return (rows,)

    def error(self, g):
        return hf.kernels.examples(g, np.full_like(g, self.value))


def test_custom_hint_receives_category_labels_and_target_units():
    X, y = make_table()
    cities = pd.Categorical(["Oslo"] * 200, ["Lima", "Oslo"], ordered=True)
    frame = pd.DataFrame({"city": cities, "x": X[:, 0]})
    frame.loc[0, "city"] = "Lima"
    lima, weights = frame.assign(city="Lima"), np.where(frame.city == "Lima", 1e-3, 1)
    model = make_regressor(Anchor(1200, output=1), hf.Monotonicity(["x"], output=0), effort=0.02)
    model.fit(frame, np.column_stack([y, 1000 + 100 * y]), weights)
    assert model.predict(lima)[:, 1].mean() == pytest.approx(1200, abs=30)
    model = make_classifier(Anchor(0.9, output="no"), effort=0.02)
    model.fit(frame, np.where(y > 0, "yes", "no"), weights)
    assert model.predict_proba(lima)[:, 0].mean() == pytest.approx(0.9, abs=0.1)
    with pytest.raises(ValueError, match=r"'anchor'.*different hard constraints"):
        make_regressor(Anchor(0), hf.Monotonicity(["x"], output=0)).fit(
            frame, np.column_stack([y, y])
        )


def test_examples_and_per_row_bounds_are_in_target_units():
    x = np.linspace(0, 1, 50)[:, None]
    hints = hf.Examples([[3]], [400]), hf.Approximation([900], [950], points=[[-2]])
    models = [make_regressor(*hints, random_state=s).fit(x, 500 + 100 * x[:, 0]) for s in range(4)]
    for model in models:
        assert model.predict([[3]]) == pytest.approx(400, abs=15)
        assert 885 < model.predict([[-2]]) < 965
    assert np.mean([model.predict([[0.5]]) for model in models]) == pytest.approx(550, abs=15)
