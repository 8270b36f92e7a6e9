"""Fit a surrogate model of the force in a magnetic bearing, export it to C, and compare both.

Two opposed coils attract a rotor. All measurements have a positive offset, but the bearing is
mirror-symmetric, and each coil's attraction increases with its current.

Usage: python examples/symmetric_surrogate.py [OUTPUT_DIRECTORY]  (default: build)

Writes bearing.c, bearing.h and a plot. Requires the sklearn and plot extras, and a C compiler.
"""

import ctypes
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import hintfast as hf

# Column indices: the rotor's offset to the right in mm, and each coil's current in A.
OFFSET, RIGHT, LEFT = range(3)


def compute_force(X):
    """Return the force to the right in N, with magnetic saturation and an inverse-square law."""
    right, left = np.tanh(X[:, RIGHT] / 3), np.tanh(X[:, LEFT] / 3)
    return 40 * ((right / (1 - X[:, OFFSET])) ** 2 - (left / (1 + X[:, OFFSET])) ** 2)


rng = np.random.default_rng(0)
X = rng.uniform([0, 0, 0], [0.3, 4, 4], (200, 3))
y = compute_force(X) + rng.normal(0, 1, len(X))

mirror = hf.Symmetry(move={RIGHT: LEFT, LEFT: RIGHT}, negate=[OFFSET])
hints = [hf.Oddness(mirror), hf.Monotonicity(increasing=[OFFSET, RIGHT], decreasing=[LEFT])]
model = hf.HintRegressor(hints, random_state=0).fit(X, y)
baseline = hf.HintRegressor(random_state=0).fit(X, y)

output_directory = Path(sys.argv[1] if len(sys.argv) > 1 else "build").resolve()
source, _ = hf.export_c(model, output_directory, name="bearing")
library = output_directory / "bearing.so"
subprocess.run(["cc", "-O2", "-shared", "-fPIC", source, "-lm", "-o", library], check=True)
bearing_predict = ctypes.CDLL(library).bearing_predict


def predict_in_c(X):
    forces = np.empty((len(X), 1))
    for row, output in zip(X, forces, strict=True):
        bearing_predict(row.ctypes, output.ctypes)
    return forces[:, 0]


X_test = rng.uniform([-0.3, 0, 0], [0.3, 4, 4], (4000, 3))
is_measured_side = X_test[:, OFFSET] >= 0
print("Root-mean-square error in newtons   measured side   other side")
predictors = {"no hints": baseline.predict, "hints": model.predict, "hints, in C": predict_in_c}
for name, predict in predictors.items():
    squared_errors = (predict(X_test) - compute_force(X_test)) ** 2
    measured_error = np.sqrt(squared_errors[is_measured_side].mean())
    other_error = np.sqrt(squared_errors[~is_measured_side].mean())
    print(f"{name:35} {measured_error:13.2f} {other_error:12.2f}")
X_mirrored = np.ascontiguousarray(X_test[:, [OFFSET, LEFT, RIGHT]] * [-1, 1, 1])
c_forces = predict_in_c(X_test)
max_difference = np.abs(c_forces - model.predict(X_test)).max()
max_violation = np.abs(c_forces + predict_in_c(X_mirrored)).max()
print(f"Maximum difference between C and Python: {max_difference:.1e}")
print(f"Maximum violation of the symmetry in C: {max_violation:.1e}")

figure, panels = plt.subplots(1, 2, figsize=(8, 3.6), sharey=True, layout="constrained")
offsets = np.linspace(-0.3, 0.3, 121)
titles = "Without hints", "With the mirror symmetry and monotonicity, in C"
for axes, title, predict in zip(panels, titles, (baseline.predict, predict_in_c), strict=True):
    axes.axvspan(0, 0.3, color="#eeeeee", label="measured offsets")
    for currents, color in ((3, 1), "#c75b00"), ((2, 2), "#2a7f4f"), ((1, 3), "#1f6fb2"):
        rows = np.column_stack([offsets, np.tile(currents, (len(offsets), 1))])
        label = "right {} A, left {} A".format(*currents)
        axes.plot(offsets, predict(rows), color=color, label=label)
        (true_line,) = axes.plot(offsets, compute_force(rows), "k:", linewidth=1)
    true_line.set_label("true force")
    axes.set_title(title, fontsize=10)
    axes.set(xlabel="offset (mm)", xlim=(-0.3, 0.3))
panels[0].set_ylabel("force (N)")
figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=5, fontsize=8)
figure.savefig(output_directory / "symmetric_surrogate.png", dpi=100)
