"""The result of an audit."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from hintfast.data.names import format_name
from hintfast.migration import upgrade_state

TABLE_HEADER = "hint", "status", "violation rate", "max violation", "tolerance", "probes", ""
TABLE_ALIGNMENTS = "<<>>>><"


@dataclass(frozen=True, eq=False)
class Finding:
    """The result of the audit of one hint.

    Attributes
    ----------
    status : {"guaranteed", "held", "violated"}
        The first two mean that no probe violated the hint. "guaranteed" also means that the hint
        is a hard constraint of the model, so that it holds for every input.
    violation_rate : float
        The fraction of the randomly sampled examples that violated the hint. If only the search
        found a violation, it counts as one example.
    max_violation : float
        The largest violation found, in the output's units. For a custom hint it is the square
        root of one example's error.
    tolerance : float
        The value that a violation must exceed. With several outputs, `max_violation` and
        `tolerance` are those of the worst output.
    probes : int
        The number of examples evaluated, by sampling and by search.
    counterexample : table or None
        If violated, the rows of the worst example, x before x′, in a table of the type of X.
    contradicted : bool or None
        Whether the labels contradict the hint; None without `y`.
    counterexample_rows : list or None
        The counterexample as JSON data, as in `to_dict`.
    violated_columns : tuple
        For a hint that lists columns, all those along which a violation was found, by name or, if
        X has no names, by index.
    contradicted_columns : tuple
        Likewise, all the columns along which the labels contradict the hint.
    """

    status: Literal["guaranteed", "held", "violated"]
    violation_rate: float
    max_violation: float
    tolerance: float
    probes: int
    counterexample: Any
    contradicted: bool | None
    counterexample_rows: list[Any] | None = field(default=None, repr=False)
    violated_columns: tuple[Hashable, ...] = ()
    contradicted_columns: tuple[Hashable, ...] = ()

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(upgrade_state("Finding", state))

    def to_dict(self) -> dict[str, Any]:
        """Convert to JSON data. A row is a list, or a dict if X has names; missing is None."""
        return {
            "status": self.status,
            "violation_rate": self.violation_rate,
            "max_violation": self.max_violation,
            "tolerance": self.tolerance,
            "probes": self.probes,
            "counterexample": self.counterexample_rows,
            "contradicted": self.contradicted,
            "violated_columns": _serialize_columns(self.violated_columns),
            "contradicted_columns": _serialize_columns(self.contradicted_columns),
        }


class Report(Mapping[str, Finding]):
    """A mapping from each hint's name to its `Finding`. It prints as a table.

    Examples
    --------
    >>> import hintfast as hf
    >>> report = hf.audit(lambda X: X[:, 0] ** 2, [[-1.0], [2.0]], [hf.Approximation(low=0)])
    >>> report.ok, report["approximation"].status
    (True, 'held')
    """

    def __init__(self, findings: Mapping[str, Finding]) -> None:
        self._findings = dict(findings)

    def __getstate__(self) -> dict[str, Any]:
        return {"findings": dict(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Report.__init__(self, upgrade_state("Report", state)["findings"])

    def __getitem__(self, name: str) -> Finding:
        if name not in self._findings:
            raise KeyError(f"The report has no hint named {name!r}. It has {list(self)}.")
        return self._findings[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._findings)

    def __len__(self) -> int:
        return len(self._findings)

    @property
    def ok(self) -> bool:
        """False if any hint is violated."""
        return all(finding.status != "violated" for finding in self.values())

    def __bool__(self) -> bool:
        """Return `ok`, so that ``assert audit(...)`` fails on a violation."""
        return self.ok

    def to_dict(self) -> dict[str, dict[str, Any]]:
        """Convert to JSON data: each finding's fields, by the hint's name."""
        return {name: finding.to_dict() for name, finding in self.items()}

    def __repr__(self) -> str:
        rows = [TABLE_HEADER, *(_format_cells(name, finding) for name, finding in self.items())]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join(
            "  ".join(map("{:{}{}}".format, row, TABLE_ALIGNMENTS, widths, strict=True)).rstrip()
            for row in rows
        )


def _serialize_columns(columns: tuple[Hashable, ...]) -> list[str | int]:
    return [name if isinstance(name, str | int) else format_name(name) for name in columns]


def _format_columns(columns: tuple[Hashable, ...]) -> str:
    return f" along column{'s' * (len(columns) > 1)} {', '.join(map(repr, columns))}"


def _format_cells(name: str, finding: Finding) -> tuple[str, ...]:
    notes = []
    if finding.violated_columns:
        notes.append("violated" + _format_columns(finding.violated_columns))
    if finding.contradicted:
        columns = finding.contradicted_columns
        notes.append("contradicted by the labels" + (_format_columns(columns) if columns else ""))
    return (
        name if name.isprintable() else repr(name),
        finding.status,
        f"{100 * finding.violation_rate:.3g}%",
        f"{finding.max_violation:.3g}",
        f"{finding.tolerance:.3g}",
        f"{finding.probes:,}",
        "; ".join(notes),
    )
