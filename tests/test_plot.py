"""The plots show the correct values, and draw names and labels as plain text."""

import io
import itertools
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.dates import date2num
from matplotlib.figure import Figure
from sklearn.linear_model import LogisticRegression

import hintfast as hf

pytestmark = pytest.mark.filterwarnings("ignore:`Series.cat.get_categories`")

X = np.random.default_rng(0).uniform(-1, 1, (50, 2))
INVALID_MATHTEXT = r"_cost in $ \frac or $"


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.fixture
def history():
    learner = hf.Learner(hf.Network([2, 4, 1], seed=0), hf.WeightedRotation([3, 1]), seed=0)
    learner.add(hf.Examples(X, X[:, 0]))
    learner.add(hf.Approximation(low=-99, name=INVALID_MATHTEXT))
    learner.run(400)
    return learner.run(1600)


def render_legend(ax):
    ax.figure.savefig(io.BytesIO(), format="raw", dpi=30)
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_errors_shows_every_hint_even_at_zero(history, ax):
    assert hf.plot.errors(history, ax) is ax
    assert render_legend(ax) == ["examples", INVALID_MATHTEXT]
    assert ax.lines[0].get_ydata()[0] == pytest.approx(history.errors["examples"][:2].mean())
    assert ax.get_ylim()[0] < 0 == ax.lines[1].get_ydata().max()


def test_visits_shows_the_fractions_over_the_run(history, ax):
    hf.plot.visits(history, ax)
    assert render_legend(ax) == ["examples", INVALID_MATHTEXT]
    assert ax.get_xlim() == (400, 2000)
    assert ax.collections[0].get_paths()[0].vertices[:, 1].max() == pytest.approx(0.75)


VIOLATED_INTERVALS = {
    "increasing": (hf.Monotonicity([0]), lambda x: x**2, (-1, 0)),
    "decreasing": (hf.Monotonicity([], [0]), lambda x: x**2, (0, 1)),
    "box": (hf.Monotonicity([0], points=hf.Box({0: -0.5}, {0: 1})), lambda x: x**2, (-0.5, 0)),
    "bound": (hf.Approximation(high=0.5), lambda x: x, (0.5, 1)),
    "convex": (
        hf.Convexity([0]),
        lambda x: 9 * np.maximum(x, 0) ** 2 - 99 * np.minimum(x, 0) ** 2,
        (-1, 0),
    ),
}


@pytest.mark.parametrize("case", VIOLATED_INTERVALS)
def test_response_marks_where_a_hint_is_violated(case, ax):
    hint, function, (low, high) = VIOLATED_INTERVALS[case]
    hf.plot.response(lambda X: function(X[:, 0]), X, 0, [hint, hf.Monotonicity([1])], ax, curves=3)
    assert render_legend(ax)[2:] == [f"violates {type(hint).__name__.lower()}"]
    *_, mean, marks = ax.lines
    assert mean.get_ydata() == pytest.approx(function(mean.get_xdata()))
    assert low <= marks.get_xdata().min() < low + 0.2
    assert marks.get_xdata().max() == pytest.approx(high, abs=0.4 if case == "convex" else 0.1)


def test_response_along_categories_draws_plain_text(ax):
    frame = pd.DataFrame(
        {INVALID_MATHTEXT: pd.Categorical(["b", INVALID_MATHTEXT], ["b", INVALID_MATHTEXT], True)}
    )
    hf.plot.response(
        lambda f: f[INVALID_MATHTEXT].cat.codes, frame, INVALID_MATHTEXT, [hf.Monotonicity(0)], ax
    )
    assert render_legend(ax) == ["one row", "mean"]
    assert [text.get_text() for text in ax.get_xticklabels()] == ["b", INVALID_MATHTEXT]
    assert ax.get_xlabel() == INVALID_MATHTEXT


@pytest.mark.parametrize(("label", "sign"), [("no", -1), ("yes", 1)])
def test_response_of_a_class(label, sign, ax):
    model = LogisticRegression().fit(X, np.where(X[:, 0] > 0, "yes", "no"))
    hf.plot.response(model, X, 0, ax=ax, output=label)
    assert ax.get_ylabel() == f"P({label})"
    assert (np.sign(np.diff(ax.lines[-1].get_ydata())) == sign).all()


@pytest.mark.parametrize(
    ("labels", "output", "expected"),
    [
        (["bad", "good"], "bad", "bad"),
        (["bad", "good"], "good", "good"),
        (["bad", "good"], hf.ClassIndex(0), "bad"),
        ([0, 1], None, 1),
        (["a", "b", "c"], "a", "a"),
    ],
)
def test_response_draws_the_class_that_the_hint_names(labels, output, expected, ax):
    y = np.array(labels)[((X[:, 0] + 1) / 2 * len(labels)).astype(int)]
    model = LogisticRegression().fit(X, y)
    hints = [hf.Monotonicity([1], output=labels[-1]), hf.Monotonicity([0], output=output)]
    hf.plot.response(model, X * [1, 0], 0, hints, ax)
    assert ax.get_ylabel() == f"P({expected})"
    grid, values = ax.lines[0].get_data()
    probabilities = model.predict_proba(np.column_stack([grid, 0 * grid]))
    assert values == pytest.approx(probabilities[:, labels.index(expected)])
    is_violated = expected == labels[0]
    assert ("violates monotonicity_2" in render_legend(ax)) == is_violated


def test_output_argument_overrides_the_class_of_the_hints(ax):
    model = LogisticRegression().fit(X, np.where(X[:, 0] > 0, "yes", "no"))
    hf.plot.response(model, X, 0, [hf.Monotonicity([], [0], output="no")], ax, output="yes")
    assert (ax.get_ylabel(), render_legend(ax)) == ("P(yes)", ["one row", "mean"])


@pytest.mark.parametrize("width", [3, 6.4])
@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("category_count", [3, 8, 30, 1000])
def test_category_labels_do_not_overlap(category_count, ordered, width):
    labels = [f"WAREHOUSE {index}" for index in range(category_count)]
    frame = pd.DataFrame({"site": pd.Categorical(labels, labels, ordered)})
    ax = Figure((width, 4), layout="constrained").subplots()
    hf.plot.response(lambda rows: rows["site"].cat.codes, frame, "site", ax=ax, curves=1)
    FigureCanvasAgg(ax.figure).draw()
    boxes = [text.get_window_extent() for text in ax.get_xticklabels()]
    assert not any(left.overlaps(right) for left, right in itertools.pairwise(boxes))
    assert len(boxes) >= min(category_count, 30 if width > 6 else 10) - 1


def test_most_frequent_categories_are_drawn_with_their_outputs_and_counts(ax):
    codes = np.concatenate([np.arange(1000), np.arange(500, 540).repeat(np.arange(1, 41))])
    frame = pd.DataFrame({"shop": [f"s{code}" for code in codes]})
    hf.plot.response(lambda rows: np.sin(rows["shop"].str[1:].astype(int)), frame, "shop", ax=ax)
    drawn = np.array([int(text.get_text()[1:]) for text in ax.get_xticklabels()])
    assert ax.get_xlabel() == "shop (the 40 most frequent of 1,000 categories)"
    assert drawn.tolist() == sorted(range(500, 540), key=np.sin)
    assert ax.lines[-1].get_ydata() == pytest.approx(np.sin(drawn))
    heights = np.array([bar.get_height() for bar in ax.patches])
    assert heights / heights.max() == pytest.approx((drawn - 498) / 41)


@pytest.mark.parametrize("dtype", [float, int])
def test_histogram_counts_every_row_and_lies_below_the_curves(dtype, ax):
    values = np.random.default_rng(0).exponential(30, 500).astype(dtype)
    hf.plot.response(lambda rows: rows[:, 0], values[:, np.newaxis], 0, ax=ax)
    edges = [bar.get_x() - 1e-9 for bar in ax.patches]
    counts = np.histogram(values, [*edges, np.inf])[0]
    heights = np.array([bar.get_height() for bar in ax.patches])
    assert counts.sum() == len(values)
    assert heights / heights.max() == pytest.approx(counts / counts.max())
    top = max(bar.get_window_extent().y1 for bar in ax.patches)
    assert top < ax.transData.transform((0, values.min()))[1]


def test_dates_are_drawn_on_a_date_axis(ax):
    frame = pd.DataFrame({"day": pd.date_range("2020-01-01", "2022-12-31")})
    hf.plot.response(lambda rows: rows["day"].dt.year, frame, "day", ax=ax)
    render_legend(ax)
    expected = date2num(frame["day"].iloc[[0, -1]])
    assert ax.lines[-1].get_xydata()[[0, -1], 0] == pytest.approx(expected)
    assert "2021" in [text.get_text() for text in ax.get_xticklabels()]


def test_durations_are_drawn_in_a_named_unit(ax):
    frame = pd.DataFrame({"wait": pd.to_timedelta([1.5, 12], "h")})
    hf.plot.response(lambda rows: rows["wait"].dt.total_seconds(), frame, "wait", ax=ax)
    assert ax.get_xlabel() == "wait (hours)"
    assert ax.lines[-1].get_xdata()[[0, -1]] == pytest.approx([1.5, 12])


def test_bad_arguments(history, ax):
    with pytest.raises(TypeError, match="History"):
        hf.plot.errors([1, 2], ax)
    with pytest.raises(TypeError, match="Matplotlib axes"):
        hf.plot.visits(history, ax.figure)
    with pytest.raises(ValueError, match="Choose one with output="):
        hf.plot.response(np.sin, X, 0, ax=ax)


def test_without_matplotlib_the_error_names_the_extra():
    code = "import sys, hintfast as hf; sys.modules['matplotlib'] = None; "
    code += "hf.plot.response(abs, [[0], [1]], 0)"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "hintfast[plot]" in result.stderr
