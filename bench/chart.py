"""Plot the measured speedups and their targets as a bar chart."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.patches import Patch

from bench.report import format_quantity
from bench.results import Result

MET_COLOR, MISSED_COLOR = "#2a7ab0", "#d9822b"


def plot_speedups(results: Sequence[Result], path: Path) -> None:
    """Plot each result's first metric if its target is a speedup above 1, with training first."""
    bars = [
        (result.name, metric)
        for result in results
        if result.show_in_chart
        for metric in result.metrics[:1]
        if metric.target.baseline and metric.target.is_lower_bound and metric.target.bound > 1
    ]
    bars.sort(key=lambda bar: not bar[0].startswith("training"))
    names, metrics = [name for name, _ in bars], [metric for _, metric in bars]
    positions = range(len(bars))
    figure = Figure(figsize=(9, 1.2 + 0.24 * len(bars)), layout="constrained")
    axes = figure.subplots()
    axes.barh(
        positions,
        [metric.value - 1 for metric in metrics],
        left=1,
        color=[MET_COLOR if metric.meets_target else MISSED_COLOR for metric in metrics],
    )
    target_markers = axes.scatter(
        [metric.target.bound for metric in metrics], positions, c="k", marker="|", label="target"
    )
    axes.axvline(1, color="grey", linewidth=0.5)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.set_xlabel("speedup of hintfast over the baseline")
    axes.set_yticks(positions, names)
    axes.set_ylim(len(bars), -1)
    axes.secondary_yaxis("right").set_yticks(
        positions,
        [f"{format_quantity(metric.value, '×')} {metric.target.baseline}" for metric in metrics],
    )
    handles = [
        Patch(color=MET_COLOR, label="met"),
        Patch(color=MISSED_COLOR, label="missed"),
        target_markers,
    ]
    figure.legend(handles=handles, loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(path, dpi=90)
