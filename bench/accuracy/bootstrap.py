"""Bootstrap standard errors and confidence intervals of a statistic over runs."""

import numpy as np

RESAMPLE_COUNT = 1000


def compute_geometric_mean(values, axis=0):
    return np.exp(np.log(values).mean(axis))


def bootstrap_statistic(statistic, runs):
    """Evaluate `statistic` on bootstrap resamples of `runs` along its first axis."""
    resamples = np.random.default_rng(0).integers(len(runs), size=(RESAMPLE_COUNT, len(runs)))
    return np.array([statistic(np.asarray(runs)[indices]) for indices in resamples])


def format_with_standard_error(statistic, runs, decimals=2):
    standard_error = bootstrap_statistic(statistic, runs).std()
    return f"{statistic(runs):.{decimals}f} ± {standard_error:.{decimals}f}"


def format_with_interval(statistic, runs, format_value):
    """Format the statistic and its 90% percentile interval, which suits a skewed distribution."""
    low, high = np.quantile(bootstrap_statistic(statistic, runs), [0.05, 0.95], method="nearest")
    interval = "" if low == high else f" ({format_value(low)} to {format_value(high)})"
    return format_value(statistic(runs)) + interval
