"""Run the experiments on learning from hints, and print Markdown tables with error bars.

Usage: python -m bench.accuracy.hint_experiments --data DIR [NAME ...]

DIR contains CSV files with a header and the target in the last column. Each experiment takes a
few minutes.
"""

import argparse
from pathlib import Path

from bench.accuracy import data_efficiency, hint_generalization, liver, schedules
from bench.accuracy.tables import check_datasets_exist

# Each module defines DATASETS, RUN_COUNT and run_experiment(seeds, options).
EXPERIMENTS = {
    "schedules": schedules,
    "hint_generalization": hint_generalization,
    "data_efficiency": data_efficiency,
    "liver": liver,
}
FIRST_SEED = 1000  # lower seeds were used to tune the settings


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", choices=EXPERIMENTS, help="default: all")
    parser.add_argument("--data", type=Path, metavar="DIR", help="data directory")
    parser.add_argument("--runs", type=int, help="number of seeds; default: set per experiment")
    parser.add_argument("--first-seed", type=int, default=FIRST_SEED)
    parser.add_argument("--plot", type=Path, metavar="PNG", help="save the learning curves here")
    options = parser.parse_args()
    experiments = [EXPERIMENTS[name] for name in options.names or EXPERIMENTS]
    datasets = sorted({name for experiment in experiments for name in experiment.DATASETS})
    if datasets and not options.data:
        parser.error(f"--data is required: a directory with CSV files of {', '.join(datasets)}")
    check_datasets_exist(parser, options.data, datasets)
    if options.runs is not None and options.runs < 2:
        parser.error(f"--runs must be at least 2 to compute error bars, got {options.runs}")
    if options.first_seed < 0:
        parser.error(f"--first-seed must be non-negative, got {options.first_seed}")
    if options.plot and not options.plot.parent.is_dir():
        parser.error(f"the directory of --plot={options.plot} does not exist")
    for experiment in experiments:
        run_count = options.runs or experiment.RUN_COUNT
        seeds = range(options.first_seed, options.first_seed + run_count)
        experiment.run_experiment(seeds, options)


if __name__ == "__main__":
    main()
