"""`audit`: a search for inputs on which a model violates hints."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hintfast.data.validation import FloatArray, check_integer, check_real, resolve_seed
from hintfast.diagnostics.hint_evaluator import HintEvaluator
from hintfast.diagnostics.label_conflicts import find_label_conflicts
from hintfast.diagnostics.model_adapter import ModelAdapter
from hintfast.diagnostics.report import Finding, Report
from hintfast.diagnostics.violation_search import search_violations
from hintfast.hints.base import Hint
from hintfast.hints.schema import Schema


def audit(
    model: Any,
    X: Any,
    hints: Hint | Sequence[Hint] | Mapping[str, Hint] | None = None,
    y: Any = None,
    samples: int = 10_000,
    seed: int | None = 0,
    *,
    tolerance: float | None = None,
) -> Report:
    """Check hints on a model, by sampling examples and then searching for larger violations.

    Parameters
    ----------
    model
        A hintfast model or learner, any fitted scikit-learn-style model or pipeline, or a
        function of a table. A classifier is evaluated on its probabilities, or else its votes.
    X : array or data frame
        The model's inputs. Probes are sampled on and around these rows, and are passed to the
        model in a table of the same type.
    hints : list of Hint, optional
        By default those of a learner or a hintfast estimator, except its `Examples`.
    y : array, optional
        Labels for X. With them, each finding also reports whether they contradict its hint.
    samples : int
        The number of examples to sample for each hint. The search evaluates a few times as many
        for each of the hint's columns or transforms.
    seed : int or None
    tolerance : float, optional
        The largest accepted violation, in the output's units. The default is the rounding error
        for a guaranteed hint, and else 1% of the standard deviation of the predictions on X.

    Returns
    -------
    Report

    Examples
    --------
    >>> import numpy as np
    >>> import hintfast as hf
    >>> X = np.random.default_rng(0).uniform(size=(200, 3))
    >>> def model(X):  # drops by 0.1 in a thousandth of the unit cube
    ...     return X[:, 0] - 0.1 * (abs(X - 0.5) < 0.05).all(axis=1)
    >>> finding = hf.audit(model, X, [hf.Monotonicity(increasing=[0])])["monotonicity"]
    >>> finding.status, finding.violated_columns, round(finding.max_violation, 2)
    ('violated', (0,), 0.1)
    >>> finding.counterexample[:, 0].round(2)
    array([0.45, 0.45])
    """
    samples, seed = check_integer(samples, "samples", 1), resolve_seed(seed)
    if tolerance is not None and not 0 <= check_real(tolerance, "tolerance") < math.inf:
        raise ValueError(f"tolerance must be finite and not negative, got {tolerance}.")
    adapter = ModelAdapter(model, X, y)
    hints_by_name = adapter.resolve_hints(hints)
    if not hints_by_name:
        raise ValueError(
            "There is no hint to check. Pass some, such as hints=[Monotonicity(increasing=[0])]; "
            "only a Learner and hintfast's estimators have default hints."
        )
    targets = None if y is None else adapter.encode_targets(y)
    # Validate all hints before the first search.
    evaluators = [
        HintEvaluator(adapter, name, hint, tolerance, np.random.default_rng(seed))
        for name, hint in hints_by_name.items()
    ]
    findings = {}
    for evaluator in evaluators:
        finding = _audit_hint(evaluator, samples)
        findings[evaluator.name] = (
            finding if targets is None else _add_label_conflicts(finding, evaluator, targets)
        )
    return Report(findings)


def _audit_hint(evaluator: HintEvaluator, sample_count: int) -> Finding:
    adapter = evaluator.adapter
    violation_count, valid_count = search_violations(evaluator, sample_count)
    violation, tolerance = evaluator.confirm_worst_violation()
    finding = Finding(
        status="guaranteed" if evaluator.is_guaranteed else "held",
        violation_rate=0.0,
        max_violation=violation,
        tolerance=tolerance,
        probes=evaluator.probe_count,
        counterexample=None,
        contradicted=None,
    )
    if violation <= tolerance:
        return finding
    assert evaluator.worst_example is not None
    rows = evaluator.worst_example.points[:: -1 if evaluator.is_reversed else 1, 0]
    return replace(
        finding,
        status="violated",
        violation_rate=max(violation_count, 1) / max(valid_count, 1),
        counterexample=adapter.write_table(rows),
        counterexample_rows=adapter.serialize_rows(rows),
        violated_columns=_get_column_keys(evaluator.confirm_violated_columns(), adapter.schema),
    )


def _add_label_conflicts(
    finding: Finding, evaluator: HintEvaluator, targets: FloatArray
) -> Finding:
    rows, schema = evaluator.adapter.rows, evaluator.adapter.schema
    conflicts = find_label_conflicts(
        evaluator.hint, rows, targets, schema, schema.is_categorical, evaluator.spec
    )
    columns = sorted({conflict.column for conflict in conflicts if conflict.column is not None})
    return replace(
        finding,
        contradicted=bool(conflicts),
        contradicted_columns=_get_column_keys(columns, schema),
    )


def _get_column_keys(columns: Iterable[int], schema: Schema) -> tuple[Hashable, ...]:
    """Return the columns' names, or their indices if the table has no names."""
    return tuple(schema.names[column] if schema.names else column for column in columns)
