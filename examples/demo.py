"""Demonstrate hintfast on the diabetes dataset that ships with scikit-learn.

The dataset is from Efron, Hastie, Johnstone and Tibshirani, "Least Angle Regression" (2004).

Usage: python examples/demo.py [OUTPUT_DIRECTORY]  (default: build/demo)
"""

import sys
import time
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_diabetes
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.model_selection import train_test_split

import hintfast as hf

# Disease progression increases with body mass index (bmi), blood pressure (bp), triglycerides (s5)
# and blood glucose (s6), and decreases with HDL cholesterol (s3).
MONOTONICITY = hf.Monotonicity(increasing=["bmi", "bp", "s5", "s6"], decreasing=["s3"])
STEPS_PER_HINT, EVALUATION_COUNT = 3000, 60


def compute_rms_error(model, X, y):
    return float(np.sqrt(np.mean((model.predict(X) - y) ** 2)))


def train_network(hints, X, y, X_test, y_test):
    """Return the learner, its history, the test error at each evaluation, and steps per second."""
    network = hf.Network([X.shape[1], 16, 1], seed=0)
    learner = hf.Learner(network, optimizer=hf.Adam(3e-3), batch_size=32, seed=0)
    for hint in hf.Examples(X, y), *hints:
        learner.add(hint)
    step_count = STEPS_PER_HINT * len(learner.hints)
    test_errors, test_inputs = [], X_test.to_numpy()

    def record_test_error(learner, step):
        test_errors.append(compute_rms_error(network, test_inputs, y_test))

    start = time.perf_counter()
    history = learner.run(
        step_count, callback=record_test_error, callback_every=step_count // EVALUATION_COUNT
    )
    return learner, history, np.array(test_errors), step_count / (time.perf_counter() - start)


def demonstrate_learner(X, X_test, y, y_test, output_directory):
    print(f"1. A Learner on {len(X)} training rows, with {len(X_test)} test rows\n")
    # Unlike the estimators, a Network does not standardize its inputs and targets.
    inputs, test_inputs = ((frame - X.mean()) / X.std() for frame in (X, X_test))
    targets, test_targets = (((series - y.mean()) / y.std()).to_numpy() for series in (y, y_test))
    low, high = (np.array([y.min(), y.max()]) - y.mean()) / y.std()
    hints = [MONOTONICITY, hf.Approximation(low, high, name="bounds")]

    figure = Figure(figsize=(10, 3.8), layout="constrained")
    test_axes, hint_axes = figure.subplots(1, 2)
    for title, training_hints in {"examples only": [], "with hints": hints}.items():
        learner, history, test_errors, steps_per_second = train_network(
            training_hints, inputs, targets, test_inputs, test_targets
        )
        # This learner is never run: it evaluates both networks on the same hints.
        evaluator = hf.Learner(learner.network, seed=0)
        for hint in learner.hints["examples"], *hints:
            evaluator.add(hint)
        errors = ", ".join(f"{name} {error:.2g}" for name, error in evaluator.errors().items())
        print(f"{title}: test RMS error {test_errors[-1] * y.std():.1f}")
        print(f"    each hint's error: {errors}")
        instruction_set = hf.build_info()["simd"]
        print(f"    {steps_per_second:,.0f} steps per second (instruction set: {instruction_set})")
        steps = np.arange(1, EVALUATION_COUNT + 1) * STEPS_PER_HINT // EVALUATION_COUNT
        test_axes.plot(steps, test_errors * y.std(), label=title)
    test_axes.set(xlabel="steps on the examples", ylabel="RMS error", title="Test set")
    test_axes.legend()
    hf.plot.errors(history, hint_axes).set_title("Each hint's error, with hints")
    figure.savefig(output_directory / "learning.png", dpi=110)


def demonstrate_estimator(X, X_test, y, y_test, output_directory):
    print("\n2. An estimator with hard monotonic constraints, and unconstrained boosted trees")
    models = {
        "HintRegressor": hf.HintRegressor([MONOTONICITY], random_state=0),
        "HistGradientBoostingRegressor": HistGradientBoostingRegressor(
            learning_rate=0.05, max_depth=3, random_state=0
        ),
    }
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    for ax, (title, model) in zip(figure.subplots(1, 2, sharey=True), models.items(), strict=True):
        model.fit(X, y)
        print(f"\n{title}: test RMS error {compute_rms_error(model, X_test, y_test):.1f}")
        report = hf.audit(model, X, [MONOTONICITY], y)
        print(report)
        if not report.ok:
            pair = report["monotonicity"].counterexample
            print("The hint requires that the prediction not decrease from row 1 to row 2:")
            print(pair.assign(prediction=model.predict(pair)).round(2).to_string(index=False))
        hf.plot.response(model, X, "s6", [MONOTONICITY], ax, curves=15).set_title(title)
    figure.savefig(output_directory / "response.png", dpi=110)


def main(output_directory="build/demo"):
    output_directory = Path(output_directory)
    output_directory.mkdir(parents=True, exist_ok=True)
    X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    split = train_test_split(X, y, test_size=0.5, random_state=0)
    demonstrate_learner(*split, output_directory)
    demonstrate_estimator(*split, output_directory)
    print(f"\nPlots: {output_directory / 'learning.png'} and {output_directory / 'response.png'}")


if __name__ == "__main__":
    main(*sys.argv[1:])
