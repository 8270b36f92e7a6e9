"""Giving an unknown category the average effect of the known ones.

A row's logits are the weighted mean of its logits with each known category in turn. A mean of
functions that satisfy a hard constraint satisfies it too.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hintfast.data.columns import UNKNOWN_CODE, ColumnSpec
from hintfast.data.validation import FloatArray
from hintfast.models.network import ConstrainedNetwork

MAX_MIXTURE_SIZE = 32


class Mixture(NamedTuple):
    """Category codes, and their cumulative weights, which end in 1."""

    codes: NDArray[np.int64]
    cumulative_weights: NDArray[np.float64]


class UnknownMixtures:
    """Each column's `Mixture`, or None if the column is not one-hot encoded."""

    def __init__(self, columns: Sequence[ColumnSpec], network: ConstrainedNetwork) -> None:
        encoding = network.encoding
        self._mixtures: list[Mixture | None] = [None] * len(columns)
        # Columns that a symmetry exchanges have equal categories, and need equal mixtures.
        shared: dict[Any, Mixture] = {}
        for index in np.flatnonzero(encoding.one_hot).tolist():
            column = columns[index]
            if column.categories:
                key = column.categories, column.category_weights
                if key not in shared:
                    shared[key] = _create_mixture(column, index, network)
                self._mixtures[index] = shared[key]
        self._indices = np.flatnonzero([mixture is not None for mixture in self._mixtures])

    def __iter__(self) -> Iterator[Mixture | None]:
        return iter(self._mixtures)

    def compute_logits(
        self, network: ConstrainedNetwork, rows: FloatArray, threads: int = 1
    ) -> FloatArray:
        """Return the logits of raw rows, with shape (rows, the network's outputs)."""
        logits = network.logits(rows, threads).reshape(len(rows), network.layers[-1])
        if not len(self._indices):
            return logits
        is_unknown = rows.take(self._indices, axis=1) == UNKNOWN_CODE
        if not is_unknown.any():
            return logits
        affected = np.flatnonzero(is_unknown.any(axis=1))
        patterns, inverse = np.unique(is_unknown[affected], axis=0, return_inverse=True)
        batches = np.split(affected[np.argsort(inverse)], np.cumsum(np.bincount(inverse))[:-1])
        for pattern, batch in zip(patterns, batches, strict=True):
            logits[batch] = self._average_logits(
                network, rows[batch], self._indices[pattern], threads
            )
        return logits

    def _average_logits(
        self, network: ConstrainedNetwork, rows: FloatArray, indices: NDArray[Any], threads: int
    ) -> FloatArray:
        """Couple the columns through one uniform variable, so that their sizes add, not multiply.

        Each column keeps its own distribution, so the mean is exact for additive effects.
        """
        mixtures = [mixture for i in indices if (mixture := self._mixtures[i])]
        breakpoints = np.unique(np.concatenate([each.cumulative_weights for each in mixtures]))
        codes = [each.codes[each.cumulative_weights.searchsorted(breakpoints)] for each in mixtures]
        total = np.zeros((len(rows), network.layers[-1]))
        for weight, row_codes in zip(
            np.diff(breakpoints, prepend=0), np.transpose(codes), strict=True
        ):
            rows[:, indices] = row_codes
            total += weight * network.logits(rows, threads).reshape(total.shape)
        return total


def _create_mixture(column: ColumnSpec, index: int, network: ConstrainedNetwork) -> Mixture:
    assert column.categories
    weights = np.array(column.category_weights or [1.0] * len(column.categories))
    if not weights.any():
        weights[:] = 1
    codes = np.flatnonzero(weights)
    if len(codes) <= MAX_MIXTURE_SIZE:
        cumulative = np.cumsum(weights[codes])
        return Mixture(codes, cumulative / cumulative[-1])
    # A systematic sample of the categories, in the order of their effects on an empty row.
    rows = np.full((len(codes), len(network.encoding.one_hot)), np.nan)
    rows[:, index] = codes
    codes = codes[np.argsort(network.logits(rows).reshape(len(codes), -1)[:, 0], kind="stable")]
    cumulative = np.cumsum(weights[codes])
    ends = np.arange(1, MAX_MIXTURE_SIZE + 1) / MAX_MIXTURE_SIZE
    midpoints = (ends - ends[0] / 2) * cumulative[-1]
    return Mixture(codes[cumulative.searchsorted(midpoints)], ends)
