"""Format benchmark results as Markdown, and serialize them as JSON."""

import json
import platform
import sys
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from pytest_benchmark.plugin import get_cpu_info

from bench.results import HINTFAST, Metric, Result

LIBRARIES = ["hintfast", "numpy", "jax", "torch", "numba", "sklearn", "lightgbm", "xgboost"]


def format_quantity(value: float, unit: str) -> str:
    number = f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return number + (unit if unit in "×%" else f" {unit}")


def format_duration(seconds: float) -> str:
    for unit, unit_seconds in {"s": 1, "ms": 1e-3, "µs": 1e-6}.items():
        if seconds >= unit_seconds:
            return format_quantity(seconds / unit_seconds, unit)
    return format_quantity(seconds * 1e9, "ns")


def format_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Format a Markdown table, with the columns padded for display in a terminal."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    separator = ["-" * width for width in widths]
    return "\n".join(
        f"| {' | '.join(map(str.ljust, row, widths, strict=True))} |"
        for row in [header, separator, *rows]
    )


def format_verdict_cells(metric: Metric) -> list[str]:
    target = metric.target
    quantity, relation = ("speed", "≥") if target.is_lower_bound else ("time", "≤")
    return [
        f"{quantity} relative to {target.baseline}" if target.baseline else "",
        format_quantity(metric.value, metric.unit),
        f"{relation} {format_quantity(target.bound, metric.unit)}",
        "met" if metric.meets_target else "MISSED",
    ]


def format_time_rows(result: Result) -> list[list[str]]:
    return [
        [
            result.name if implementation == HINTFAST else "",
            implementation,
            f"{format_duration(seconds)} / {result.unit}",
            format_quantity(seconds / result.seconds[HINTFAST], "×"),
            result.notes.get(implementation, ""),
        ]
        for implementation, seconds in result.seconds.items()
    ]


def describe_environment() -> str:
    """Name the processor, and the version of each library that the run has imported."""
    versions = [
        f"{name} {sys.modules[name].__version__}" for name in LIBRARIES if name in sys.modules
    ]
    cpu = get_cpu_info()
    processor = f"{cpu.get('brand_raw')} (family {cpu.get('family')}, model {cpu.get('model')})"
    return ", ".join([processor, f"Python {platform.python_version()}", *versions])


def format_markdown(results: Sequence[Result]) -> str:
    """Format the times, then the verdicts, which therefore stay visible in a terminal."""
    metrics = [(result.name, metric) for result in results for metric in result.metrics]
    met_count = sum(metric.meets_target for _, metric in metrics)
    sections = [
        format_table(
            ["workload", "implementation", "median time", f"relative to {HINTFAST}", "notes"],
            [row for result in results for row in format_time_rows(result)],
        ),
        *dict.fromkeys(result.footnote for result in results if result.footnote),
        format_table(
            ["workload", "ratio", "measured", "target", "verdict"],
            [[name, *format_verdict_cells(metric)] for name, metric in metrics],
        ),
        f"{met_count} of {len(metrics)} targets met. {describe_environment()}.",
    ]
    return "\n\n".join(sections) + "\n"


def write_json(results: Sequence[Result], path: Path) -> None:
    document = {"environment": describe_environment(), "results": list(map(asdict, results))}
    path.write_text(json.dumps(document, indent=1))


def read_json(path: Path) -> list[Result]:
    return [Result.from_json(record) for record in json.loads(path.read_text())["results"]]
