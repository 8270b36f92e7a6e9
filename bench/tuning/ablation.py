"""Measure what each training config and special case of the estimators' search contributes.

Each run appends one JSON line per task and split to RESULTS, skips those that are there already,
and prints a summary of the file. bench/tuning/README.md has the method and the decision rule.
"""

import argparse
import json
import re
import warnings
import zlib
from pathlib import Path

import numpy as np
import pandas as pd

from bench.accuracy.tables import print_table
from bench.tuning.held_out_tasks import LARGE_DATASETS, create_split_makers
from bench.tuning.paired_fits import COMPONENTS, PairedFits


def ablate_separately(fits, components):
    """Remove each eligible component in turn. One that was not selected counts as a ratio of 1."""
    baseline_loss, eligible, selected = fits.compute_loss(), fits.eligible, fits.selected
    results = []
    for name in sorted(eligible.intersection(components)):
        ratio = fits.compute_loss({name}) / baseline_loss if name in selected else 1.0
        results.append({"removed": name, "selected": name in selected, "ratio": ratio})
    return results


def ablate_jointly(fits, components):
    """Remove all `components` at once, unless none of them is eligible."""
    baseline_loss = fits.compute_loss()
    if fits.eligible.isdisjoint(components):
        return []
    is_selected = not fits.selected.isdisjoint(components)
    ratio = fits.compute_loss(components) / baseline_loss
    return [{"removed": " + ".join(components), "selected": is_selected, "ratio": ratio}]


def read_records(path):
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def run_ablation(arguments):
    finished = {(record["task"], record["split"]) for record in read_records(arguments.results)}
    makers = create_split_makers(arguments.data)
    ablate = ablate_jointly if arguments.joint else ablate_separately
    for split_index in arguments.splits:
        # In the order of their checksums, so that an interrupted run covers all sources of tasks.
        for checksum, name in sorted((zlib.crc32(name.encode()), name) for name in makers):
            if (name, split_index) in finished or not re.search(arguments.tasks, name):
                continue
            seed = checksum % 900 + split_index  # consecutive splits alternate in parity
            split = makers[name](seed)
            fits = PairedFits(split, seed, reuse_networks=not arguments.joint)
            record = {
                "task": name,
                "split": split_index,
                "shape": [len(split.training_indices), split.task.X.shape[1]],
                "is_classification": split.task.is_classification,
                "is_constrained": bool(split.task.monotonic_signs),
                "results": ablate(fits, arguments.remove),
            }
            with arguments.results.open("a") as file:
                print(json.dumps(record), file=file)


def format_mean(log_ratios):
    """Format the mean of log ratios and its standard error, in percent."""
    return f"{100 * log_ratios.mean():+.2f} ± {100 * log_ratios.sem():.2f}"


def print_summary(records):
    frame = pd.json_normalize(records, "results", "task")
    frame["log_ratio"] = np.log(frame.ratio)
    rows = []
    for removed, results in frame.groupby("removed"):
        log_ratios = results.groupby("task").log_ratio.mean()
        is_simulated = log_ratios.index.str.startswith("formula/")
        rows.append(
            [
                f"`{removed}`",
                len(log_ratios),
                f"{results.selected.mean():.0%}",
                *map(
                    format_mean, (log_ratios, log_ratios[~is_simulated], log_ratios[is_simulated])
                ),
                f"{np.exp(log_ratios.max()):.2f}",
                log_ratios.idxmax(),
            ]
        )
    header = ["removed", "tasks", "selected", "all", "real", "simulated", "worst ratio", "its task"]
    print_table("Change of the test loss, in percent", header, rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, metavar="RESULTS", help="a JSON Lines file")
    parser.add_argument("--data", type=Path, help="the data directory; omit it to only summarize")
    parser.add_argument("--splits", type=int, nargs="+", default=[0], help="indices below 100")
    parser.add_argument("--tasks", default="", help="a regular expression for the tasks' names")
    parser.add_argument("--remove", nargs="+", choices=COMPONENTS, default=COMPONENTS)
    parser.add_argument("--joint", action="store_true", help="remove the components together")
    arguments = parser.parse_args()
    if arguments.joint and arguments.remove is COMPONENTS:
        parser.error("--joint requires --remove with the names of the components")
    if arguments.data:
        for name in LARGE_DATASETS:
            if not (arguments.data / "large" / f"{name}.csv.xz").is_file():
                parser.error(f"--data={arguments.data} does not contain large/{name}.csv.xz")
        warnings.filterwarnings("ignore", "The labels contradict")
        run_ablation(arguments)
    if not (records := read_records(arguments.results)):
        parser.error(f"{arguments.results} contains no results; pass --data to compute them")
    print_summary(records)


if __name__ == "__main__":
    main()
