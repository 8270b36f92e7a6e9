"""Repeat the liver disorders experiment of Sill and Abu-Mostafa (Monotonicity Hints, 1996)."""

import numpy as np
from sklearn.linear_model import LinearRegression

import hintfast as hf
from bench.accuracy import problems
from bench.accuracy.bootstrap import format_with_standard_error
from bench.accuracy.tables import print_table, read_dataset

RUN_COUNT = 100
DATASETS = ["liver"]
TRAINING_ROW_COUNT = 270
BASELINE_NAMES = ["linear", "no hint"]


def compute_test_errors(problem):
    """Return each model's test error over the variance of all targets, a unit common to splits."""
    linear_model = LinearRegression().fit(problem.X, problem.y)
    monotonic_signs = dict(enumerate(np.sign(linear_model.coef_)))
    hints_by_name = {
        "no hint": [],
        "soft constraint": [problems.make_monotonicity_hint(monotonic_signs, exact=False)],
        "hard constraint": [problems.make_monotonicity_hint(monotonic_signs)],
    }
    models = {"linear": linear_model} | {
        name: hf.HintRegressor(hints, random_state=problem.seed).fit(problem.X, problem.y)
        for name, hints in hints_by_name.items()
    }
    variance = np.concat([problem.y, problem.y_test]).var()
    return {name: problem.compute_test_error(model) / variance for name, model in models.items()}


def compute_ratio_of_means(pairs):
    return pairs[:, 0].mean() / pairs[:, 1].mean()


def run_experiment(seeds, options):
    X, y, _ = read_dataset(options.data, "liver")
    runs = [
        compute_test_errors(problems.split_dataset(X, y, TRAINING_ROW_COUNT, seed))
        for seed in seeds
    ]
    rows = []
    for name in runs[0]:
        row = [name, format_with_standard_error(np.mean, [errors[name] for errors in runs], 3)]
        for baseline_name in BASELINE_NAMES:
            pairs = np.array([[errors[name], errors[baseline_name]] for errors in runs])
            ratio = format_with_standard_error(compute_ratio_of_means, pairs, 3)
            row.append("1" if baseline_name == name else ratio)
        rows.append(row)
    header = ["model", "test error", *(f"relative to {name}" for name in BASELINE_NAMES)]
    print_table("Liver disorders", header, rows)
