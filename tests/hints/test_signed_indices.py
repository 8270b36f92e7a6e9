"""Signed permutations agree with the matrices that they represent."""

import numpy as np
import pytest

from hintfast.hints.signed_indices import SignedColumns, SignedPermutations

COLUMN_COUNT = 5
ROWS = np.random.default_rng(0).normal(size=(8, COLUMN_COUNT))


def make_permutations(seed):
    """Return a random signed permutation for each row of `ROWS`, and their matrices."""
    rng = np.random.default_rng(seed)
    indices = np.array([rng.permutation(COLUMN_COUNT) for _ in ROWS])
    is_negated = rng.random(indices.shape) < 0.5
    matrices = np.eye(COLUMN_COUNT)[indices] * np.where(is_negated, -1, 1)[..., np.newaxis]
    return SignedPermutations.encode(indices, is_negated), matrices


def test_transform_rows_is_a_matrix_product():
    permutations, matrices = make_permutations(1)
    np.testing.assert_array_equal(permutations.transform_rows(ROWS), np.matvec(matrices, ROWS))
    np.testing.assert_array_equal(permutations[:1].transform_rows(ROWS), ROWS @ matrices[0].T)


def test_compose_applies_its_argument_second():
    (first, first_matrices), (second, second_matrices) = map(make_permutations, (1, 2))
    expected = np.matvec(second_matrices @ first_matrices, ROWS)
    np.testing.assert_array_equal(first.compose(second).transform_rows(ROWS), expected)


def test_output_signs_of_a_generated_group_are_a_homomorphism():
    swaps = SignedPermutations([[1, 0, 2], [0, 2, 1]])
    group, signs = swaps.append_output_sign(-1).generate_group().split_output_signs()
    assert len(group) == 6
    assert signs == pytest.approx(np.linalg.det(np.eye(3)[group.indices]))


def test_orbit_holds_the_values_that_a_column_takes():
    group = SignedPermutations.encode([[1, 0, 2]], [True, False, False]).generate_group()
    values = group.get_orbit(0).select_values(np.array([[1.0, 2.0, 3.0]]))
    assert sorted(values[0]) == [-2, -1, 1, 2]


def test_signed_columns_use_the_encoding_of_the_file_format():
    columns = SignedColumns.encode([0, 3, 2], [True, False, True])
    assert (columns.codes.tolist(), columns.codes.dtype) == ([-1, 3, -3], np.int32)
    assert [columns.get_sign(column) for column in range(4)] == [-1, 0, -1, 1]
    assert list(columns.negate()) == [(0, 1), (3, -1), (2, 1)]
