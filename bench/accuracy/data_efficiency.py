"""Measure learning curves with and without each kind of hint, and the factor of data it saves."""

from functools import cache, partial

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.ticker import LogLocator

import hintfast as hf
from bench.accuracy.bootstrap import (
    bootstrap_statistic,
    compute_geometric_mean,
    format_with_interval,
)
from bench.accuracy.problems import compute_log_sum_exp, compute_ridge_sum, simulate_problem
from bench.accuracy.tables import print_table

RUN_COUNT = 10
DATASETS = []
INPUT_COUNT = 5
BASELINE_ROW_COUNTS = 2 ** np.arange(3, 12)
HINTED_ROW_COUNTS = BASELINE_ROW_COUNTS[1:-2]
REPORTED_ROW_COUNTS = [32, 128]
CHECKPOINTS = np.geomspace(100, 20_000, 16).astype(int)


def compute_clipped_ridge_sum(X):
    return np.clip(1.5 * compute_ridge_sum(X), -1, 1)


def make_classification_problem(row_count, seed):
    return simulate_problem(
        lambda X: 1.0 * (X.sum(axis=1) > 0), INPUT_COUNT, row_count, 0, seed, output="sigmoid"
    )


def make_regression_problem(target_function, row_count, seed):
    return simulate_problem(target_function, INPUT_COUNT, row_count, 0.2, seed)


def sample_unlabeled_points(seed):
    return np.random.default_rng([seed, 1]).standard_normal((1000, INPUT_COUNT))


def make_permutation_hint(seed):
    """Create an invariance under all column permutations, which a cycle and a swap generate."""
    cycle = {column: (column + 1) % INPUT_COUNT for column in range(INPUT_COUNT)}
    return hf.Invariance(hf.Symmetry(cycle), hf.Symmetry({0: 1, 1: 0}))


def make_interval_hint(seed):
    """Create intervals of width 1, in which the true value is uniformly distributed."""
    points = sample_unlabeled_points(seed)
    low = compute_ridge_sum(points) - np.random.default_rng([seed, 2]).random(len(points))
    return hf.Approximation(low, low + 1, points)


def make_random_pairs_hint(seed):
    return hf.Monotonicity(pairs=np.split(sample_unlabeled_points(seed), 2))


# One shared object, so that the cache of `measure_test_error` reuses the runs without a hint.
make_ridge_problem = partial(make_regression_problem, compute_ridge_sum)

# Each case is a pair of functions: make_problem(row_count, seed) and make_hint(seed).
CASES = {
    "Invariance": (partial(make_regression_problem, compute_log_sum_exp), make_permutation_hint),
    "Oddness": (make_ridge_problem, lambda seed: hf.Oddness()),
    "Monotonicity": (make_ridge_problem, lambda seed: hf.Monotonicity(range(INPUT_COUNT))),
    "Binary": (
        make_classification_problem,
        lambda seed: hf.Binary(points=sample_unlabeled_points(seed)),
    ),
    "Approximation: intervals": (make_ridge_problem, make_interval_hint),
    "Approximation: bounds": (
        partial(make_regression_problem, compute_clipped_ridge_sum),
        lambda seed: hf.Approximation(-1, 1),
    ),
    "Control: wrong hint": (
        make_ridge_problem,
        lambda seed: hf.Monotonicity(decreasing=[INPUT_COUNT - 1]),
    ),
    "Control: pure noise": (make_ridge_problem, make_random_pairs_hint),
}


@cache
def measure_test_error(make_problem, row_count, seed, make_hint=None):
    """Select a checkpoint on one half of the test set, and return its error on the other half.

    Early stopping ensures that a hint gains nothing by merely delaying overfitting.
    """
    problem = make_problem(row_count, seed)
    learner = problem.make_learner([make_hint(seed)] if make_hint else [], hf.SimpleRotation())
    error_pairs = []
    for checkpoint in CHECKPOINTS:
        learner.run(checkpoint - learner.step)
        squared_errors = (learner.network.predict(problem.X_test) - problem.y_test) ** 2
        error_pairs.append(squared_errors.reshape(2, -1).mean(axis=1))
    _validation_error, test_error = min(error_pairs, key=lambda errors: errors[0])
    return test_error


def measure_learning_curves(make_problem, make_hint, seeds):
    """Return a row per seed: the errors at `BASELINE_ROW_COUNTS`, then at `HINTED_ROW_COUNTS`."""
    return np.array(
        [
            [measure_test_error(make_problem, count, seed) for count in BASELINE_ROW_COUNTS]
            + [measure_test_error(make_problem, n, seed, make_hint) for n in HINTED_ROW_COUNTS]
            for seed in seeds
        ]
    )


def estimate_data_factor(row_count, runs):
    """Estimate the multiple of `row_count` that reaches the hinted error without the hint.

    The result is 0 or infinity if that error is outside the range of the baseline curve.
    """
    log_errors = np.log(compute_geometric_mean(runs))
    baseline_curve, hinted_curve = np.split(log_errors, [len(BASELINE_ROW_COUNTS)])
    hinted_error = hinted_curve[row_count == HINTED_ROW_COUNTS].item()
    monotone_curve = np.minimum.accumulate(baseline_curve)
    log_row_count = np.interp(
        -hinted_error, -monotone_curve, np.log(BASELINE_ROW_COUNTS), -np.inf, np.inf
    )
    return np.exp(log_row_count) / row_count


def format_data_factor(row_count, factor):
    if factor == 0:
        return f"under {BASELINE_ROW_COUNTS[0] / row_count:.2f}"
    if factor < np.inf:
        return f"{factor:.2f}" if factor < 1 else f"{factor:.1f}"
    return f"over {BASELINE_ROW_COUNTS[-1] / row_count:g}"


def plot_learning_curves(runs_by_case, path):
    figure, panels = plt.subplots(2, 4, figsize=(10, 5.2), sharex=True, layout="constrained")
    split_index = len(BASELINE_ROW_COUNTS)
    curves = [
        ("examples only", BASELINE_ROW_COUNTS, slice(split_index), "#666666", "o--"),
        ("with the hint", HINTED_ROW_COUNTS, slice(split_index, None), "#1f6fb2", "s-"),
    ]
    for axes, (name, runs) in zip(panels.flat, runs_by_case.items(), strict=True):
        errors = compute_geometric_mean(runs)
        band = np.quantile(bootstrap_statistic(compute_geometric_mean, runs), [0.05, 0.95], axis=0)
        for label, row_counts, columns, color, style in curves:
            axes.loglog(row_counts, errors[columns], style, color=color, ms=3, label=label)
            axes.fill_between(row_counts, *band[:, columns], color=color, alpha=0.2, linewidth=0)
        axes.set_title(name, fontsize=11)
        axes.set_xticks(BASELINE_ROW_COUNTS[::2], map(str, BASELINE_ROW_COUNTS[::2]))
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 3)))
        axes.yaxis.set_major_formatter("{x:g}")
        axes.minorticks_off()
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=2)
    figure.supxlabel("training rows", fontsize=11)
    figure.supylabel("test error", fontsize=11)
    figure.savefig(path, dpi=90)


def run_experiment(seeds, options):
    runs_by_case = {name: measure_learning_curves(*case, seeds) for name, case in CASES.items()}
    rows = [
        [name]
        + [
            format_with_interval(
                partial(estimate_data_factor, count), runs, partial(format_data_factor, count)
            )
            for count in REPORTED_ROW_COUNTS
        ]
        for name, runs in runs_by_case.items()
    ]
    header = ["hint", *(f"at {count} rows" for count in REPORTED_ROW_COUNTS)]
    print_table("Factor of data saved", header, rows)
    if options.plot:
        plot_learning_curves(runs_by_case, options.plot)
