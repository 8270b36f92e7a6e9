"""Command-line options, fixtures and the final report of the benchmarks. See ``README.md``."""

from pathlib import Path

import pytest

# These modules must not import NumPy, which would start its threads before the affinity is set.
from bench import affinity, report
from bench.results import HINTFAST, Metric, Result
from bench.timing import TimedCall, time_interleaved

RESULTS_KEY = pytest.StashKey[list[Result]]()


def pytest_addoption(parser):
    add_option = parser.getgroup("hintfast").addoption
    add_option("--data", type=Path, metavar="DIR", help="directory of the CSV datasets")
    add_option("--seed", type=int, default=0, help="seed of the data and of the random shapes")
    add_option("--shapes", type=int, default=32, help="number of random network shapes")
    add_option("--jax-only", action="store_true", help="time training against JAX only")
    add_option(
        "--report", type=Path, metavar="DIR", help="write bench.md, bench.json and bench.png here"
    )


def pytest_configure(config):
    affinity.pin_to_one_core()
    config.stash[RESULTS_KEY] = []


def pytest_terminal_summary(terminalreporter, config):
    if not (results := config.stash[RESULTS_KEY]):
        return
    markdown = report.format_markdown(results)
    terminalreporter.write(f"\n{markdown}")
    if output_directory := config.getoption("report"):
        from bench.chart import plot_speedups

        output_directory.mkdir(parents=True, exist_ok=True)
        (output_directory / "bench.md").write_text(markdown)
        report.write_json(results, output_directory / "bench.json")
        plot_speedups(results, output_directory / "bench.png")


@pytest.fixture
def results(pytestconfig):
    """Return the list of results that the report will contain."""
    return pytestconfig.stash[RESULTS_KEY]


@pytest.fixture
def seed(pytestconfig):
    return pytestconfig.getoption("seed")


@pytest.fixture
def data_directory(pytestconfig):
    return pytestconfig.getoption("data") or pytest.skip("requires the datasets: --data=DIR")


@pytest.fixture
def compare_times(benchmark, results):
    def compare_times(
        name,
        function,
        baselines,
        *targets,
        unit_count=1,
        unit="call",
        total_seconds=0.8,
        core_count=1,
        show_in_chart=True,
    ):
        """Time `function` against `baselines`, and append and return the `Result`.

        Parameters
        ----------
        name : str
            The workload's name in the report.
        function : callable or TimedCall
            The hintfast implementation. It takes no arguments.
        baselines : dict of str to callable or TimedCall
        *targets : Target
        unit_count : float
            The units of work in one call, unless a `TimedCall` has its own count.
        unit : str
            The name of a unit of work, such as "row".
        total_seconds : float
            The time budget. Two warm-up calls and `timing.MIN_ROUNDS` rounds run regardless.
        core_count : int
            The number of cores that the implementations may use.
        show_in_chart : bool
        """
        if core_count > len(affinity.AVAILABLE_CORES):
            pytest.skip(f"requires {core_count} cores")
        calls = {
            implementation: call if isinstance(call, TimedCall) else TimedCall(call, unit_count)
            for implementation, call in ({HINTFAST: function} | baselines).items()
        }
        with affinity.use_cores(core_count):
            seconds = time_interleaved(benchmark, calls, total_seconds)
        metrics = [Metric.from_times(seconds, target) for target in targets]
        results.append(Result(name, metrics, seconds, unit, show_in_chart=show_in_chart))
        return results[-1]

    return compare_times


@pytest.fixture
def record_metric(results):
    def record_metric(name, value, target, unit="×"):
        """Append a `Result` for a value that the test has measured itself."""
        results.append(Result(name, [Metric(float(value), target, unit)]))

    return record_metric
