"""Animate the decision boundaries of a three-member committee while it learns XOR.

Usage: python examples/xor_animation.py [GIF_PATH]  (default: xor.gif)

Requires the plot extra.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.animation import PillowWriter

import hintfast as hf

X, y = hf.parity(2)
rng = np.random.default_rng(225)
committee = hf.Committee(members=3)
committee.weights = rng.standard_normal((3, 3))

coordinates = np.linspace(-2.5, 2.5, 300)
grid = np.stack(np.meshgrid(coordinates, coordinates), axis=-1)
figure, axes = plt.subplots(figsize=(3.6, 3.8))
figure.subplots_adjust(left=0.1, right=0.97, bottom=0.07, top=0.92)


def draw_frame(title):
    axes.clear()
    axes.set(title=title, xticks=[-1, 1], yticks=[-1, 1], aspect="equal")
    votes = committee.predict(grid.reshape(-1, 2)).reshape(grid.shape[:2])
    axes.contourf(coordinates, coordinates, votes, levels=[-2, 0, 2], colors=["#fde3c8", "#d3e5f5"])
    for member, style in zip(committee.weights, ["solid", "dashed", "dotted"], strict=True):
        scores = grid @ member[:2] + member[2]
        axes.contour(
            coordinates, coordinates, scores, levels=[0], colors="#333333", linestyles=style
        )
    axes.scatter(*X[y > 0].T, s=150, marker="P", color="#1f6fb2", zorder=3)
    axes.scatter(*X[y < 0].T, s=150, marker="_", color="#c75b00", linewidths=5, zorder=3)
    axes.scatter(*X[committee.predict(X) != y].T, s=600, color="none", edgecolors="red", zorder=3)


writer = PillowWriter(fps=2)
with writer.saving(figure, sys.argv[1] if len(sys.argv) > 1 else "xor.gif", dpi=100):
    correction_count = 0
    while len(misclassified := np.flatnonzero(committee.predict(X) != y)):
        draw_frame(f"Corrections: {correction_count}")
        writer.grab_frame()
        row_index = rng.choice(misclassified)
        correction_count += hf.kernels.committee_correct(
            committee.weights, X[row_index], y[row_index], "inverse_square", 1.0
        )
    draw_frame(f"Solved after {correction_count} corrections")
    for _ in range(5):
        writer.grab_frame()
