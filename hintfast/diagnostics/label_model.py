"""A flexible least-squares model of the labels, with standard errors that allow for row groups."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hintfast.data.row_groups import MIN_GROUP_COUNT
from hintfast.data.validation import FloatArray, IndexArray

MIN_Z_SCORE = 4.5
MIN_DEGREES_OF_FREEDOM = 10
MAX_FEATURES = 160
MAX_COLUMNS = 64
MAX_SEGMENTS = 8
RIDGE_PENALTY = 1e-5
MAX_CLUSTER_COLUMNS = 8
MIN_INTRACLASS_CORRELATION = 0.2


class LabelModel:
    """Regresses the labels on ramps of each column, indicators of categories, and products.

    Parameters
    ----------
    rows : array of shape (rows, inputs)
    labels : array of shape (rows,)
    is_categorical : array of bool, shape (inputs,)
    groups : array of shape (rows,)
        Each row's group, numbered from 0 without gaps. Groups are independent observations; the
        rows of one group, such as the visits of a subject, need not be.

    Attributes
    ----------
    columns : array
        The columns in the model, by decreasing absolute correlation with the labels.
    features : array of shape (rows, features)
    """

    def __init__(
        self,
        rows: FloatArray,
        labels: FloatArray,
        is_categorical: NDArray[np.bool],
        groups: IndexArray,
    ) -> None:
        self.rows, self.labels, self.is_categorical = rows, labels, is_categorical
        self.groups, self.group_count = groups, int(groups.max()) + 1
        self.label_std, self._centered_labels = float(labels.std()), labels - labels.mean()
        is_informative = self._fit_scaling()
        # With many features per group, the model would absorb the groups' random effects.
        max_features = min(MAX_FEATURES, self.group_count // 4)
        max_columns = min(MAX_COLUMNS, len(rows) // 4, self.group_count // 2)
        covariances = np.abs(self._centered_labels @ self.standardize_rows(rows))
        order = np.argsort(-covariances, kind="stable")
        self.columns = order[is_informative[order]][:max_columns]
        segment_count = max_features // 2 // max(len(self.columns), 1)
        self._knots = [
            self._select_knots(column, int(np.clip(segment_count, 1, MAX_SEGMENTS)))
            for column in self.columns
        ]
        numeric = self.columns[~is_categorical[self.columns]]
        products = [
            (first, second) for end, second in enumerate(numeric) for first in numeric[:end]
        ]
        product_count = min(max_features // 2, max(0, max_features - len(self.columns)))
        self._products = products[:product_count]
        self.features, self._source_columns = self._create_features(rows)

    def _fit_scaling(self) -> NDArray[np.bool]:
        """Set `center` and `scale`, and flag the columns that vary or have missing values."""
        rows = self.rows
        counts = np.maximum((~np.isnan(rows)).sum(axis=0), 1)
        # Divide by the largest magnitude first, because the squares could overflow.
        magnitudes = np.nanmax(np.abs(rows), axis=0, initial=np.finfo(float).tiny)
        self.center = np.nansum(rows / magnitudes, axis=0) / counts * magnitudes
        squares = np.nansum(((rows - self.center) / magnitudes) ** 2, axis=0)
        self.scale = np.sqrt(squares / counts) * magnitudes
        is_varying = self.scale > 1e-14 * np.abs(self.center)
        self.scale[~is_varying] = 1
        return np.asarray(is_varying | (counts < len(rows)))

    def _select_knots(self, column: int, segment_count: int) -> FloatArray:
        """Return quantiles of a numeric column, or the most frequent codes of a categorical one."""
        values = self.rows[:, column]
        values = values[~np.isnan(values)]
        if self.is_categorical[column] or not len(values):
            codes, counts = np.unique(values, return_counts=True)
            return codes[np.argsort(-counts, kind="stable")[: 4 * segment_count]]
        return np.unique(np.quantile(values, np.linspace(0, 1, segment_count + 1)))

    def standardize_rows(self, rows: FloatArray) -> FloatArray:
        """Convert raw rows to z-scores, with 0 for missing values."""
        return np.asarray(np.nan_to_num((rows - self.center) / self.scale))

    def encode_rows(self, rows: FloatArray) -> FloatArray:
        """Convert raw rows to features."""
        return self._create_features(rows)[0]

    def _create_features(self, rows: FloatArray) -> tuple[FloatArray, NDArray[np.intp]]:
        """Return the features, and for each feature the two columns that it depends on."""
        blocks: list[NDArray[Any]] = [np.ones((len(rows), 1))]
        source_columns = [(-1, -1)]
        for column, knots in zip(self.columns, self._knots, strict=True):
            values = rows[:, [column]]
            if self.is_categorical[column]:
                block = values == knots
            else:
                block = np.nan_to_num(np.clip((values - knots[:-1]) / np.diff(knots), 0, 1))
            if np.isnan(self.rows[:, column]).any():
                block = np.hstack([block, np.isnan(values)])
            blocks.append(block)
            source_columns += [(column, column)] * block.shape[1]
        z_scores = np.clip(self.standardize_rows(rows), -5, 5)
        blocks += [z_scores[:, [first]] * z_scores[:, [second]] for first, second in self._products]
        return np.hstack(blocks), np.array(source_columns + self._products)

    @cached_property
    def _gram(self) -> FloatArray:
        return np.asarray(self.features.T @ self.features)

    @cached_property
    def _inverse_gram(self) -> FloatArray:
        return _invert_gram(self._gram)

    @cached_property
    def _coefficients(self) -> FloatArray:
        return np.asarray(self._inverse_gram @ (self._centered_labels @ self.features))

    @cached_property
    def residuals(self) -> FloatArray:
        """The labels minus the fitted values."""
        return self.labels - self.predict(self.features)

    def predict(self, features: FloatArray) -> FloatArray:
        """Predict the labels from the result of `encode_rows`."""
        return np.asarray(self.labels.mean() + features @ self._coefficients)

    def compute_leverages(self, features: FloatArray) -> FloatArray:
        """Compute f' (F'F)^-1 f for each row f of `features`, where F is the training features."""
        return np.asarray(np.vecdot(features @ self._inverse_gram, features))

    def predict_out_of_group(self) -> FloatArray:
        """Predict each training row from a fit without its group (leave-one-group-out)."""
        residuals = self.residuals / np.maximum(1 - self.compute_leverages(self.features), 1e-3)
        for group in np.flatnonzero(np.bincount(self.groups) > 1):
            indices = np.flatnonzero(self.groups == group)
            features = self.features[indices]
            hat_block = features @ self._inverse_gram @ features.T
            # e_out = (I - H)^-1 e, regularized like the division above.
            system = (1 + 1e-3) * np.eye(len(indices)) - hat_block
            residuals[indices] = np.linalg.solve(system, self.residuals[indices])
        return np.asarray(self.labels - residuals)

    def regroup_rows(self) -> LabelModel:
        """Refit with a column's distinct values as the groups, if the residuals cluster by them.

        Return this model if it already has groups, or if there is no such column.
        """
        candidates = [
            (variance, clusters)
            for clusters, variance in self._random_intercepts
            if variance > MIN_INTRACLASS_CORRELATION * self.residuals.var()
        ]
        if self.group_count < len(self.rows) or not candidates:
            return self
        _, groups = max(candidates, key=lambda candidate: candidate[0])
        return LabelModel(self.rows, self.labels, self.is_categorical, groups)

    def measure_effect(
        self,
        column: int,
        regressors: NDArray[Any],
        contrasts: FloatArray,
        *,
        min_z_score: float = MIN_Z_SCORE,
        linear_controls: bool = False,
    ) -> float:
        """Refit with `regressors` instead of a column's features, and test their coefficients.

        Parameters
        ----------
        regressors : array of shape (rows, regressors)
        contrasts : array of shape (contrasts, regressors)
        linear_controls : bool
            Control for the other columns linearly, instead of by their features.

        Returns
        -------
        float
            The result of `select_significant_effect` for the contrasts of the coefficients.
        """
        row_count = len(self.rows)
        if linear_controls:
            z_scores = self.standardize_rows(self.rows)[:, self.columns[self.columns != column]]
            controls = np.column_stack([np.ones(row_count), z_scores])
            gram = controls.T @ controls
        else:
            is_control = (self._source_columns != column).all(axis=1)
            controls, gram = self.features[:, is_control], self._gram[is_control][:, is_control]
        parameter_count = controls.shape[1] + regressors.shape[1]
        degrees_of_freedom = row_count - parameter_count
        if degrees_of_freedom < MIN_DEGREES_OF_FREEDOM:
            return 0.0
        # Frisch-Waugh-Lovell: regress the controls out of both the regressors and the labels.
        is_missing = np.isnan(self.rows[:, column])
        adjusted = np.column_stack([regressors, is_missing, self._centered_labels])
        adjusted -= controls @ (_invert_gram(gram) @ (controls.T @ adjusted))
        design, labels = adjusted[:, :-1], adjusted[:, -1]
        influence = design @ _invert_gram(design.T @ design)
        residuals = labels - design @ (labels @ influence)
        influence = influence[:, :-1] @ contrasts.T  # each estimate is labels @ influence
        variances = self._estimate_variances(influence, residuals, degrees_of_freedom)
        return self.select_significant_effect(labels @ influence, np.sqrt(variances), min_z_score)

    def select_significant_effect(
        self, estimates: Any, standard_errors: Any, min_z_score: float = MIN_Z_SCORE
    ) -> float:
        """Return the largest significant positive estimate over `label_std`, or 0 if none is."""
        rounding_error = 1e-6 * float(np.abs(self.labels).max())
        is_significant = estimates > np.maximum(min_z_score * standard_errors, rounding_error)
        effect = float(np.max(np.where(is_significant, estimates, 0)))
        return effect / max(self.label_std, rounding_error) if effect else 0.0

    def _estimate_variances(
        self, influence: FloatArray, residuals: FloatArray, degrees_of_freedom: int
    ) -> FloatArray:
        """Estimate the variance of each linear estimator, as the largest under several models.

        They are independent rows (homoskedastic, and White's estimator), a random intercept for
        each cluster (Moulton), and arbitrary correlation within the groups (Liang and Zeger).
        """
        squares = residuals**2 * len(residuals) / degrees_of_freedom
        squared_norms = (influence**2).sum(axis=0)
        independent = np.maximum(squares @ influence**2, squares.mean() * squared_norms)
        independent *= compute_student_inflation(degrees_of_freedom)
        variances = independent
        for clusters, intercept_variance in self._random_intercepts:
            cross_products = (sum_by_group(influence, clusters) ** 2).sum(axis=0) - squared_norms
            variances = np.maximum(variances, independent + intercept_variance * cross_products)
        if self.group_count < len(residuals):
            scores = sum_by_group(influence * residuals[:, np.newaxis], self.groups)
            correction = self.group_count / self._group_degrees_of_freedom
            correction *= compute_student_inflation(self._group_degrees_of_freedom)
            variances = np.maximum(variances, correction * (scores**2).sum(axis=0))
        return np.asarray(variances)

    @cached_property
    def _group_degrees_of_freedom(self) -> float:
        return max(self._count_cluster_degrees_of_freedom(self.groups), 2.0)

    def _count_cluster_degrees_of_freedom(self, clusters: IndexArray) -> float:
        """Subtract from the cluster count the parameters that fit the clusters' mean labels."""
        sizes = np.bincount(clusters)
        leverages = self.compute_leverages(sum_by_group(self.features, clusters)) / sizes
        return len(sizes) - float(leverages.sum())

    @cached_property
    def _random_intercepts(self) -> list[tuple[IndexArray, float]]:
        """The clusterings in which the residuals are correlated, with their intercept variances.

        The candidates are `groups` and the distinct values of each column. A single column, such
        as a subject's age, may be the only evidence that rows belong to one subject.
        """
        row_count = len(self.rows)
        candidates = [np.unique_inverse(self.rows[:, j]).inverse_indices for j in self.columns]
        candidates = [c for c in candidates if MIN_GROUP_COUNT <= c.max() + 1 <= row_count / 2]
        candidates.sort(key=lambda clusters: -self._sum_cluster_squares(clusters) / clusters.max())
        del candidates[MAX_CLUSTER_COLUMNS:]
        if self.group_count < row_count:
            candidates.append(self.groups)
        return [
            (clusters, variance)
            for clusters in candidates
            if (variance := self._estimate_intercept_variance(clusters))
        ]

    def _sum_cluster_squares(self, clusters: IndexArray) -> float:
        """Compute the residuals' sum of squares between the clusters."""
        return float(np.sum(np.bincount(clusters, self.residuals) ** 2 / np.bincount(clusters)))

    def _estimate_intercept_variance(self, clusters: IndexArray) -> float:
        """Estimate the variance of the clusters' intercepts by ANOVA; 0 if it is insignificant."""
        sizes, row_count = np.bincount(clusters), len(clusters)
        degrees_of_freedom = self._count_cluster_degrees_of_freedom(clusters)
        if degrees_of_freedom < MIN_DEGREES_OF_FREEDOM:
            return 0.0
        between_squares = self._sum_cluster_squares(clusters)
        between_variance = between_squares / degrees_of_freedom
        within_squares = self.residuals @ self.residuals - between_squares
        within_variance = within_squares / (row_count - len(sizes))
        # Without intercepts, the F ratio has mean 1 and variance 2 / degrees_of_freedom.
        if between_variance <= within_variance * (1 + 3 * math.sqrt(2 / degrees_of_freedom)):
            return 0.0
        effective_size = (row_count - sizes @ sizes / row_count) / (len(sizes) - 1)
        variance = float((between_variance - within_variance) / effective_size)
        return variance * compute_student_inflation(degrees_of_freedom)


def sum_by_group(values: FloatArray, groups: IndexArray) -> FloatArray:
    """Sum the rows of `values` that have the same group index."""
    sums = np.zeros((groups.max() + 1, *values.shape[1:]))
    np.add.at(sums, groups, values)
    return sums


def compute_student_inflation(degrees_of_freedom: float) -> float:
    """Compute (t / z)**2, where Student's t has the tail probability of z = `MIN_Z_SCORE`.

    It inverts the approximation z**2 = (df - 1/2) log(1 + t**2 / df).
    """
    squared_z = MIN_Z_SCORE**2
    return degrees_of_freedom * math.expm1(squared_z / (degrees_of_freedom - 0.5)) / squared_z


def _invert_gram(gram: FloatArray) -> FloatArray:
    return np.linalg.inv(gram + RIDGE_PENALTY * np.eye(len(gram)))
