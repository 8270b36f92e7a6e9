"""Count violations of the estimators' hard constraints with `predict` only, not with `audit`."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

import hintfast as hf
from bench.accuracy import problems
from bench.accuracy.tasks import CONSUMER_PERMUTATIONS, OTHER_TASKS, TUNING_TASKS, Task

PROBE_COUNT, BATCH_SIZE = 1_000_000, 50_000
MAX_DISTANCE = 1000  # in standard deviations of a column
TOLERANCE = 1e-5  # in standard deviations of the target; output bounds have no tolerance
UNKNOWN_CATEGORY = "never seen"
UNBOUNDED = -np.inf, np.inf
OUTPUT_BOUNDS = {
    "auto_mpg": (0, np.inf),
    "california_housing": (14_999, 500_001),
    "concrete": (0, np.inf),
    "esl": (1, 9),
    "liver": (0, np.inf),
    "yacht": (0, np.inf),
}
DATASETS = [*TUNING_TASKS, "grid_stability"]


@dataclass
class ConstrainedTask:
    """A task, and the hard constraints that it has in addition to its monotonic signs."""

    task: Task
    bounds: tuple[float, float] = UNBOUNDED
    column_permutations: list[dict[str, str]] = field(default_factory=list)
    is_odd: bool = False

    def make_hints(self):
        hints = self.task.make_hints()
        hints += [hf.Invariance(hf.Symmetry(mapping)) for mapping in self.column_permutations]
        if self.bounds != UNBOUNDED:
            hints.append(hf.Approximation(*self.bounds))
        if self.is_odd:
            hints.append(hf.Oddness())
        return hints


def load_constrained_task(name, data_directory):
    if name == "grid_stability":
        task = OTHER_TASKS[name](data_directory)
        return ConstrainedTask(task, column_permutations=CONSUMER_PERMUTATIONS)
    return ConstrainedTask(TUNING_TASKS[name](data_directory), OUTPUT_BOUNDS.get(name, UNBOUNDED))


def make_odd_task():
    """Create a synthetic task that is odd, bounded and increasing in every column."""
    problem = problems.simulate_problem(problems.compute_ridge_sum, 8, 1000, 0.2, seed=0)
    X = pd.DataFrame(problem.X).add_prefix("x")
    task = Task(X, problem.y, is_classification=False, monotonic_signs=dict.fromkeys(X, 1))
    return ConstrainedTask(task, bounds=(-3, 3), is_odd=True)


def fit_with_missing_values(task, hints, seed):
    """Fit with 5% of every second column missing, so that probes meet both trained and new NaNs."""
    rng = np.random.default_rng(seed)
    is_missing = (rng.random(task.X.shape) < 0.05) & (np.arange(task.X.shape[1]) % 2 == 0)
    return task.make_estimator(hints, seed).fit(task.X.mask(is_missing), task.y)


def _sample_distances(rng):
    """Sample log-uniform distances, in standard deviations."""
    return MAX_DISTANCE ** rng.uniform(-1, 1, BATCH_SIZE)


def _sample_probes(X, rng):
    """Sample perturbed rows of X, with 10% of the values missing and some categories unknown."""
    distances, row_indices = _sample_distances(rng), rng.integers(len(X), size=BATCH_SIZE)
    columns = {}
    for name, column in X.items():
        if pd.api.types.is_numeric_dtype(column):
            offsets = column.std() * distances * rng.uniform(-1, 1, BATCH_SIZE)
            values = column.to_numpy()[row_indices] + offsets
        else:
            categories = [*column.dropna().unique(), UNKNOWN_CATEGORY]
            codes = rng.integers(len(categories), size=BATCH_SIZE)
            values = pd.Categorical.from_codes(codes, categories)
        columns[name] = pd.Series(values).mask(rng.random(BATCH_SIZE) < 0.1)
    return pd.DataFrame(columns)


def _count_batch_violations(constrained_task, predict, rng):
    """Count the probes of one batch that violate any constraint. A NaN output is a violation."""
    task, (low, high) = constrained_task.task, constrained_task.bounds
    tolerance = TOLERANCE * task.y.std()
    X = _sample_probes(task.X, rng)
    shifted_names = rng.choice(list(task.monotonic_signs), BATCH_SIZE)
    shifted_columns = {
        name: X[name] + (shifted_names == name) * sign * task.X[name].std() * _sample_distances(rng)
        for name, sign in task.monotonic_signs.items()
    }
    outputs = predict(X)
    is_satisfied = (low <= outputs) & (outputs <= high)
    is_satisfied &= predict(X.assign(**shifted_columns)) >= outputs - tolerance
    for mapping in constrained_task.column_permutations:
        is_satisfied &= abs(predict(X.rename(columns=mapping)) - outputs) <= tolerance
    if constrained_task.is_odd:
        is_satisfied &= abs(predict(-X) + outputs) <= tolerance
    return np.count_nonzero(~is_satisfied)


def count_violations(constrained_task, model, seed):
    """Count the probes, out of `PROBE_COUNT`, at which `model` violates any constraint."""

    def predict(X):
        if constrained_task.task.is_classification:
            return model.predict_proba(X)[:, 1]
        return model.predict(X)

    rng = np.random.default_rng(seed)
    return sum(
        _count_batch_violations(constrained_task, predict, rng)
        for _ in range(PROBE_COUNT // BATCH_SIZE)
    )
