"""Compare the test errors of the five schedules, at equal time and at equal step counts."""

import time
from functools import partial

import numpy as np

import hintfast as hf
from bench.accuracy import problems
from bench.accuracy.bootstrap import compute_geometric_mean, format_with_standard_error
from bench.accuracy.tables import print_table

RUN_COUNT = 16
DATASETS = ["auto_mpg", "concrete", "california_housing", "grid_stability", "tic_tac_toe"]
STEP_BUDGETS = [4000, 24_000]  # in steps of SimpleRotation
STEPS_PER_TIMING = 2000

# Each factory takes the number of hints other than the examples.
SCHEDULE_FACTORIES = {
    "SimpleRotation": lambda hint_count: hf.SimpleRotation(),
    "WeightedRotation": lambda hint_count: hf.WeightedRotation(),
    "MaximumError": lambda hint_count: hf.MaximumError(),
    "MaximumWeightedError": lambda hint_count: hf.MaximumWeightedError([1] + [10] * hint_count),
    "AdaptiveMinimization": lambda hint_count: hf.AdaptiveMinimization(),
}
# The weights above and AdaptiveMinimization's default estimate were tuned on the first five only.
CASES = {
    "small sample": problems.make_small_sample_case,
    "large sample": problems.make_large_sample_case,
    "duplicate hints": problems.make_duplicate_hints_case,
    "column swaps": problems.make_column_swaps_case,
    "auto_mpg": partial(problems.load_monotone_case, "auto_mpg", 150),
    "noise-free": problems.make_noise_free_case,
    "concrete": partial(problems.load_monotone_case, "concrete", 150),
    "california_housing": partial(problems.load_monotone_case, "california_housing", 5000),
    "grid_stability": problems.load_grid_stability_case,
    "tic_tac_toe": problems.load_tic_tac_toe_case,
}


def make_learners(problem, hints):
    return [
        problem.make_learner(hints, make_schedule(len(hints)))
        for make_schedule in SCHEDULE_FACTORIES.values()
    ]


def measure_step_seconds(data_directory):
    """Time the schedules in interleaved rounds. The result's axes are case, budget and schedule."""
    round_count = STEP_BUDGETS[-1] // STEPS_PER_TIMING
    seconds = np.empty((len(CASES), round_count, len(SCHEDULE_FACTORIES)))
    for make_case, case_seconds in zip(CASES.values(), seconds, strict=True):
        learners = make_learners(*make_case(0, data_directory))
        for round_seconds in case_seconds:
            for schedule_index, learner in enumerate(learners):
                start = time.thread_time()
                learner.run(STEPS_PER_TIMING)
                round_seconds[schedule_index] = (time.thread_time() - start) / STEPS_PER_TIMING
    return np.stack(
        [np.median(seconds[:, : budget // STEPS_PER_TIMING], axis=1) for budget in STEP_BUDGETS],
        axis=1,
    )


def evaluate_checkpoints(checkpoints, problem, learner):
    """Return the test error at each step in `checkpoints`, and the fraction of examples steps."""
    errors, examples_step_count = {}, 0
    for checkpoint in np.unique(checkpoints).tolist():
        examples_step_count += learner.run(checkpoint - learner.step).visits["examples"]
        errors[checkpoint] = problem.compute_test_error(learner.network)
    return np.vectorize(errors.get)(checkpoints), examples_step_count / learner.step


def print_error_ratios(title, errors):
    """Print the first schedule's error and the others' ratios to it. Axes: run, case, schedule."""
    ratios = errors[..., 1:] / errors[..., :1]
    groups = {name: [case_index] for case_index, name in enumerate(CASES)}
    groups |= {"first five": slice(5), "last five": slice(5, None)}
    rows = [
        [name, f"{compute_geometric_mean(errors[:, group, 0], axis=None):.3f}"]
        + [
            format_with_standard_error(compute_geometric_mean, runs)
            for runs in compute_geometric_mean(ratios[:, group], axis=1).T
        ]
        for name, group in groups.items()
    ]
    print_table(title, ["problem", *SCHEDULE_FACTORIES], rows)


def print_values_by_case(title, values, format_spec):
    rows = [
        [name, *(format(value, format_spec) for value in case_values)]
        for name, case_values in zip(CASES, values, strict=True)
    ]
    print_table(title, ["problem", *SCHEDULE_FACTORIES], rows)


def compare_schedules(seeds, data_directory, step_seconds):
    equal_steps = np.broadcast_to(np.array(STEP_BUDGETS)[:, None], step_seconds.shape)
    equal_time = np.rint(equal_steps * step_seconds[..., :1] / step_seconds).astype(int)
    checkpoints = np.stack([equal_time, equal_steps])  # axes: criterion, case, budget, schedule
    errors = np.empty((len(seeds), *checkpoints.shape))
    examples_fractions = np.empty((len(seeds), len(CASES), len(SCHEDULE_FACTORIES)))
    for run_index, seed in enumerate(seeds):
        for case_index, make_case in enumerate(CASES.values()):
            problem, hints = make_case(seed, data_directory)
            for schedule_index, learner in enumerate(make_learners(problem, hints)):
                selection = np.s_[:, case_index, :, schedule_index]
                run_errors, fraction = evaluate_checkpoints(
                    checkpoints[selection], problem, learner
                )
                errors[run_index][selection] = run_errors
                examples_fractions[run_index, case_index, schedule_index] = fraction
    for criterion_index, criterion in enumerate(["equal time", "equal step counts"]):
        for budget_index, budget in enumerate(STEP_BUDGETS):
            title = f"Test error of SimpleRotation after {budget:,} steps; ratios at {criterion}"
            print_error_ratios(title, errors[:, criterion_index, :, budget_index])
    print_values_by_case("Microseconds per step", 1e6 * step_seconds[:, -1], ".1f")
    print_values_by_case("Steps on the examples", examples_fractions.mean(axis=0), ".0%")


def measure_step_percentages(seed, duplicate_count):
    """Return the percentages of steps on the examples, oddness, and all monotonicity duplicates."""
    problem, (oddness, monotonicity) = problems.make_small_sample_case(seed, None)
    hints = [oddness, *[monotonicity] * duplicate_count]
    learner = problem.make_learner(hints, hf.AdaptiveMinimization())
    visits = list(learner.run(STEP_BUDGETS[-1]).visits.values())
    return 100 * np.array([*visits[:2], sum(visits[2:])]) / sum(visits)


def run_experiment(seeds, options):
    compare_schedules(seeds, options.data, measure_step_seconds(options.data))
    rows = []
    for duplicate_count in (1, 3, 10, 30):
        percentages = np.array([measure_step_percentages(seed, duplicate_count) for seed in seeds])
        cells = [format_with_standard_error(np.mean, runs, 0) for runs in percentages.T]
        rows.append([duplicate_count, *cells])
    header = ["monotonicity hints", "examples", "oddness", "all monotonicity hints"]
    print_table("Steps of AdaptiveMinimization with duplicates of one hint, %", header, rows)
