"""Record the estimators' accuracy against its targets."""

import numpy as np
import pytest

from bench.accuracy import estimators
from bench.accuracy.tasks import OTHER_TASKS, TUNING_TASKS
from bench.results import require_at_least, require_at_most

RUN_COUNT = 5
TASK_GROUPS = {"tuning": TUNING_TASKS, "other": OTHER_TASKS}
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture
def seeds(seed):
    first_seed = estimators.FIRST_SEED + seed
    return range(first_seed, first_seed + RUN_COUNT)


@pytest.mark.parametrize("group", TASK_GROUPS)
def test_loss_against_boosted_trees(record_metric, data_directory, seeds, group):
    prefix, ratios = "loss relative to the best monotone boosted trees", []
    for name, load_task in TASK_GROUPS[group].items():
        losses = estimators.compute_losses(load_task(data_directory), seeds[0])
        ratios.append(estimators.compute_loss_ratio(*losses))
        record_metric(f"{prefix}, {name}", ratios[-1], require_at_most(1.02))
    name = f"{prefix}, median of the {group} datasets"
    record_metric(name, np.median(ratios), require_at_most(0.9))


def test_symmetry_replaces_three_quarters_of_rows(record_metric, data_directory, seeds):
    errors = [estimators.compute_symmetry_errors(data_directory, seed) for seed in seeds]
    symmetric_error, unconstrained_error, _ = np.mean(errors, axis=0)
    name = "grid_stability: error of 250 rows with the symmetry, relative to 1,000 rows without"
    record_metric(name, symmetric_error / unconstrained_error, require_at_most(1))


def test_committee_accuracy(record_metric, data_directory, seeds):
    accuracies = [estimators.compute_committee_accuracies(data_directory, seed) for seed in seeds]
    committee_accuracy, logistic_accuracy = np.mean(accuracies, axis=(0, 1))
    name = "accuracy of CommitteeClassifier, with that of logistic regression as the target"
    record_metric(name, committee_accuracy, require_at_least(logistic_accuracy), unit="%")
