"""Test Alder's claims about committees, and print a Markdown table for each experiment.

Usage: python -m bench.accuracy.committees [--data DIR]

DIR contains CSV files with a header and the label, 0 or 1, in the last column. Without it, the
experiment on real datasets is skipped.
"""

import argparse
import itertools
import time
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression, Perceptron
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

import hintfast as hf
from bench.accuracy.tables import check_datasets_exist, print_table, read_dataset
from hintfast.models.committee import fit_averaged_committee

RULES = ["least_wrong", "most_wrong", "exponential", "inverse", "inverse_square"]
PARITY_PROBLEMS = [(2, 3), (5, 5), (8, 17)]  # (bit count, member count)
DATASETS = ["sonar", "ionosphere", "breast_cancer_wisconsin", "tic_tac_toe"]
MAX_EPOCHS = 1000
FIRST_SPLIT_SEED = 1000  # lower seeds were used to tune the averaged committee


def describe_problem(bit_count, member_count):
    return f"{'XOR' if bit_count == 2 else f'{bit_count}-bit parity'}, {member_count} members"


def format_convergence(epoch_counts, seed_count):
    """Format the fraction of the seeds that converged, and the median of their `epoch_counts`."""
    if not epoch_counts:
        return "0%"
    return f"{len(epoch_counts) / seed_count:.1%} ({np.median(epoch_counts):.0f})"


def measure_convergence(
    bit_count, member_count, seed_count, rule, max_epochs=MAX_EPOCHS, make_initial_weights=None
):
    X, y = hf.parity(bit_count)
    committees = (
        hf.Committee(member_count, rule, max_epochs=max_epochs, seed=seed).fit(
            X, y, make_initial_weights(seed) if make_initial_weights else None
        )
        for seed in range(seed_count)
    )
    epoch_counts = [committee.epochs for committee in committees if committee.converged]
    return format_convergence(epoch_counts, seed_count)


def time_correction(rule, member_count, input_count):
    """Return the nanoseconds to score and correct one row.

    The learning rate is too small to change a weight, so every row stays misclassified.
    """
    X = np.random.default_rng(0).standard_normal((1000, input_count))
    committee = hf.Committee(member_count, rule, 1e-30, max_epochs=160, shuffle=False, seed=0)
    y = -committee.fit(X, np.ones(len(X))).predict(X)
    seconds = []
    for _ in range(5):
        start = time.perf_counter()
        committee.fit(X, y)
        seconds.append(time.perf_counter() - start)
    return min(seconds) / (committee.epochs * len(X)) * 1e9


def report_rules(seed_count):
    rows = [
        [describe_problem(*problem)]
        + [measure_convergence(*problem, seed_count, rule) for rule in RULES]
        for problem in PARITY_PROBLEMS
    ]
    print_table("Convergence by correction rule", ["problem", *RULES], rows)


def report_correction_time(seed_count):
    rows = [
        [f"{shape[0]} × {shape[1]}", *(f"{time_correction(rule, *shape):.0f}" for rule in RULES)]
        for shape in [(5, 5), (17, 8), (63, 128)]
    ]
    print_table("Nanoseconds to score and correct a row", ["members × inputs", *RULES], rows)


def report_large_biases(seed_count):
    def make_initial_weights(seed):
        weights = np.random.default_rng(seed).standard_normal((3, 3))
        weights[:2, -1] = 20, -20
        return weights

    rows = [
        [f"{max_epochs:,}"]
        + [
            measure_convergence(2, 3, seed_count, rule, max_epochs, make_initial_weights)
            for rule in RULES
        ]
        for max_epochs in (MAX_EPOCHS, 5000)
    ]
    print_table("XOR with two of three initial biases at ±20", ["max_epochs", *RULES], rows)


def measure_weighted_convergence(bit_count, member_count, seed_count, strength_learning_rate):
    """Train members by the inverse-square rule, and their voting strengths by the perceptron rule.

    The first axis of each array is the seed. A member is corrected if its vote times its strength
    has the wrong sign. ``strength_learning_rate=0`` gives the unweighted committee.
    """
    X, y = hf.parity(bit_count)
    X = np.column_stack([X, np.ones(len(X))])
    rng = np.random.default_rng(0)
    weights = rng.standard_normal((seed_count, member_count, bit_count + 1))
    strengths = np.ones((seed_count, member_count))
    epoch_counts = []
    for epoch in range(1, MAX_EPOCHS + 1):
        is_converged = np.ones(len(weights), bool)
        for row_indices in rng.permuted(np.tile(np.arange(len(X)), (len(weights), 1)), axis=1).T:
            x, label = X[row_indices], y[row_indices, None]
            scores = np.matvec(weights, x)
            votes = np.where(scores > 0, 1, -1)
            is_misclassified = (np.vecdot(strengths, votes)[:, None] > 0) != (label > 0)
            expected_votes = label * np.where(strengths < 0, -1, 1)
            needs_correction = is_misclassified & (votes != expected_votes)
            step_sizes = needs_correction * expected_votes / (1 + abs(scores)) ** 2
            weights += step_sizes[:, :, None] * x[:, None, :]
            strengths += strength_learning_rate * is_misclassified * label * votes
            is_converged &= ~is_misclassified[:, 0]
        epoch_counts += [epoch] * is_converged.sum()
        weights, strengths = weights[~is_converged], strengths[~is_converged]
        if is_converged.all():
            break
    return format_convergence(epoch_counts, seed_count)


def report_voting_strengths(seed_count):
    learning_rates = [0, 0.001, 0.01, 0.1, 1]
    rows = [
        [describe_problem(*problem)]
        + [measure_weighted_convergence(*problem, seed_count, rate) for rate in learning_rates]
        for problem in [(2, 3), (4, 5), (5, 5), (6, 9)]
    ]
    header = ["problem", "fixed", *(f"rate {rate}" for rate in learning_rates[1:])]
    print_table("Convergence with learned voting strengths", header, rows)


def report_member_counts(seed_count):
    member_counts = [5, 7, 9, 13, 17, 33, 65]
    rows = [
        [f"{bit_count} bits, {rule}"]
        + [measure_convergence(bit_count, count, seed_count, rule) for count in member_counts]
        for bit_count in (5, 8)
        for rule in ("inverse_square", "least_wrong")
    ]
    print_table("Convergence on parity by member count", ["problem", *member_counts], rows)


def find_min_member_count(bit_count, seed_count):
    X, y = hf.parity(bit_count)
    for member_count in itertools.count(1, 2):
        for seed, rule in itertools.product(range(seed_count), ["inverse_square", "least_wrong"]):
            if hf.Committee(member_count, rule, seed=seed).fit(X, y).converged:
                return member_count


def report_min_member_counts(seed_count):
    bit_counts = range(2, 9)
    row = ["members", *(find_min_member_count(bit_count, seed_count) for bit_count in bit_counts)]
    print_table("Smallest committee found for parity", ["bits", *bit_counts], [row])


def report_real_datasets(seed_count, data_directory):
    fit_functions = {
        "perceptron": lambda X, y, seed: Perceptron(random_state=seed).fit(X, y),
        "logistic regression": lambda X, y, seed: LogisticRegression(max_iter=1000).fit(X, y),
        "default committee": lambda X, y, seed: hf.Committee(seed=seed).fit(X, y),
        "averaged committee": lambda X, y, seed: fit_averaged_committee(X, y, seed=seed),
    }
    accuracies = {name: np.empty((len(fit_functions), seed_count)) for name in DATASETS}
    for name in DATASETS:
        X, classes, _ = read_dataset(data_directory, name)
        y = 2 * classes - 1
        for split_index, seed in enumerate(range(FIRST_SPLIT_SEED, FIRST_SPLIT_SEED + seed_count)):
            X_train, X_test, y_train, y_test = train_test_split(
                X, y, test_size=0.2, stratify=y, random_state=seed
            )
            scaler = StandardScaler().fit(X_train)
            X_train, X_test = scaler.transform(X_train), scaler.transform(X_test)
            accuracies[name][:, split_index] = [
                100 * np.mean(fit_model(X_train, y_train, seed).predict(X_test) == y_test)
                for fit_model in fit_functions.values()
            ]
    accuracies["mean"] = np.mean(list(accuracies.values()), axis=0)
    rows = [
        [name, *(f"{runs.mean():.1f} ± {runs.std() / np.sqrt(seed_count):.1f}" for runs in values)]
        for name, values in accuracies.items()
    ]
    print_table("Test accuracy, %", ["dataset", *fit_functions], rows)


EXPERIMENTS = {
    "rules": report_rules,
    "correction_time": report_correction_time,
    "large_biases": report_large_biases,
    "voting_strengths": report_voting_strengths,
    "member_counts": report_member_counts,
    "min_member_counts": report_min_member_counts,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, metavar="DIR", help=f"has {', '.join(DATASETS)}")
    parser.add_argument("--seeds", type=int, default=200, help="number of seeds")
    parser.add_argument("--only", nargs="*", choices=EXPERIMENTS, default=EXPERIMENTS)
    options = parser.parse_args()
    if options.seeds < 1:
        parser.error(f"--seeds must be at least 1, got {options.seeds}")
    if options.data:
        check_datasets_exist(parser, options.data, DATASETS)
    for name in options.only:
        EXPERIMENTS[name](options.seeds)
    if options.data:
        report_real_datasets(options.seeds, options.data)


if __name__ == "__main__":
    main()
