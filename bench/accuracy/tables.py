"""Read numeric CSV datasets, and print Markdown tables."""

from functools import cache

import numpy as np


@cache
def read_dataset(data_directory, name):
    """Return X, y and X's column names from a CSV file with a header and the target last."""
    with (data_directory / f"{name}.csv").open() as file:
        column_names = file.readline().split(",")[:-1]
        values = np.loadtxt(file, delimiter=",")
    return values[:, :-1], values[:, -1], column_names


def check_datasets_exist(parser, data_directory, names):
    """Exit with a usage error if `data_directory` lacks the CSV file of one of `names`."""
    for name in names:
        if not (data_directory / f"{name}.csv").is_file():
            parser.error(f"--data={data_directory} does not contain {name}.csv")


def print_table(title, header, rows):
    print(f"\n### {title}\n")
    for row in [header, ["---"] * len(header), *rows]:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
