"""Column names of any type match by name in every interface."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hintfast as hf

VALUES = np.random.default_rng(0).normal(size=(80, 2))
y = VALUES[:, 0] - VALUES[:, 1]
NAMES = {
    "years": [2023, 2024],
    "floats": [0.5, 1.5],
    "tuples": [("a", 1), ("a", 2)],
    "timestamps": list(pd.date_range("2024-01-01", periods=2)),
    "mixed": ["a", 7],
    "nnz": ["nnz", "columns"],
    "attributes": ["mask", "name"],
    "methods": ["shape", "collect"],
}


@pytest.fixture(params=NAMES)
def frame(request):
    return pd.DataFrame(VALUES, columns=pd.Index(NAMES[request.param]))


def create_regressor(*hints):
    return hf.HintRegressor(list(hints), effort=0.02, random_state=0)


def test_estimator_hints_and_audit_match_by_name(frame, tmp_path):
    first, second = frame.columns
    model = create_regressor(hf.Monotonicity([first], [second])).fit(frame, y)
    expected = create_regressor(hf.Monotonicity([0], [1])).fit(VALUES, y).predict(VALUES)
    hf.save(model, tmp_path / "model.npz")
    reordered = frame.iloc[:, ::-1]
    assert_array_equal(hf.load(tmp_path / "model.npz").predict(reordered), expected)
    assert hasattr(model, "feature_names_in_") == all(isinstance(name, str) for name in frame)
    assert hf.audit(model, reordered, samples=200).ok
    assert not hf.audit(model, reordered, [hf.Monotonicity([second])], samples=200).ok


def test_network_and_committee_match_by_name(frame):
    network = hf.Network([2, 1], parameters=[1, -1, 0])
    hf.Learner(network).add(hf.Examples(frame, y))
    assert_allclose(network.predict(frame.iloc[:, ::-1]), y, atol=1e-6)
    committee = hf.Committee(seed=0).fit(frame, np.sign(y))
    assert_array_equal(committee.predict(frame.iloc[:, ::-1]), np.sign(y))


def test_targets_match_by_name(frame):
    model = create_regressor(hf.Approximation(low=0, output=[frame.columns[1]])).fit(
        np.abs(VALUES), frame.abs()
    )
    assert model.predictor_.low.tolist() == [-np.inf, 0]
    network = hf.Network([2, 2], parameters=[1, 0, 0, 1, 0, 0])
    learner = hf.Learner(network)
    learner.add(hf.Examples(VALUES, frame))
    learner.add(hf.Examples(VALUES, frame.iloc[:, ::-1], name="reordered"))
    assert learner.errors()["reordered"] < 1e-12


@pytest.mark.parametrize("names", [[2023, 2024], ["a", "b"], [0, 1]])
def test_reordered_frame_and_arrow_table_match_by_name(names):
    frame = pd.DataFrame(VALUES, columns=names)
    model = create_regressor().fit(frame, y)
    for table in frame.iloc[:, ::-1], pa.table(frame.iloc[:, ::-1]):
        assert_array_equal(model.predict(table), model.predict(VALUES))


def test_ambiguous_integer_is_rejected_and_its_text_is_the_name():
    frame = pd.DataFrame(VALUES, columns=[1, 2])
    with pytest.raises(ValueError, match="column 1, which is ambiguous"):
        create_regressor(hf.Monotonicity([1])).fit(frame, y)
    learner = hf.Learner(hf.Network([2, 1]))
    learner.add(hf.Monotonicity([1]))
    learner.add(hf.Examples(frame, y))
    with pytest.raises(ValueError, match="column 1, which is ambiguous"):
        learner.run(1)
    by_name = create_regressor(hf.Monotonicity(["1"], [2])).fit(frame, y)
    by_index = create_regressor(hf.Monotonicity([0], [1])).fit(VALUES, y)
    assert_array_equal(by_name.predict(frame), by_index.predict(VALUES))


def test_duplicate_names_are_rejected():
    with pytest.raises(ValueError, match="2 columns named 'a'"):
        create_regressor().fit(pd.DataFrame(VALUES, columns=["a", "a"]), y)
