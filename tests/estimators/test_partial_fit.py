"""`partial_fit` against known functions, and against a fit on all the rows."""

import copy
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from threadpoolctl import threadpool_limits

import hintfast as hf
from hintfast.estimators.incremental import update
from tests.fixtures import write_pickles

EFFORT = 0.15
FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def make_regressor(*hints, **parameters):
    return hf.HintRegressor(list(hints), **{"effort": EFFORT, "random_state": 0} | parameters)


def make_classifier(*hints):
    return hf.HintClassifier(list(hints), effort=EFFORT, random_state=0)


def stream_rows(model, X, y, chunk_size, **arguments):
    for start in range(0, len(X), chunk_size):
        model.partial_fit(X[start : start + chunk_size], y[start : start + chunk_size], **arguments)
    return model


def compute_mse(model, X, expected):
    return np.mean((model.predict(X) - np.asarray(expected)) ** 2)


def compute_kl_divergence(model, X, expected):
    return np.mean(np.sum(expected * np.log(expected / model.predict_proba(X)), axis=1))


def draw_classes(rng, probabilities):
    return np.sum(rng.random((len(probabilities), 1)) > probabilities.cumsum(axis=1), axis=1)


def make_regression(rng, row_count, noise=0.3):
    X = rng.uniform(-2, 2, (row_count, 3))
    truth = np.cos(2 * X[:, 0]) + X[:, 1] * np.tanh(X[:, 2])
    return X, truth + rng.normal(0, noise, row_count), truth


# Convergence


@pytest.mark.parametrize("chunk_size", [7, 100, 1500])
def test_stream_approaches_fit_on_all_rows(rng, chunk_size):
    (X, y, _), (X_test, _, truth) = make_regression(rng, 1600), make_regression(rng, 2000)
    model = make_regressor().fit(X[:100], y[:100])
    initial = compute_mse(model, X_test, truth)
    reference = compute_mse(make_regressor().fit(X, y), X_test, truth)
    final = compute_mse(stream_rows(model, X[100:], y[100:], chunk_size), X_test, truth)
    assert final < reference + 0.15 * (initial - reference)


def test_stream_of_single_rows_learns_from_first_row_on(rng):
    X = rng.normal([50, 0], [10, 1e-3], (1400, 2))
    truth = 3 * X[:, 0] + 2e4 * np.abs(X[:, 1])
    model = stream_rows(make_regressor(), X[:400], truth[:400] + rng.normal(0, 3, 400), 1)
    assert model.score(X[400:], truth[400:]) > 0.95


@pytest.mark.parametrize("noise", [0, 2])
@pytest.mark.parametrize("chunk_size", [20, 700])
def test_rows_from_same_source_do_not_damage_regressor(rng, noise, chunk_size):
    (X, y, _), (X_test, _, truth) = make_regression(rng, 2200, noise), make_regression(rng, 2000)
    model = make_regressor().fit(X[:800], y[:800])
    initial = compute_mse(model, X_test, truth)
    for start in range(800, 2200, 700):
        stream_rows(model, X[start : start + 700], y[start : start + 700], chunk_size)
        assert compute_mse(model, X_test, truth) < 1.1 * initial


@pytest.mark.parametrize("class_count", [2, 4])
def test_small_chunks_keep_rare_class(rng, class_count):
    X = rng.normal(size=(7000, 4))
    expected = softmax(X[:, :class_count] - 4 * np.eye(class_count)[-1], axis=1)
    y = draw_classes(rng, expected)
    model = make_classifier().fit(X[:3000], y[:3000])
    initial = compute_kl_divergence(model, X[4000:], expected[4000:])
    stream_rows(model, X[3000:3050], y[3000:3050], 1)
    stream_rows(model, X[3050:4000], y[3050:4000], 25)
    assert compute_kl_divergence(model, X[4000:], expected[4000:]) < initial + 1e-3
    frequency = model.predict_proba(X[4000:])[:, -1].mean()
    assert frequency == pytest.approx(np.mean(y[:4000] == class_count - 1), rel=0.2)


@pytest.mark.parametrize("chunk_size", [40, 300])
def test_stream_sorted_by_class_is_learned(rng, chunk_size):
    X = rng.normal(size=(3200, 3))
    expected = softmax(2 * X, axis=1)
    y = draw_classes(rng, expected)
    order = np.argsort(y[:1200], kind="stable")
    model = stream_rows(make_classifier(), X[order], y[order], chunk_size, classes=[0, 1, 2])
    assert compute_kl_divergence(model, X[1200:], expected[1200:]) < 0.1  # 0.5 without inputs


def test_stream_sorted_by_column_keeps_early_range(rng):
    (X, y, _), (X_test, _, truth) = make_regression(rng, 2000), make_regression(rng, 2000)
    order = np.argsort(X[:, 0])
    assert stream_rows(make_regressor(), X[order], y[order], 100).score(X_test, truth) > 0.93


def test_several_targets_with_different_constraints(rng):
    X = rng.uniform(-2, 2, (2000, 2))
    truth = np.column_stack([X[:, 0] ** 3, 1e3 * np.sin(2 * X[:, 1]), X[:, 0] * X[:, 1]])
    y = truth + rng.normal(0, 0.2, truth.shape) * truth.std(axis=0)
    model = make_regressor(hf.Monotonicity([0], output=0)).fit(X[:30], y[:30])
    predictions = stream_rows(model, X[30:1000], y[30:1000], 40).predict(X[1000:])
    assert (np.mean((predictions - truth[1000:]) ** 2, axis=0) < 0.03 * truth.var(axis=0)).all()


@pytest.mark.parametrize("unit", [1, 1e-200])
@pytest.mark.parametrize("weight", [0.25, 1, 4])
def test_weights_are_comparable_between_calls(rng, weight, unit):
    X = rng.normal(size=(800, 2))
    model = make_regressor().fit(X[:400], X[:400, 0], sample_weight=np.full(400, unit))
    stream_rows(model, X[400:], X[400:, 0] + 1, 50, sample_weight=np.full(50, weight * unit))
    assert np.mean(model.predict(X) - X[:, 0]) == pytest.approx(weight / (1 + weight), abs=0.03)


@pytest.mark.parametrize("row_count", [30, 300])
def test_rows_of_weight_zero_have_no_effect(rng, row_count):
    X, y, _ = make_regression(rng, 200 + 2 * row_count)
    first = make_regressor().fit(X[:200], y[:200])
    second, is_kept = copy.deepcopy(first), np.arange(2 * row_count) % 2 == 0
    first.partial_fit(X[200:][is_kept], y[200:][is_kept])
    second.partial_fit(np.where(is_kept[:, np.newaxis], X[200:], np.nan), y[200:], 1.0 * is_kept)
    np.testing.assert_array_equal(first.predict(X), second.predict(X))


# Unrepresentative first chunks


@pytest.mark.parametrize("chunk_size", [25, 400])
@pytest.mark.parametrize(
    "defect",
    ["declared", "undeclared", "no_numbers", "no_labels", "constant", "narrow", "complete", "flat"],
)
def test_unrepresentative_first_chunk_is_overcome(rng, defect, chunk_size):
    x, kind = rng.normal(size=2600), rng.choice(list("abcd"), 2600).astype(object)
    x[200:][rng.random(2400) < 0.1] = np.nan
    if defect != "complete":
        x[:20] = np.nan
    if defect in ("declared", "undeclared"):
        kind[:200] = rng.choice(list("ab"), 200)
    x[:200] = {"constant": 0.5, "narrow": 1e-3 * x[:200]}.get(defect, x[:200])
    y = np.nan_to_num(2 * np.abs(x), nan=-3) + pd.Series(kind).map(
        {"a": 0, "b": 1, "c": 3, "d": -3}
    )
    y[:200] *= defect != "flat"
    x[:200] += np.nan if defect == "no_numbers" else 0
    kind[:200] = None if defect == "no_labels" else kind[:200]
    X = pd.DataFrame({"x": x, "kind": pd.Categorical(kind) if defect == "declared" else kind})
    model = make_regressor().partial_fit(X[:200], y[:200])
    assert stream_rows(model, X[200:1800], y[200:1800], chunk_size).score(X[1800:], y[1800:]) > 0.9


def test_new_category_is_stored_once_it_occurs_twice_in_one_call(rng):
    X = pd.DataFrame({"x": rng.normal(size=500), "kind": rng.choice(list("ab"), 500)})
    y = X["x"] + (X["kind"] == "b")
    model = make_regressor().fit(X, y)
    model.partial_fit(pd.DataFrame({"x": [0, 0, 1], "kind": ["once", "twice", "twice"]}), [0, 0, 1])
    column = model.predictor_.columns[1]
    assert column.categories == ("a", "b", "twice")
    assert column.category_weights == pytest.approx([*X["kind"].value_counts().sort_index(), 2])
    assert compute_mse(model, X, y) < 1e-3


def test_identifiers_are_not_stored(rng):
    people = np.array([f"person{index}@example.org" for index in range(700)]).repeat(2)
    X = pd.DataFrame({"x": rng.normal(size=1400), "person": people})
    model = stream_rows(make_regressor(), X, X["x"] + rng.normal(0, 0.3, 1400), 20)
    assert b"@example.org" not in pickle.dumps(model)


def test_embedded_categories_go_on_learning(rng):
    effects = rng.normal(size=500)
    shops = np.concatenate([rng.integers(400, size=3000), rng.integers(500, size=4800)])
    X = pd.DataFrame({"shop": [f"s{shop}" for shop in shops], "x": rng.normal(size=7800)})
    truth = effects[shops] + X["x"]
    y, is_new = truth + rng.normal(0, 0.7, 7800), shops[5800:] >= 400
    model, X_test, expected = make_regressor().fit(X[:3000], y[:3000]), X[5800:], truth[5800:]
    initial = compute_mse(model, X_test[~is_new], expected[~is_new])
    stream_rows(model, X[3000:5800], y[3000:5800], 700)
    assert compute_mse(model, X_test[~is_new], expected[~is_new]) < 0.75 * initial
    assert compute_mse(model, X_test[is_new], expected[is_new]) < 0.4 * effects[400:].var()


# Hints


@pytest.mark.parametrize("chunk_size", [5, 250])
def test_hard_constraints_hold_against_contradicting_rows(rng, chunk_size):
    X = rng.normal(size=(700, 3))
    hints = hf.Monotonicity([0]), hf.Oddness(), hf.Approximation(-2, 2)
    model = make_regressor(*hints).fit(X[:200], X[:200, 0] + X[:200, 1])
    y = np.sin(3 * X[:, 0]) - X[:, 0] + X[:, 1] * (1 + X[:, 0] ** 2) + 1
    points = rng.normal(0, 3, (2000, 3))
    for start in (200, 450):
        stream_rows(model, X[start : start + 150], y[start : start + 150], chunk_size)
        predictions = model.predict(points)
        assert (model.predict(points + np.eye(3)[0] / 3) - predictions).min() > -1e-4
        np.testing.assert_allclose(model.predict(-points), -predictions, atol=1e-4)
        assert np.abs(predictions).max() <= 2


def test_soft_constraints_hold_while_model_improves(rng):
    X = rng.uniform(0, 4, (2300, 2))
    truth = np.sqrt(X[:, 0] + 0.2) + np.sin(2 * X[:, 1])
    y = truth + rng.normal(0, 0.4, 2300)
    hints = hf.Monotonicity([0], exact=False), hf.Convexity(concave=[0])
    model = make_regressor(*hints, effort=0.3).fit(X[:100], y[:100])
    initial = compute_mse(model, X[1300:], truth[1300:])
    for start in range(100, 900, 400):
        stream_rows(model, X[start : start + 400], y[start : start + 400], 100)
        assert hf.audit(model, X[:100], samples=1000).ok
    assert compute_mse(model, X[1300:], truth[1300:]) < 0.6 * initial


# State


def test_state_has_bounded_size_and_holds_no_row(rng):
    X, y, _ = make_regression(rng, 20_000)
    model = stream_rows(make_regressor(), X[:300], y[:300], 1)
    content = pickle.dumps(model)
    assert not any(value.tobytes() in content for value in np.append(X[:300], y[:300]))
    stream_rows(model, X[300:], y[300:], 5000).partial_fit(X[:1], y[:1])
    assert sum(array.size for array in model.predictor_.training_state.values()) < 300_000


def test_loaded_model_continues_bitwise_identically(rng, tmp_path):
    X = pd.DataFrame({"x": rng.normal(size=600), "kind": rng.choice(list("abc"), 600)})
    y = rng.random(600) < expit(X["x"] + (X["kind"] == "a"))
    model = stream_rows(make_classifier(hf.Monotonicity(["x"])), X[:250], y[:250], 200)
    hf.save(model, tmp_path / "model.npz")
    copies = hf.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model)).set_params(n_jobs=2)
    expected = stream_rows(model, X[250:], y[250:], 50).predict_proba(X)
    for thread_count, other in enumerate(copies, 1):
        with threadpool_limits(thread_count):
            stream_rows(other, X[250:], y[250:], 50)
        np.testing.assert_array_equal(other.predict_proba(X), expected)


def test_interrupted_call_changes_nothing(rng, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    X, y, _ = make_regression(rng, 500)
    model = make_regressor().fit(X[:200], y[:200]).partial_fit(X[200:300], y[200:300])
    before = pickle.dumps(model)
    monkeypatch.setattr(update, "refit_with_replay", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.partial_fit(X[300:], y[300:])
    assert pickle.dumps(model) == before


def test_history_holds_error_on_new_rows_before_update(rng):
    X, y, _ = make_regression(rng, 250)
    model = make_regressor().fit(X[:200], 100 * y[:200])
    expected = compute_mse(model, X[200:], 100 * y[200:])
    errors = model.partial_fit(X[200:], 100 * y[200:]).history_.errors
    assert errors["examples"] == pytest.approx([expected], rel=1e-4)


@pytest.mark.parametrize("offset", [0, 1])
def test_version_1_model_counts_as_thousand_rows(rng, offset):
    model = hf.load(FIXTURES / "version_1" / "regressor.npz").set_params(effort=EFFORT)
    model.hints_ = {name: model.hints_[name] for name in model.guaranteed_}  # others hold code
    model.set_params(hints=list(model.hints_.values()))
    frame = write_pickles.make_mixed_frame()[model.feature_names_in_]
    X = frame.apply(lambda column: column.iloc[rng.integers(len(frame), size=500)].array)
    y = model.predict(X)
    shift = model.partial_fit(X, y + offset).predict(X) - y
    assert shift.mean() == pytest.approx(offset * 500 / 1500, rel=0.3, abs=0.02)
