"""Assert that the estimators' hard constraints hold, and that the assertion detects violations."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import hintfast as hf
from bench.accuracy import guarantees
from bench.accuracy.tasks import Task
from bench.results import require_at_least, require_at_most

SYNTHETIC_ODD = "synthetic odd"


def assert_constraints_hold(constrained_task, model, seed, name, record_metric):
    """Record the violation count, so that the report has it, then assert that it is zero."""
    violation_count = guarantees.count_violations(constrained_task, model, seed)
    record_metric(
        f"violations in 10⁶ probes, {name}", violation_count, require_at_most(0), "probes"
    )
    assert violation_count == 0, f"{name}: {violation_count:,} probes violate a hard constraint"


@pytest.mark.parametrize("name", [*guarantees.DATASETS, SYNTHETIC_ODD])
def test_hard_constraints_hold(request, record_metric, seed, tmp_path, name):
    if name == SYNTHETIC_ODD:
        constrained_task = guarantees.make_odd_task()
    else:
        data_directory = request.getfixturevalue("data_directory")
        constrained_task = guarantees.load_constrained_task(name, data_directory)
    hints = constrained_task.make_hints()
    fitted_model = guarantees.fit_with_missing_values(constrained_task.task, hints, seed)
    hf.save(fitted_model, tmp_path / "model.npz")
    for state, model in {"fitted": fitted_model, "loaded": hf.load(tmp_path / "model.npz")}.items():
        assert_constraints_hold(constrained_task, model, seed, f"{name}, {state}", record_metric)


def test_probes_detect_model_without_hints(record_metric, data_directory, seed):
    constrained_task = guarantees.load_constrained_task("concrete", data_directory)
    model = guarantees.fit_with_missing_values(constrained_task.task, [], seed)
    violation_count = guarantees.count_violations(constrained_task, model, seed)
    name = "violations in 10⁶ probes, concrete, fitted without hints"
    record_metric(name, violation_count, require_at_least(1), "probes")
    assert violation_count > 0


def compute_valid_outputs(X):
    """Compute a function that is odd, in [−1, 1], increasing in a, and symmetric in b and c."""
    return np.tanh(X[["a", "b", "c"]].sum(axis=1))


def make_control_task(is_odd):
    """Create a task that `compute_valid_outputs` satisfies. An odd task has no categories."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.standard_normal((100, 4)), columns=["a", "b", "c", "d"])
    if not is_odd:
        X["color"] = rng.choice(["red", "blue"], len(X))
    y = compute_valid_outputs(X).to_numpy()
    task = Task(X, y, is_classification=False, monotonic_signs={"a": 1})
    return guarantees.ConstrainedTask(task, (-1, 1), [{"b": "c", "c": "b"}], is_odd)


def has_unknown_category(X):
    return X["color"].notna() & ~X["color"].isin(["red", "blue"])


# Each fault maps the probes X and the valid outputs y to outputs that violate one constraint.
FAULTS = {
    "decreasing": lambda X, y: -y,
    "decreasing for an unknown category": lambda X, y: y.mask(has_unknown_category(X), -y),
    "decreasing beside a missing value": lambda X, y: y.mask(X["d"].isna(), -y),
    "decreasing far outside the data": lambda X, y: y.mask(X["a"].abs() > 500, -y),
    "out of bounds": lambda X, y: y * (1 + 1e-9),
    "out of bounds for an unknown category": lambda X, y: y + has_unknown_category(X),
    "NaN for an unknown category": lambda X, y: y.mask(has_unknown_category(X)),
    "not invariant": lambda X, y: np.tanh(X[["a", "b"]].sum(axis=1)),
    "not odd": lambda X, y: 0.5 * y + 1e-3,
}


@pytest.mark.parametrize("fault", FAULTS)
def test_assertion_fails_for_faulty_model(monkeypatch, seed, fault):
    monkeypatch.setattr(guarantees, "PROBE_COUNT", guarantees.BATCH_SIZE)
    constrained_task = make_control_task(is_odd=fault == "not odd")

    def check_outputs(apply_fault):
        model = SimpleNamespace(predict=lambda X: apply_fault(X, compute_valid_outputs(X)))
        assert_constraints_hold(constrained_task, model, seed, fault, lambda *_: None)

    check_outputs(lambda X, y: y)
    with pytest.raises(AssertionError, match="probes violate a hard constraint"):
        check_outputs(FAULTS[fault])
