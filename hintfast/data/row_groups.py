"""Finding rows that are not independent observations: exact copies, and rows of one subject."""

import numpy as np
from numpy.typing import NDArray

from hintfast.data.validation import FloatArray, IndexArray

HASH_CHUNK_CELLS = 1 << 15  # stays in cache
PAIR_COUNT = 4000  # pairs of rows from which a probability of agreement is estimated
MAX_PAIR_CELLS = 1 << 22
MIN_PAIR_COUNT = 20
# Equal rows are copies if chance would give a row fewer equal rows than this.
MAX_CHANCE_MATCHES = 0.05
MIN_TARGETS_PER_ROW = 1.2

MIN_GROUP_COUNT = 20
MAX_COLLISION_PROBABILITY = 0.06  # of two rows, in a column that counts as many-valued
MAX_RANK_CORRELATION = 0.97
SAMPLE_FACTOR, MAX_CANDIDATE_COLUMNS = 35, 32
# The lift is the probability of agreement over that for independent columns.
MIN_COLUMN_LIFT, MIN_TOTAL_LIFT = 2, 12
MIN_GROUPED_FRACTION = 0.2


def find_duplicate_rows(rows: FloatArray, targets: FloatArray) -> IndexArray | None:
    """Return the index of each row's original, or None if no row is a copy of an earlier one.

    In a table of few discrete columns, independent observations are often equal. They are not
    copies, since new rows will equal them too. Such a table has copies only if it was repeated
    as a whole, which makes every multiplicity divisible by the number of repetitions.
    Likewise, a row that consists of common values, such as zeros, recurs without being copied.
    """
    hashes = _hash_rows(rows, targets)
    hashes.sort()
    if (hashes[1:] != hashes[:-1]).all():
        return None
    _, first_indices, inverse, counts = np.unique(_hash_rows(rows, targets), True, True, True)
    # Where equal rows have different targets, the noise in the targets identifies a row as well.
    is_noisy = len(counts) > MIN_TARGETS_PER_ROW * len(np.unique(_hash_rows(rows[first_indices])))
    if is_noisy:
        rows = np.hstack([targets, rows])
    if _estimate_chance_matches(rows, np.sort(first_indices)) < MAX_CHANCE_MATCHES:
        is_copied = _exceeds_chance(rows, first_indices, counts)
        originals = np.where(is_copied[inverse], first_indices[inverse], np.arange(len(rows)))
        return originals if is_copied.any() else None
    repetition_count = np.gcd.reduce(counts)
    if repetition_count == 1 or (repetition_count == counts.max() and not is_noisy):
        return None  # in the second case it is a noise-free design with replicates
    order = np.argsort(inverse, kind="stable")
    originals = np.empty(len(rows), np.int64)
    originals[order] = order[::repetition_count].repeat(repetition_count)
    return originals


def infer_row_groups(rows: FloatArray, is_categorical: NDArray[np.bool]) -> IndexArray | None:
    """Return a group index for each row, or None if the rows show no groups.

    A group is a set of rows that agree on several many-valued numeric columns, where such
    agreement is far more frequent than for independent columns. There are at least
    `MIN_GROUP_COUNT` groups.
    """
    if len(rows) < 2 * MIN_GROUP_COUNT:
        return None
    key_columns = _find_key_columns(rows, np.flatnonzero(~is_categorical))
    if len(key_columns) < 2:
        return None
    _, first_indices, inverse, counts = np.unique(
        _hash_rows(rows[:, key_columns]), True, True, True
    )
    # Rows that share a placeholder, such as all zeros or all missing, are not one subject.
    is_placeholder = counts[inverse] > 2 * len(rows) / MIN_GROUP_COUNT
    originals = np.where(is_placeholder, np.arange(len(rows)), first_indices[inverse])
    _, groups, sizes = np.unique(originals, return_inverse=True, return_counts=True)
    if len(sizes) < MIN_GROUP_COUNT or sizes[sizes > 1].sum() < MIN_GROUPED_FRACTION * len(rows):
        return None
    return groups


def _hash_rows(*tables: FloatArray) -> NDArray[np.uint64]:
    """Return a 64-bit hash of each row across the tables. NaN equals NaN, and -0 equals 0."""
    rng, hashes = np.random.default_rng(0), np.zeros(len(tables[0]), np.uint64)
    for table in tables:
        multipliers = rng.integers(2**64, size=table.shape[1], dtype=np.uint64) | 1
        chunk_size = HASH_CHUNK_CELLS // table.shape[1] + 1
        for start in range(0, len(table), chunk_size):
            cells = np.add(table[start : start + chunk_size], 0.0, dtype=np.float64)
            bits = np.fmin(cells, np.inf, out=cells).view(np.uint64)
            bits *= multipliers
            bits ^= bits >> 32  # small integers differ only in their high bits
            hashes[start : start + chunk_size] += np.einsum("ij,j->i", bits, multipliers)
    return hashes


def _exceeds_chance(
    rows: FloatArray, first_indices: IndexArray, counts: IndexArray
) -> NDArray[np.bool]:
    """Return which distinct rows recur far more often than their cells' frequencies explain."""
    repeated = np.flatnonzero(counts > 1)
    repeat_counts, expected = counts[repeated] - 1, np.full(len(repeated), float(len(rows)))
    for column in rows.T:
        values = np.fmin(column[first_indices[repeated]], np.inf)
        ordered = np.sort(np.fmin(column, np.inf))
        match_counts = ordered.searchsorted(values, "right") - ordered.searchsorted(values)
        # A row's own copies are no evidence that a value is common, unless it is 0 or missing.
        match_counts -= (repeat_counts + 1) * (np.isfinite(values) & (values != 0))
        expected *= match_counts / len(rows)
        if (expected < MAX_CHANCE_MATCHES * repeat_counts).all():
            break
    is_copied = np.zeros(len(counts), bool)
    is_copied[repeated] = expected < MAX_CHANCE_MATCHES * repeat_counts
    return is_copied


def _estimate_chance_matches(rows: FloatArray, distinct_indices: IndexArray) -> float:
    """Estimate how many of the distinct rows a new, independent row would equal.

    The chain rule gives the probability that two rows agree on all columns. Each factor is
    conditioned on the one earlier column that best predicts it, so a redundant column counts once.
    """
    distinct_count, width = len(distinct_indices), rows.shape[1]
    if distinct_count < 2:
        return 1.0
    rng = np.random.default_rng(0)
    pair_count = int(np.clip(MAX_PAIR_CELLS // width, MIN_PAIR_COUNT, PAIR_COUNT))
    first = rng.integers(distinct_count, size=pair_count)
    second = (first + rng.integers(1, distinct_count, pair_count)) % distinct_count
    first_rows, second_rows = (np.fmin(rows[distinct_indices[i]], np.inf) for i in (first, second))
    agrees = (first_rows == second_rows).T
    if not agrees.any(axis=1).all():  # a continuous column
        return 0.0
    agrees = agrees[np.argsort(agrees.sum(axis=1), kind="stable")].astype(np.float32)
    counts, matches = agrees.sum(axis=1), float(distinct_count)
    for column, column_agrees in enumerate(agrees):
        conditional = agrees[:column] @ column_agrees / counts[:column].clip(MIN_PAIR_COUNT)
        matches *= float(conditional.max(initial=counts[column] / pair_count))
        if matches < MAX_CHANCE_MATCHES:
            break
    return matches


def _find_key_columns(rows: FloatArray, columns: IndexArray) -> list[int]:
    """Select, greedily by lift, the columns on which rows agree together."""
    indices, probabilities, ranks = _rank_candidate_columns(rows, columns)
    if len(indices) < 2:
        return []

    def compute_lifts(labels: IndexArray, selected: list[int]) -> FloatArray:
        """Return a lower confidence bound on each column's lift among rows of equal label."""
        order = np.argsort(labels, kind="stable")
        starts = np.flatnonzero(np.diff(labels[order]) == 0)
        starts = starts[:: len(starts) // PAIR_COUNT + 1]
        counts = np.sum(ranks[:, order[starts]] == ranks[:, order[starts + 1]], axis=1)
        counts[selected] = 0
        return np.asarray((counts - 2 * np.sqrt(counts) - 2) / (len(starts) + 1) / probabilities)

    seed = int(np.argmax([compute_lifts(own, [i]).max() for i, own in enumerate(ranks)]))
    selected, labels, total_lift = [seed], ranks[seed], 1.0
    while (lifts := compute_lifts(labels, selected)).max() > MIN_COLUMN_LIFT:
        # The column that keeps the most pairs comes first. One that would split most of them
        # varies within the groups, and is added only while they are still accidental.
        kept_fractions = lifts * probabilities * (lifts > MIN_COLUMN_LIFT)
        best = int(kept_fractions.argmax())
        if total_lift > MIN_TOTAL_LIFT and kept_fractions[best] < 0.3:
            break
        selected.append(best)
        total_lift *= float(lifts[best])
        labels = np.unique(labels * len(labels) + ranks[best], return_inverse=True)[1]
    return sorted(indices[selected].tolist()) if total_lift > MIN_TOTAL_LIFT else []


def _rank_candidate_columns(
    rows: FloatArray, columns: IndexArray
) -> tuple[IndexArray, FloatArray, IndexArray]:
    """Find the many-valued columns with repeated values, on a sample of the rows.

    Return their indices, their collision probabilities, and their dense ranks as columns x rows.
    Of columns that order the rows alike, such as a price and its logarithm, only one is kept.
    """
    # The expected number of sampled pairs from one group then does not depend on the row count.
    size = min(len(rows), int(SAMPLE_FACTOR * len(rows) ** 0.5))
    sample = rows[np.random.default_rng(0).choice(len(rows), size, replace=False)]
    candidates = []
    for column in columns.tolist():
        counts = np.unique_counts(sample[:, column]).counts
        probability = float(np.sum(counts * (counts - 1))) / size**2
        if probability < MAX_COLLISION_PROBABILITY and np.sum(counts - 1) >= MIN_GROUP_COUNT // 2:
            candidates.append((probability, column))
    probabilities, indices = np.reshape(sorted(candidates)[:MAX_CANDIDATE_COLUMNS], (-1, 2)).T
    indices = indices.astype(np.int64)
    ranks = np.array([np.unique(sample[:, j], return_inverse=True)[1] for j in indices], np.int64)
    if len(indices) < 2:
        return indices, probabilities, ranks
    is_kept = ~np.tril(np.abs(np.corrcoef(ranks)) > MAX_RANK_CORRELATION, -1).any(axis=1)
    return indices[is_kept], probabilities[is_kept], ranks[is_kept]
