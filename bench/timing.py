"""Time implementations in interleaved rounds, so that load on the machine affects all equally."""

import gc
from collections.abc import Callable
from dataclasses import dataclass
from math import ceil
from statistics import median
from timeit import timeit

from pytest_benchmark.fixture import BenchmarkFixture

from bench.results import HINTFAST

SAMPLE_SECONDS = 0.01
# The previous implementation evicts this one's data from the CPU caches. For calls shorter than
# this, which the cache misses would distort, an untimed call precedes each sample.
MAX_SECONDS_FOR_CACHE_WARMUP = 0.05
MIN_ROUNDS = 3


@dataclass(frozen=True)
class TimedCall:
    """A callable without arguments, and the units of work (rows, steps) that one call does."""

    function: Callable[[], object]
    unit_count: float


def estimate_call_seconds(function: Callable[[], object]) -> float:
    """Call `function` once to exclude compilation, then estimate the duration of a call."""
    function()
    call_count = 1
    while (elapsed := timeit(function, number=call_count)) < SAMPLE_SECONDS / 10:
        call_count *= 10
    return elapsed / call_count


def time_interleaved(
    benchmark: BenchmarkFixture, calls: dict[str, TimedCall], total_seconds: float
) -> dict[str, float]:
    """Return the median seconds per unit of work of each call, within about `total_seconds`."""
    estimates = {name: estimate_call_seconds(call.function) for name, call in calls.items()}
    call_counts = {name: ceil(SAMPLE_SECONDS / estimates[name]) for name in calls}
    needs_warmup = {name: estimates[name] < MAX_SECONDS_FOR_CACHE_WARMUP for name in calls}
    round_seconds = sum(
        (needs_warmup[name] + call_counts[name]) * estimates[name] for name in calls
    )
    round_count = max(MIN_ROUNDS, round(total_seconds / round_seconds))
    samples: dict[str, list[float]] = {name: [] for name in calls if name != HINTFAST}

    def warm_cache(name: str) -> None:
        if needs_warmup[name]:
            calls[name].function()

    def time_baselines() -> None:
        for name, times in samples.items():
            warm_cache(name)
            times.append(timeit(calls[name].function, number=call_counts[name]) / call_counts[name])
        warm_cache(HINTFAST)

    # pytest-benchmark times only hintfast, so its options to save and compare runs apply to that.
    warm_cache(HINTFAST)
    gc.disable()  # timeit does the same for the baselines
    try:
        benchmark.pedantic(
            calls[HINTFAST].function,
            teardown=time_baselines,
            rounds=round_count,
            iterations=call_counts[HINTFAST],
        )
    finally:
        gc.enable()
    samples = {HINTFAST: benchmark.stats.stats.data} | samples
    return {name: median(times) / calls[name].unit_count for name, times in samples.items()}
