"""Compare the estimators' accuracy with that of baselines, and print Markdown tables.

Usage: python -m bench.accuracy.estimators --data DIR [NAME ...]

DIR contains CSV files with a header and the target in the last column.
"""

import argparse
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import hintfast as hf
from bench.accuracy import committees, formulas, rdatasets_sample
from bench.accuracy.bootstrap import format_with_standard_error
from bench.accuracy.tables import check_datasets_exist, print_table
from bench.accuracy.tasks import CONSUMER_PERMUTATIONS, OTHER_CSV_TASKS, OTHER_TASKS, TUNING_TASKS
from bench.baselines.boosted_trees import cast_text_to_category, fit_lightgbm, fit_xgboost

FIRST_SEED = 1000  # lower seeds were used to tune the defaults
CONSUMER_INVARIANCE = hf.Invariance(*map(hf.Symmetry, CONSUMER_PERMUTATIONS))


def cross_validate(task, X, fit_model, seed):
    """Return the mean test loss of ``fit_model(X, y)`` over five folds."""
    return np.mean(
        [
            task.compute_loss(fit_model(X.iloc[train], task.y[train]), X.iloc[test], task.y[test])
            for train, test in task.make_folds(seed)
        ]
    )


def cross_validate_hintfast(task, seed):
    return cross_validate(task, task.X, task.make_estimator(task.make_hints(), seed).fit, seed)


def cross_validate_trees(task, fit_trees, seed):
    def fit_model(X, y):
        return fit_trees(X, y, task.monotonic_signs, task.is_classification, seed)

    return cross_validate(task, cast_text_to_category(task.X), fit_model, seed)


def compute_losses(task, seed):
    """Return the losses of hintfast, XGBoost and LightGBM on the same folds."""
    return [
        cross_validate_hintfast(task, seed),
        cross_validate_trees(task, fit_xgboost, seed),
        cross_validate_trees(task, fit_lightgbm, seed),
    ]


def compute_loss_ratio(hintfast_loss, *baseline_losses):
    return hintfast_loss / min(baseline_losses)


def compute_symmetry_errors(data_directory, seed):
    """Return grid_stability's test errors, divided by the target's variance.

    The three models have 250 rows and the symmetry, 1,000 rows alone, and 250 rows alone.
    """
    task = OTHER_TASKS["grid_stability"](data_directory)
    train, test = np.split(np.random.default_rng(seed).permutation(len(task.y)), [1000])
    models = (
        task.make_estimator(hints, seed).fit(task.X.iloc[indices], task.y[indices])
        for indices, hints in [(train[:250], [CONSUMER_INVARIANCE]), (train, []), (train[:250], [])]
    )
    X_test, y_test = task.X.iloc[test], task.y[test]
    return [task.compute_loss(model, X_test, y_test) / task.y.var() for model in models]


def compute_committee_accuracies(data_directory, seed):
    """Return the accuracy (%) of `CommitteeClassifier` and logistic regression on each dataset."""
    models = (
        hf.CommitteeClassifier(random_state=seed),
        make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)),
    )
    tasks = (OTHER_TASKS[name](data_directory) for name in committees.DATASETS)
    return [
        [
            100 * cross_val_score(model, task.X, task.y, cv=task.make_folds(seed)).mean()
            for model in models
        ]
        for task in tasks
    ]


def report_tasks(title, task_loaders, seeds, data_directory):
    rows, ratios = [], []
    for name, load_task in task_loaders.items():
        task = load_task(data_directory)
        losses_by_seed = np.array([compute_losses(task, seed) for seed in seeds])
        ratios.append([compute_loss_ratio(*losses) for losses in losses_by_seed])
        loss_cells = [f"{loss:.4g}" for loss in losses_by_seed.mean(axis=0)]
        ratio_cells = [f"{ratio:.3f}" for ratio in ratios[-1]]
        rows.append([name, f"{len(task.y):,}", *loss_cells, *ratio_cells])
    for name, aggregate in {"median": np.median, "maximum": np.max}.items():
        rows.append([name, *[""] * 4, *(f"{ratio:.3f}" for ratio in aggregate(ratios, axis=0))])
    header = ["dataset", "rows", "hintfast", "XGBoost", "LightGBM"]
    print_table(title, header + [f"ratio, seed {seed}" for seed in seeds], rows)


def report_rdatasets(seeds, data_directory):
    """Use the first seed only: the number of datasets makes repetitions unnecessary."""
    outcomes = {}
    for name, task in rdatasets_sample.sample_tasks(seeds[0]):
        hintfast_loss, *tree_losses = compute_losses(task, seeds[0])
        is_trivial = min(tree_losses) < rdatasets_sample.compute_trivial_loss(task)
        outcomes[name] = compute_loss_ratio(hintfast_loss, *tree_losses), is_trivial
    rows = [
        [name, f"{ratio:.3f}", "yes" if is_trivial else ""]
        for name, (ratio, is_trivial) in sorted(outcomes.items(), key=lambda item: item[1])
    ]
    print_table("Random sample of R datasets", ["dataset", "ratio", "trivial for the trees"], rows)
    ratios = np.array([ratio for ratio, is_trivial in outcomes.values() if not is_trivial])
    summary = len(ratios), f"{np.median(ratios):.3f}", (ratios < 1).sum(), (ratios > 1.02).sum()
    header = ["datasets", "median ratio", "below 1", "above 1.02"]
    print_table("Non-trivial datasets", header, [summary])


def report_formulas(seeds, data_directory):
    rows = []
    for name in formulas.FORMULAS:
        task = formulas.make_formula_task(name)
        unconstrained_task = replace(task, monotonic_signs={})
        losses_by_seed = [
            [*compute_losses(task, seed), cross_validate_hintfast(unconstrained_task, seed)]
            for seed in seeds
        ]
        hintfast_loss, *tree_losses, unconstrained_loss = 1000 * np.mean(losses_by_seed, axis=0)
        losses = hintfast_loss, min(tree_losses), unconstrained_loss
        rows.append([name, *(f"{loss:.3g}" for loss in losses)])
    header = ["formula", "hintfast", "best boosted trees", "hintfast, unconstrained"]
    print_table("Squared error, in thousandths of the variance", header, rows)


def report_symmetry(seeds, data_directory):
    errors_by_seed = np.array([compute_symmetry_errors(data_directory, seed) for seed in seeds])
    names = "250 rows, with the symmetry", "1,000 rows, no hint", "250 rows, no hint"
    rows = [
        [name, format_with_standard_error(np.mean, errors, 3)]
        for name, errors in zip(names, errors_by_seed.T, strict=True)
    ]
    print_table("grid_stability", ["training set", "test error / variance"], rows)


def report_committee(seeds, data_directory):
    # Axes: seed, dataset, model.
    accuracies = np.array([compute_committee_accuracies(data_directory, seed) for seed in seeds])
    by_dataset = dict(zip(committees.DATASETS, accuracies.swapaxes(0, 1), strict=True))
    rows = [
        [name, *(format_with_standard_error(np.mean, runs, 1) for runs in values.T)]
        for name, values in (by_dataset | {"mean": accuracies.mean(axis=1)}).items()
    ]
    print_table("Accuracy, %", ["dataset", "CommitteeClassifier", "logistic regression"], rows)


EXPERIMENTS = {
    "tuning_datasets": partial(report_tasks, "The eleven tuning datasets", TUNING_TASKS),
    "other_datasets": partial(report_tasks, "Other datasets", OTHER_TASKS),
    "rdatasets": report_rdatasets,
    "formulas": report_formulas,
    "symmetry": report_symmetry,
    "committee": report_committee,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", choices=EXPERIMENTS, help="default: all")
    parser.add_argument("--data", type=Path, metavar="DIR", required=True, help="data directory")
    parser.add_argument("--runs", type=int, default=3, help="number of seeds")
    parser.add_argument("--first-seed", type=int, default=FIRST_SEED)
    options = parser.parse_args()
    check_datasets_exist(parser, options.data, TUNING_TASKS | OTHER_CSV_TASKS)
    if options.runs < 1:
        parser.error(f"--runs must be at least 1, got {options.runs}")
    if options.first_seed < 0:
        parser.error(f"--first-seed must be non-negative, got {options.first_seed}")
    seeds = range(options.first_seed, options.first_seed + options.runs)
    for name in options.names or EXPERIMENTS:
        EXPERIMENTS[name](seeds, options.data)


if __name__ == "__main__":
    main()
