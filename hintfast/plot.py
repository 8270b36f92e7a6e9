"""Plots of a training run and of a fitted model. Each draws on Matplotlib axes and returns them."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from hintfast.data.names import format_name
from hintfast.data.validation import check_integer
from hintfast.diagnostics.model_adapter import ModelAdapter
from hintfast.diagnostics.response import Response, compute_response
from hintfast.extras import require_extra
from hintfast.hints.base import Hint
from hintfast.hints.value_objects import ColumnKey, check_column_keys
from hintfast.training.history import History

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = ["errors", "response", "visits"]

MAX_DECADES = 7
MAX_WINDOWS = 60
MAX_GRID_SIZE_WITH_MARKERS = 20
VIOLATION_COLORS = "red", "darkorange", "purple"

# Lengths of text are in points, and lengths in the axes are fractions of their size.
MIN_FONT_SIZE, MAX_FONT_SIZE = 6, 10
LINE_HEIGHT, CHARACTER_WIDTH = 1.3, 0.75  # in font sizes
MAX_CATEGORY_COUNT = 40
MAX_LABEL_LENGTH = 24
HISTOGRAM_HEIGHT = 0.12

# These text properties disable mathtext and TeX, so that a "$" in a name is drawn literally.
_PLAIN_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}


def errors(history: Any, ax: Axes | None = None) -> Axes:
    """Plot each hint's error against the training step, on a logarithmic scale that includes 0.

    Parameters
    ----------
    history : History, or a fitted estimator
    ax : Axes, optional
        By default those of a new figure.

    Examples
    --------
    >>> import hintfast as hf
    >>> from matplotlib.figure import Figure
    >>> learner = hf.Learner(hf.Network([1, 4, 1]))
    >>> name = learner.add(hf.Examples([[0], [1]], [0, 1]))
    >>> hf.plot.errors(learner.run(1000), Figure().subplots()).get_ylabel()
    'error'
    """
    history, ax = _resolve_history(history), _resolve_axes(ax)
    window_sizes = _sum_by_window(np.ones(len(history.steps)))
    means = _sum_by_window(list(history.errors.values())) / window_sizes
    style = "o" if len(window_sizes) == 1 else "-"
    lines = ax.plot(_sum_by_window(history.steps) / window_sizes, means.T, style)
    positive = means[np.isfinite(means) & (means > 0)]
    if len(positive) == means.size and positive.min() > positive.max() / 10**MAX_DECADES:
        ax.set_yscale("log")
    elif len(positive):
        minimum = max(positive.min(), positive.max() / 10**MAX_DECADES)
        threshold = 10 ** np.floor(np.log10(minimum))
        ax.set_yscale("symlog", linthresh=threshold, linscale=0.5)
        ax.set_ylim(-threshold / 4, 2 * positive.max())
    ax.set(xlabel="step", ylabel="error")
    _add_legend(ax, lines, list(history.errors))
    return ax


def visits(history: Any, ax: Axes | None = None) -> Axes:
    """Plot the fraction of the steps that the schedule gave each hint, against the training step.

    Parameters
    ----------
    history : History, or a fitted estimator
    ax : Axes, optional
        By default those of a new figure.

    Examples
    --------
    >>> import hintfast as hf
    >>> from matplotlib.figure import Figure
    >>> learner = hf.Learner(hf.Network([1, 4, 1]))
    >>> name = learner.add(hf.Examples([[0], [1]], [0, 1]))
    >>> hf.plot.visits(learner.run(1000), Figure().subplots()).get_ylabel()
    'fraction of the steps'
    """
    history, ax = _resolve_history(history), _resolve_axes(ax)
    counts = _sum_by_window(list(history.visits_between.values()))
    totals = counts.sum(axis=0)
    edges = history.steps[-1] - totals.sum() + np.cumulative_sum(totals, include_initial=True)
    fractions = counts / totals.clip(1)
    areas = ax.stackplot(edges, np.hstack([fractions, fractions[:, -1:]]), step="post", alpha=0.85)
    ax.set(xlabel="step", ylabel="fraction of the steps", ylim=(0, 1))
    ax.margins(x=0)
    _add_legend(ax, areas, list(history.visits_between))
    return ax


def response(
    model: Any,
    X: Any,
    column: ColumnKey,
    hints: Hint | Sequence[Hint] | Mapping[str, Hint] | None = None,
    ax: Axes | None = None,
    *,
    output: Any = None,
    curves: int = 30,
    seed: int | None = 0,
) -> Axes:
    """Plot the output against one column for a sample of rows (ICE curves), and mark violations.

    Monotonicity and convexity in that column, and constant bounds, are marked if their domain is
    every input or a `Box`. The tolerance is the default of `audit`, whose search is far wider. A
    histogram at the bottom shows the column's distribution in X.

    Unordered categories are sorted by their mean output. If their labels do not all fit, only the
    most frequent categories are drawn, and the axis label gives their number.

    Parameters
    ----------
    model, X, hints
        As for `audit`, but hints are optional.
    column : index or name
    ax : Axes, optional
        By default those of a new figure.
    output : index, target name, class label or ClassIndex, optional
        By default the one that the hints name, or else the only target or the second of two
        classes. Hints that apply to `column` take precedence.
    curves : int
        The number of rows to draw a curve for.
    seed : int or None
        The seed for the sample of rows.

    Examples
    --------
    >>> import numpy as np
    >>> import hintfast as hf
    >>> from matplotlib.figure import Figure
    >>> X, increasing = [[0.0], [3.0]], hf.Monotonicity(increasing=[0])
    >>> ax = hf.plot.response(np.sin, X, 0, [increasing], Figure().subplots())
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['one row', 'mean', 'violates monotonicity']
    """
    curves, adapter = check_integer(curves, "curves", 1), ModelAdapter(model, X)
    schema = adapter.schema
    (index,) = schema.get_column_indices(check_column_keys([column], "response"), "response")
    ax = _resolve_axes(ax)
    max_label_count = max(int(_measure_width(ax) / (MIN_FONT_SIZE * LINE_HEIGHT)), 1)
    result = compute_response(
        adapter,
        adapter.resolve_hints(hints),
        index,
        output,
        curve_count=curves,
        max_category_count=min(max_label_count, MAX_CATEGORY_COUNT),
        rng=np.random.default_rng(seed),
    )
    _draw_curves(ax, result)
    _draw_histogram(ax, result)
    x_label = format_name(schema.names[index]) if schema.names else f"column {index}"
    if result.category_labels is not None:
        _draw_category_labels(ax, result.category_labels, max_label_count)
    if result.omitted_category_count:
        total = len(result.positions) + result.omitted_category_count
        x_label += f" (the {len(result.positions)} most frequent of {total:,} categories)"
    if result.positions.dtype.kind == "M":
        _format_date_axis(ax)
    ax.set_xlabel(x_label + (f" ({result.unit})" if result.unit else ""), **_PLAIN_TEXT)
    ax.set_ylabel(result.output_label, **_PLAIN_TEXT)
    return ax


def _draw_curves(ax: Axes, result: Response) -> None:
    """Draw the curves, their mean, the violations and the legend."""
    positions, values = result.positions, result.values
    curves = ax.plot(positions, values.T, color="0.55", alpha=0.5, linewidth=0.7)
    has_markers = len(positions) < MAX_GRID_SIZE_WITH_MARKERS or not result.is_ordered
    (mean,) = ax.plot(
        positions,
        values.mean(axis=0),
        color="C0",
        linestyle="-" if result.is_ordered else "",
        linewidth=2.2,
        marker="o" if has_markers else "",
        zorder=4,
    )
    handles, labels = [curves[0], mean], ["one row", "mean"]
    for index, (name, is_marked) in enumerate(result.violations.items()):
        marked_positions = np.broadcast_to(positions, values.shape)[is_marked]
        color = VIOLATION_COLORS[index % len(VIOLATION_COLORS)]
        # Above the mean, which would hide the marks of identical curves.
        handles += ax.plot(
            marked_positions, values[is_marked], ".", color=color, markersize=3.5, zorder=5
        )
        labels.append(f"violates {name}")
    _add_legend(ax, handles, labels, bottom=HISTOGRAM_HEIGHT)


def _draw_histogram(ax: Axes, result: Response) -> None:
    """Draw the row counts in a band below the curves, which has no ticks on the y axis."""
    low, high = ax.get_ylim()
    ticks = [tick for tick in ax.get_yticks() if low <= tick <= high]
    height = high - low
    ax.set_yticks(ticks)
    ax.set_ylim(low - 1.5 * HISTOGRAM_HEIGHT * height, high + 0.05 * height)
    bars = ax.bar(
        result.bin_edges[:-1],
        result.row_counts / result.row_counts.max() * HISTOGRAM_HEIGHT,
        np.diff(result.bin_edges),
        align="edge",
        color="0.8",
        edgecolor="white",
        linewidth=0.5,
        transform=ax.get_xaxis_transform(),
    )
    for bar in bars:
        bar.sticky_edges.y.clear()
    ax.annotate(
        "rows",
        (0, HISTOGRAM_HEIGHT / 2),
        (-4, 0),
        "axes fraction",
        "offset points",
        color="0.45",
        fontsize="small",
        horizontalalignment="right",
        verticalalignment="center",
    )


def _draw_category_labels(ax: Axes, labels: Sequence[str], max_label_count: int) -> None:
    """Label the positions 0, 1, ... without overlap: rotate, then shrink, then skip labels."""
    stride = math.ceil(len(labels) / min(max_label_count, MAX_CATEGORY_COUNT))
    spacing = stride * _measure_width(ax) / len(labels)
    texts = [_shorten_label(label) for label in labels[::stride]]
    is_horizontal = max(map(len, texts)) * CHARACTER_WIDTH * MAX_FONT_SIZE <= spacing
    ax.set_xticks(
        range(0, len(labels), stride),
        texts,
        rotation=0 if is_horizontal else 90,
        fontsize=min(MAX_FONT_SIZE, spacing / LINE_HEIGHT),
        **_PLAIN_TEXT,
    )
    ax.set_xlim(-0.5, len(labels) - 0.5)


def _shorten_label(label: str) -> str:
    """Join the lines and elide the middle, since labels often share a prefix or a suffix."""
    label, half = " ".join(label.splitlines()), MAX_LABEL_LENGTH // 2
    return label if len(label) <= MAX_LABEL_LENGTH else f"{label[: half - 1]}…{label[-half:]}"


def _measure_width(ax: Axes) -> float:
    """Return the axes' width in points, less a margin for a later change of the layout."""
    return 0.9 * 72 * float(ax.bbox.width / ax.figure.dpi)


def _format_date_axis(ax: Axes) -> None:
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

    locator = AutoDateLocator(minticks=3, maxticks=8)  # type: ignore[no-untyped-call]
    ax.xaxis.set_major_locator(locator)
    ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]


def _resolve_history(source: Any) -> History:
    history = getattr(source, "history_", source)
    if not isinstance(history, History):
        raise TypeError(
            "history must be the History that Learner.run returns, or a fitted estimator, "
            f"got {source!r}."
        )
    if not len(history.steps):
        raise ValueError("history has no steps to draw.")
    return history


def _sum_by_window(series: Any) -> NDArray[Any]:
    """Sum the last axis over at most `MAX_WINDOWS` consecutive windows, to reduce batch noise."""
    length = np.shape(series)[-1]
    starts = np.arange(0, length, math.ceil(length / MAX_WINDOWS))
    return np.asarray(np.add.reduceat(series, starts, axis=-1))


def _resolve_axes(ax: Axes | None) -> Axes:
    """Validate `ax`, or create a figure if it is None."""
    with require_extra("plot", "hintfast.plot"):
        from matplotlib.axes import Axes

        if ax is None:
            from matplotlib import pyplot

            return pyplot.subplots(layout="constrained")[1]
    if not isinstance(ax, Axes):
        raise TypeError(f"ax must be Matplotlib axes, got {ax!r}.")
    return ax


def _add_legend(
    ax: Axes, handles: Sequence[Any], labels: Sequence[str], bottom: float = 0.0
) -> None:
    """Add a legend where it covers the least data, above the fraction `bottom` of the axes."""
    for handle, label in zip(handles, labels, strict=True):
        handle.set_label(label)
    region = 0, bottom, 1, 1 - bottom
    legend = ax.legend(handles, labels, loc="best", bbox_to_anchor=region, fontsize="small")
    for text in legend.get_texts():
        text.set(**_PLAIN_TEXT)
