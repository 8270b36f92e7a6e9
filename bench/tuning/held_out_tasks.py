"""Tasks for the ablation. None of them is among those on which the manual reports accuracy."""

import re
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.model_selection import train_test_split

from bench.accuracy.rdatasets_sample import compute_trivial_loss, sample_tasks
from bench.accuracy.tasks import Task

SURVEY_SEED, REPORTED_SURVEY_SEED = 731, 1000
# Items of `rdatasets` that may be copies of the datasets in bench/accuracy/tasks.py.
REPORTED_ITEMS = re.compile("auto|biopsy|brca|compas|concrete|credit|diabetes|heart|pima|wdbc")
TEST_ROW_COUNT, SMALL_ROW_COUNT = 4000, 60

# File name: target column, increasing columns, decreasing columns, training set sizes.
LARGE_DATASETS = {
    "adult": ("over_50k", ["education_num", "capital_gain"], [], (300, 2000, 15_000)),
    "bike_hourly": ("cnt", ["yr"], ["hum", "weathersit"], (300, 2000, 12_000)),
    "blog_train": ("comments", ["f50", "f51", "f53"], [], (400, 2000, 8000)),
    "fremtpl2_freq": ("BonusMalus", [], ["DrivAge"], (300, 2000, 20_000)),
    "loan_train": ("loan_status", ["dti"], ["grade", "annual_inc"], (400, 2000, 15_000)),
    "taiwan_credit": ("default", ["PAY_0", "PAY_2"], ["LIMIT_BAL"], (300, 2000, 10_000)),
}

# Functions of six columns that are uniform on [0, 1]. Each is non-decreasing in a and in b.
FORMULAS = {
    "enzyme_rate": lambda a, b, c, d, e, f: (1 + a) * b / (b + 0.05 + c * (1 + 3 * d * e)) + f / 4,
    "damped_wave": lambda a, b, c, d, e, f: a * b + np.exp(-2 * c * d) * np.cos((3 + 5 * e) * c),
    "queue_delay": lambda a, b, c, d, e, f: (1 + b + c**2) / (1.3 + d / 2 + e * f - a),
    "distance": lambda a, b, c, d, e, f: np.sqrt((a + b) ** 2 / 4 + (c - d) ** 2 + (e - f) ** 2),
    "insurance_payout": lambda a, b, c, d, e, f: np.clip(a + b * e - c, 0, 0.3 + d * f),
    "tariff": lambda a, b, c, d, e, f: np.floor(4 * a) * (1 + (c > 0.6)) + 2 * (b > d) + (e < 0.2),
    "eligibility": lambda a, b, c, d, e, f: 1.0 * np.where(c > 0.5, a > 0.4, (b > 0.3) & (d < 0.6)),
    "additive_curves": lambda a, b, c, d, e, f: (
        np.sqrt(a) + b**4 + np.sin(9 * c) / 3 + abs(d - 0.4)
    ),
}
# Training rows, noise in standard deviations (None: binary labels), further columns without effect.
FORMULA_SETTINGS = [
    (120, 0.2, 0),
    (800, 0.02, 0),
    (2500, 0.1, 2),
    (8000, 0.03, 0),
    (700, 0.2, 54),
    (600, None, 2),
    (1500, None, 54),
]
# Training rows, distinct codes, whether the target is binary.
CODE_SETTINGS = [(800, 30, False), (3000, 40, True), (4000, 150, False), (9000, 300, False)]
# Training rows, columns, noise as in FORMULA_SETTINGS.
LINEAR_SETTINGS = [(50, 8, 0.3), (80, 20, 2), (150, 60, 0.5), (400, 30, 0.1), (200, 40, None)]
# Training rows, binary columns, conjunctions of three columns.
RULE_SETTINGS = [(300, 10, 3), (700, 12, 6), (1000, 16, 8), (2500, 20, 10)]
# Training rows, columns, classes.
CLUSTER_SETTINGS = [(150, 50, 2), (300, 30, 2), (500, 15, 3), (1200, 60, 8)]


@dataclass
class Split:
    """A task with row indices. `loss_offset` is added to losses, to bound ratios of tiny ones."""

    task: Task
    training_indices: np.ndarray
    test_indices: np.ndarray
    loss_offset: float = 0.0


def create_split_makers(data_directory):
    """Return a dictionary from each task's name to a function from a seed to a `Split`."""
    makers = {}
    for index, (name, task) in enumerate(_sample_unreported_tasks()):
        # The largest tables keep enough training rows to get the configs for large tables.
        row_count = int(len(task.y) * (0.8 if len(task.y) > 7500 else 0.6))
        makers[f"survey/{name}"] = partial(_split_survey_task, task, row_count)
        has_rare_class = task.is_classification and np.bincount(task.y).min() < len(task.y) / 20
        if index % 2 and not has_rare_class:
            makers[f"small/{name}"] = partial(_split_survey_task, task, SMALL_ROW_COUNT)
    for name, (*_, row_counts) in LARGE_DATASETS.items():
        for row_count in row_counts:
            maker = partial(_split_large_dataset, data_directory, name, row_count)
            makers[f"subsample/{name}, {row_count} rows"] = maker
    for name, setting in product(FORMULAS, FORMULA_SETTINGS):
        makers[f"formula/{name} {setting}"] = partial(_split_formula, FORMULAS[name], *setting)
    for name, make_split, settings in [
        ("integer_codes", _split_integer_codes, CODE_SETTINGS),
        ("dense_linear", _split_dense_linear, LINEAR_SETTINGS),
        ("boolean_rule", _split_boolean_rule, RULE_SETTINGS),
        ("clusters", _split_clusters, CLUSTER_SETTINGS),
    ]:
        for setting in settings:
            makers[f"formula/{name} {setting}"] = partial(make_split, *setting)
    return makers


def _sample_unreported_tasks():
    reported_datasets = {name.split(":")[0] for name, _ in sample_tasks(REPORTED_SURVEY_SEED)}
    for name, task in sample_tasks(SURVEY_SEED):
        dataset = name.split(":")[0]
        if dataset not in reported_datasets and not REPORTED_ITEMS.search(dataset.lower()):
            yield name, task


def _split_task(task, training_row_count, seed):
    indices = train_test_split(
        np.arange(len(task.y)),
        train_size=training_row_count,
        test_size=min(TEST_ROW_COUNT, len(task.y) - training_row_count),
        stratify=task.y if task.is_classification else None,
        random_state=seed,
    )
    return Split(task, *indices)


def _split_survey_task(task, row_count, seed):
    split = _split_task(task, row_count, seed)
    return replace(split, loss_offset=compute_trivial_loss(task))


@cache
def _read_large_dataset(data_directory, name):
    frame = pd.read_csv(data_directory / "large" / f"{name}.csv.xz")
    return frame.sample(min(len(frame), 50_000), random_state=0)


def _split_large_dataset(data_directory, name, row_count, seed):
    """Subsample a large dataset. Half of the seeds give it monotonic constraints."""
    target_name, increasing, decreasing, _ = LARGE_DATASETS[name]
    frame = _read_large_dataset(data_directory, name)
    X, y = frame.drop(columns=target_name), frame[target_name].to_numpy()
    signs = dict.fromkeys(increasing, 1) | dict.fromkeys(decreasing, -1)
    return _split_task(Task(X, y, set(y) == {0, 1}, signs if seed % 2 else {}), row_count, seed)


def _split_formula(formula, row_count, noise_scale, idle_column_count, seed):
    rng = np.random.default_rng(seed)
    X = rng.random((row_count + TEST_ROW_COUNT, 6 + idle_column_count))
    return _split_simulation(X, formula(*X[:, :6].T), row_count, noise_scale, seed)


def _split_integer_codes(row_count, code_count, is_classification, seed):
    """Simulate a numeric column of identifiers, each with an independent effect."""
    rng = np.random.default_rng(seed)
    X = rng.random((row_count + TEST_ROW_COUNT, 5))
    X[:, 4] = codes = rng.integers(code_count, size=len(X))
    signal = X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(0, 0.25, code_count)[codes]
    return _split_simulation(X, signal, row_count, None if is_classification else 0.3, seed)


def _split_dense_linear(row_count, column_count, noise_scale, seed):
    """Simulate a linear function to which all columns contribute."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count + TEST_ROW_COUNT, column_count))
    signal = X @ np.abs(rng.normal(size=column_count))
    return _split_simulation(X, signal, row_count, noise_scale, seed)


def _split_boolean_rule(row_count, column_count, term_count, seed):
    """Simulate labels from a disjunction of conjunctions of binary columns."""
    rng = np.random.default_rng(seed)
    X = rng.random((row_count + TEST_ROW_COUNT, column_count)) < 0.5
    terms = [rng.choice(column_count, 3, replace=False) for _ in range(term_count)]
    signal = X[:, terms].all(axis=2).any(axis=1)
    return _split_simulation(1.0 * X, 1.0 * signal, row_count, None, seed)


def _split_clusters(row_count, column_count, class_count, seed):
    """Simulate correlated columns: noisy projections of four latent clusters per class."""
    rng = np.random.default_rng(seed)
    centers = rng.normal(size=(4 * class_count, 8))
    clusters = rng.integers(len(centers), size=row_count + TEST_ROW_COUNT)
    latent = rng.normal(centers[clusters], 0.6)
    X = rng.normal(np.tanh(latent @ rng.normal(0, 0.3, (8, column_count))), 0.3)
    task = Task(pd.DataFrame(X).add_prefix("x"), clusters % class_count, True, {})
    return _split_task(task, row_count, seed)


def _split_simulation(X, signal, row_count, noise_scale, seed):
    """Add noise to `signal`. Half of the seeds constrain the first two columns to increase."""
    rng = np.random.default_rng([seed, 1])
    signal = (signal - signal.mean()) / signal.std()
    if noise_scale is None:
        y = (rng.random(len(X)) < expit(5 * signal)).astype(int)
    else:
        y = rng.normal(signal, noise_scale)
    signs = {"x0": 1, "x1": 1} if seed % 2 else {}
    task = Task(pd.DataFrame(X).add_prefix("x"), y, noise_scale is None, signs)
    return _split_task(task, row_count, seed)
