"""Invariants of every training config, temperature scaling, and the proximal regularizer."""

import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn.model_selection import cross_val_score

import hintfast as hf
from hintfast._kernels.extension import CompiledRegularizer
from hintfast.estimators.members import configs
from hintfast.estimators.members.initializer import MemberInitializer
from hintfast.estimators.members.task import TrainingTask
from hintfast.estimators.search import budget
from hintfast.estimators.search.folds import Fold
from hintfast.estimators.search.scoring import ValidationScorer
from hintfast.estimators.training_data import FitInputs, TrainingData
from tests.estimators.test_guarantees import (
    HINTS,
    TOLERANCE,
    assert_constraints_hold,
    make_contradicting_table,
    make_regressor,
)

pytestmark = pytest.mark.filterwarnings("ignore:The labels contradict")

CONFIGS = {
    name: value
    for name, value in vars(configs).items()
    if isinstance(value, configs.TrainingConfig)
}


@pytest.fixture(params=CONFIGS)
def single_config(request, monkeypatch):
    config = replace(CONFIGS[request.param], follow_up_configs=())
    monkeypatch.setattr(budget, "select_configs", lambda *_: (config,))


def test_hard_constraints_hold_after_fit_and_partial_fit(single_config):
    X, y = make_contradicting_table()
    model = make_regressor(*HINTS.values()).fit(X, y + np.nan_to_num(X[:, 0] - X[:, 2]))
    assert_constraints_hold(HINTS, model.predict, TOLERANCE * y.std())
    assert_constraints_hold(HINTS, model.partial_fit(X, -y).predict, TOLERANCE * y.std())


def test_column_scale_and_zero_weight_rows_do_not_affect_predictions(single_config):
    X, y = make_contradicting_table(100)
    X = np.column_stack([X, np.full(100, 3.0)])
    hint = hf.Invariance(hf.Symmetry({0: 1, 1: 0}))
    weights = np.arange(100) % 4.0
    is_active = weights > 0
    expected = make_regressor(hint).fit(X[is_active], y[is_active], weights[is_active]).predict(X)
    unit = 2.0**600  # a power of 2 changes no rounding
    model = make_regressor(hint).fit(X * unit, np.where(is_active, y, 1e6), weights)
    np.testing.assert_array_equal(model.predict(X * unit), expected)
    X[:, -1] = -7
    np.testing.assert_array_equal(model.predict(X * unit), expected)


def test_expand_features_preserves_logits(single_config, monkeypatch):
    X, y = make_contradicting_table()
    frame = pd.DataFrame(X).add_prefix("x").assign(kind=np.where(y > 1, "high", "low"))
    rows = np.column_stack([X, y > 1])
    pairs, expand_features = [], MemberInitializer.expand_features

    def record_logits(initializer, member):
        expanded = expand_features(initializer, member)
        pairs.append((member.logits(rows), expanded.logits(rows)))
        return expanded

    monkeypatch.setattr(MemberInitializer, "expand_features", record_logits)
    make_regressor().fit(frame, np.column_stack([y, -(y**2)]))
    original_logits, expanded_logits = np.swapaxes(pairs, 0, 1)
    assert original_logits.std() > 0.01
    np.testing.assert_allclose(expanded_logits, original_logits, atol=1e-5)


def test_mean_prediction_is_unbiased_under_skewed_noise(single_config, rng):
    X = rng.uniform(size=(2000, 2))
    y = X[:, 0] + (rng.random(2000) < 0.1)
    assert make_regressor().fit(X, y).predict(X).mean() == pytest.approx(y.mean(), abs=1e-4)


def test_monotone_nonsmooth_function_is_fitted_accurately(rng):
    """The minimum of four products. Shallow configs leave about 0.02 of its variance."""
    X = rng.uniform(size=(5000, 8))
    y = np.min(X[:, :4] * (1 + X[:, 4:]), axis=1)
    model = hf.HintRegressor([hf.Monotonicity(range(8))], random_state=0).fit(X[:1000], y[:1000])
    assert model.score(X[1000:], y[1000:]) > 0.99


def test_boolean_function_is_learned():
    """The winner of tic-tac-toe. A linear model misclassifies only the draws."""
    squares = np.arange(9).reshape(3, 3)
    lines = [*squares, *squares.T, [0, 4, 8], [2, 4, 6]]
    X = np.array(list(itertools.product([-1, 0, 1], repeat=9)))
    won, lost = ((X[:, lines].sum(axis=2) == total).any(axis=1) for total in (3, -3))
    is_over = np.where(X.sum(axis=1) == 1, ~lost & (won | X.all(axis=1)), lost & ~won)
    indices = np.random.default_rng(0).permutation(
        np.flatnonzero(is_over & np.isin(X.sum(1), [0, 1]))
    )
    model = hf.HintClassifier([hf.Monotonicity(range(9))], random_state=0)
    scores = cross_val_score(model, X[indices], won[indices], scoring="neg_log_loss")
    assert -scores.mean() < 0.025


@pytest.mark.parametrize("classes", [2, 4])
def test_temperature_scaling_recovers_logit_scale(rng, classes):
    logits = rng.normal(0, 2, (20_000, 1 if classes == 2 else classes))
    if classes == 2:
        targets = rng.random(logits.shape) < expit(logits)
    else:
        targets = rng.multinomial(1, softmax(logits, axis=1))
    data = TrainingData(logits, targets.astype(np.float32))
    schema = FitInputs(logits, np.zeros(len(logits)), None, True).create_schema(
        {}, np.arange(classes)
    )
    task = TrainingTask(data, schema, tuple(range(schema.output_count)), {}, None)
    factors = ValidationScorer(task, [Fold(None, data)]).fit_inverse_temperatures(
        np.multiply.outer([0.5, 1, 5], logits)
    )
    np.testing.assert_allclose(factors.ravel(), [2, 1, 0.2], rtol=0.06)


FEATURE_OFFSETS = [0, 3, 4, 6]
COLUMNS = np.repeat(np.arange(3), np.diff(FEATURE_OFFSETS))


def create_regularizer(weights, threshold=0.0):
    """Return a regularizer for 6 features, 4 units and 1 output, and its weight arrays."""
    blocks = [np.array(block, np.float32) for block in np.hsplit(weights, [4])]
    thresholds = (np.full(shape, threshold, np.float32) for shape in (6, 3, (3, 4)))
    return CompiledRegularizer(*blocks, FEATURE_OFFSETS, *thresholds), blocks


def apply_soft_threshold(weights, squares, threshold, adaptive_strength=0):
    threshold = (
        threshold
        * (1 + adaptive_strength)
        / (1 + adaptive_strength * np.sqrt(squares / squares.mean()))
    )
    factors = np.maximum(1 - threshold / np.sqrt(squares + 1e-30), 0)
    return weights * (factors if len(factors) == len(weights) else factors[COLUMNS])


@pytest.mark.parametrize("adaptive_strength", [0, 4])
def test_group_lassos_match_soft_thresholding(rng, adaptive_strength):
    weights = rng.normal(size=(6, 5)) * [[1], [0.1], [2], [0.3], [1], [1]]
    compiled, blocks = create_regularizer(weights, 0.25)
    compiled.apply_feature_and_column_lassos(2, adaptive_strength)
    weights = apply_soft_threshold(weights, np.sum(weights**2, axis=1, keepdims=True), 0.5)
    by_column = np.add.reduceat(np.sum(weights**2, axis=1, keepdims=True), FEATURE_OFFSETS[:-1])
    weights = apply_soft_threshold(weights, by_column, 0.5, adaptive_strength)
    np.testing.assert_allclose(np.hstack(blocks), weights, atol=1e-5)
    compiled.apply_connection_lasso(2, adaptive_strength)
    layer = weights[:, :4]
    layer = apply_soft_threshold(
        layer, np.add.reduceat(layer**2, FEATURE_OFFSETS[:-1]), 0.5, adaptive_strength
    )
    np.testing.assert_allclose(blocks[0], layer, atol=1e-5)
    assert 0 < np.count_nonzero(layer) < layer.size


@pytest.mark.parametrize("feature_offsets", [[0, 3, 4, 7], [0, 4, 3, 6], [-1, 3, 4, 6], [0, 6]])
def test_inconsistent_feature_offsets_raise_value_error(feature_offsets):
    _, blocks = create_regularizer(np.ones((6, 5)))
    thresholds = (np.zeros(shape, np.float32) for shape in (6, 3, (3, 4)))
    with pytest.raises(ValueError, match=r"feature_offsets must|array of 1 elements"):
        CompiledRegularizer(*blocks, feature_offsets, *thresholds)
