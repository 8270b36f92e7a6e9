"""Measure how well monotonicity, learned on 150 rows under each schedule, holds on test rows."""

import numpy as np

from bench.accuracy import problems
from bench.accuracy.bootstrap import format_with_interval, format_with_standard_error
from bench.accuracy.schedules import SCHEDULE_FACTORIES
from bench.accuracy.tables import print_table, read_dataset

RUN_COUNT = 10
DATASETS = ["auto_mpg", "concrete", "california_housing"]
STEPS_PER_HINT = 10_000


def compute_monotonicity_error(network, X, monotonic_signs):
    """Return the mean squared violation when each constrained column moves by 0.5 from a row."""
    offsets = 0.5 * np.eye(X.shape[1])
    outputs = network.predict(X)
    decreases = [
        outputs - network.predict(X + sign * offsets[column])
        for column, sign in monotonic_signs.items()
    ]
    return np.mean(np.maximum(decreases, 0) ** 2)


def train_and_evaluate(problem, monotonic_signs, hints, schedule=None):
    """Return the hint's error and the prediction error on the test set, and the hint's steps."""
    learner = problem.make_learner(hints, schedule)
    visits = learner.run(STEPS_PER_HINT * len(learner.hints)).visits
    return (
        compute_monotonicity_error(learner.network, problem.X_test, monotonic_signs),
        problem.compute_test_error(learner.network),
        visits.get("monotonicity", 0),
    )


def format_reduction(factor):
    return f"{factor:,.{0 if factor >= 10 else 1}f}"


def generate_table_rows(dataset_name, seeds, data_directory):
    X, y, column_names = read_dataset(data_directory, dataset_name)
    signs = problems.get_monotonic_signs(dataset_name, column_names)
    splits = [problems.split_dataset(X, y, 150, seed) for seed in seeds]
    baseline = np.array([train_and_evaluate(problem, signs, []) for problem in splits])
    yield [dataset_name, "no hint", *(f"{value:.3g}" for value in np.median(baseline, axis=0))]
    default_name = type(splits[0].make_learner([]).schedule).__name__
    for schedule_name, make_schedule in SCHEDULE_FACTORIES.items():
        hints = [problems.make_monotonicity_hint(signs)]
        hint_errors, test_errors, step_counts = np.transpose(
            [train_and_evaluate(problem, signs, hints, make_schedule(1)) for problem in splits]
        )
        with np.errstate(divide="ignore"):
            reductions = baseline[:, 0] / hint_errors
        yield [
            dataset_name,
            f"{schedule_name} (default)" if schedule_name == default_name else schedule_name,
            "÷ " + format_with_interval(np.median, reductions, format_reduction),
            "× " + format_with_standard_error(np.median, test_errors / baseline[:, 1]),
            f"{np.median(step_counts):,.0f}",
        ]


def run_experiment(seeds, options):
    header = ["dataset", "schedule", "hint's error", "prediction error", "steps on the hint"]
    rows = [row for name in DATASETS for row in generate_table_rows(name, seeds, options.data)]
    print_table("Monotonicity on the test set: medians over splits", header, rows)
