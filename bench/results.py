"""Data classes for benchmark results, their metrics, and the targets of those metrics."""

from dataclasses import dataclass, field
from typing import Any, Self

# The key of the implementation under test. Every other key of `Result.seconds` is a baseline.
HINTFAST = "hintfast"


@dataclass(frozen=True)
class Target:
    """A bound on a metric. Create one with `require_at_least` or `require_at_most`."""

    bound: float
    is_lower_bound: bool
    baseline: str | None = None


def require_at_least(bound: float, baseline: str | None = None) -> Target:
    """Create a lower bound. In a timing, it bounds the speedup over `baseline` (or the fastest)."""
    return Target(bound, is_lower_bound=True, baseline=baseline)


def require_at_most(bound: float, baseline: str | None = None) -> Target:
    """Create an upper bound. In a timing, it bounds the time over `baseline` (or the fastest)."""
    return Target(bound, is_lower_bound=False, baseline=baseline)


@dataclass(frozen=True)
class Metric:
    """A measured value and its target."""

    value: float
    target: Target
    unit: str = "×"

    @classmethod
    def from_times(cls, seconds: dict[str, float], target: Target) -> Self:
        """Compute the speedup if `target` is a lower bound, and its reciprocal otherwise."""
        baseline = target.baseline or min(seconds.keys() - {HINTFAST}, key=seconds.__getitem__)
        speedup = seconds[baseline] / seconds[HINTFAST]
        value = speedup if target.is_lower_bound else 1 / speedup
        return cls(value, Target(target.bound, target.is_lower_bound, baseline))

    @property
    def meets_target(self) -> bool:
        bound = self.target.bound
        return self.value >= bound if self.target.is_lower_bound else self.value <= bound


@dataclass
class Result:
    """The metrics of one workload. `seconds` (per `unit`) and `notes` are by implementation."""

    name: str
    metrics: list[Metric]
    seconds: dict[str, float] = field(default_factory=dict)
    unit: str = "call"
    notes: dict[str, str] = field(default_factory=dict)
    show_in_chart: bool = True
    footnote: str = ""

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> Self:
        metrics = [
            Metric(metric["value"], Target(**metric["target"]), metric["unit"])
            for metric in record["metrics"]
        ]
        return cls(**record | {"metrics": metrics})
