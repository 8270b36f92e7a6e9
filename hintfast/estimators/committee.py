"""`CommitteeClassifier`."""

from collections.abc import Mapping
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin

from hintfast._kernels.extension import MAX_GROUP_SIZE
from hintfast.data.records import set_public_module
from hintfast.data.validation import FloatArray, IndexArray
from hintfast.estimators.base import TableEstimator, create_generator, warn_of_label_conflicts
from hintfast.estimators.categories import remove_cross_fitting, select_categories
from hintfast.estimators.features.encoding import build_features, compute_features
from hintfast.estimators.members.augmentation import MAX_AUGMENTED_ROWS
from hintfast.estimators.parallel import open_job_runner
from hintfast.estimators.search.folds import find_row_groups, merge_duplicate_rows, select_originals
from hintfast.estimators.training_data import FitInputs, name_hints
from hintfast.hints.base import Hint
from hintfast.hints.hard_constraints import (
    create_constraint_terms,
    derive_hard_constraints,
    is_hard_constraint,
    list_signed_generators,
    supports_hard_constraint,
)
from hintfast.hints.invariance import Invariance
from hintfast.hints.monotonicity import Monotonicity
from hintfast.hints.oddness import Oddness
from hintfast.hints.signed_indices import SignedPermutations
from hintfast.hints.table_schema import TableSchema
from hintfast.models.committee import fit_averaged_committee
from hintfast.models.network import ConstrainedNetwork
from hintfast.models.network_options import NetworkOptions
from hintfast.models.predictor import OutputNetwork, Predictor
from hintfast.objectives.links import VoteLink

MAX_FEATURES = 4096
WALK_THINNING = 8  # steps of the random walk between the group elements that are kept
INITIAL_WEIGHT_SCALE, INITIAL_BIAS_RANGE = 50, 30
FULL_DIVERSITY_ROWS = 150  # fewer rows cannot correct diverse initial weights, which stay as noise


@set_public_module
class CommitteeClassifier(ClassifierMixin, TableEstimator):  # type: ignore[misc]
    """A majority vote of threshold units, for tabular data.

    It scales the columns, and averages the weights over the epochs so that it generalizes on
    noisy labels. With three or more classes each class has a committee, and the most votes win.

    Parameters
    ----------
    hints : list of Hint
        `Monotonicity` along columns is a hard constraint. `Oddness`, and `Invariance` under a
        `Symmetry`, are learned from virtual examples. Other hints raise ValueError.
    members : int
        An odd number of threshold units.
    rule : str or callable
        The correction rule, as for `Committee`.
    epochs : int
        The number of passes over the rows.
    random_state : int, RandomState or Generator, optional
    n_jobs : int, optional
        Parallel jobs for the committees of several classes, and for predictions.

    Attributes
    ----------
    hints_ : dict
        The hints by name.
    guaranteed_ : tuple of str
        The names of the hard constraints.
    predictor_ : Predictor
    classes_, n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> import hintfast as hf
    >>> X, y = [[100], [200], [300], [700], [800], [900]], [0, 0, 0, 1, 1, 1]
    >>> model = hf.CommitteeClassifier([hf.Monotonicity(increasing=[0])], random_state=0)
    >>> model.fit(X, y).predict([[-1e6], [1e6]])
    array([0, 1])
    """

    def __init__(
        self,
        hints: Any = (),
        *,
        members: int = 31,
        rule: Any = "inverse_square",
        epochs: int = 100,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.hints = hints
        self.members = members
        self.rule = rule
        self.epochs = epochs
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to a table, and return the estimator. A fit that fails changes nothing.

        Parameters
        ----------
        X : array or data frame
        y : array of class labels
        sample_weight : array, optional
            A weight of 0 is the same as dropping the row.
        """
        hints, rng = name_hints(self.hints), create_generator(self.random_state)
        inputs = FitInputs(X, y, sample_weight, is_classification=True)
        classes = inputs.find_classes()
        schema = inputs.create_schema(hints, classes)
        monotonic_hints, symmetry_hints = _partition_hints(hints, schema)
        constraints = derive_hard_constraints(monotonic_hints, schema)
        group, output_signs = _list_group(symmetry_hints, schema, rng)
        if len(group) < MAX_GROUP_SIZE:
            derive_hard_constraints(hints, schema)  # raises if the hints conflict
        data, originals = merge_duplicate_rows(inputs.create_training_data(schema))
        sample = select_originals(inputs.sample_indices(rng), originals)
        row_groups = find_row_groups(data, schema.is_categorical)
        warn_of_label_conflicts(hints, data, sample, schema, row_groups)
        categories = select_categories(data, schema, hints, sample, [], row_groups, rng)
        data, schema = categories.data, categories.schema

        features = build_features(
            schema.column_specs,
            data.rows[sample],
            data.get_weights(sample),
            group.codes,
            0,
            embeddings=categories.embeddings,
        )
        if (feature_count := len(features.kinds)) > MAX_FEATURES:
            raise ValueError(
                f"X has {feature_count} numeric columns and categories, but CommitteeClassifier "
                f"takes at most {MAX_FEATURES}. Drop some columns, or use HintClassifier."
            )
        indices, elements = _sample_virtual_examples(data.get_active_indices(), len(group), rng)
        rows = data.rows[indices]
        encoded_rows = compute_features(
            features.encoding, group[elements].transform_rows(rows) if len(group) > 1 else rows
        )
        diversity = min(len(indices) / FULL_DIVERSITY_ROWS, 1) ** 2
        train_committee = partial(
            _train_committee,
            encoded_rows,
            sample_weight=None if data.weights is None else data.weights[indices],
            signs=features.get_monotonic_signs(constraints.output_constraints[0].monotonic_signs),
            weight_scale=INITIAL_WEIGHT_SCALE * diversity,
            bias_range=INITIAL_BIAS_RANGE * diversity,
            members=self.members,
            rule=self.rule,
            epochs=self.epochs,
        )
        jobs = [
            ((2 * targets[indices] - 1) * output_signs[elements], int(rng.integers(2**63)))
            for targets in data.targets.T
        ]
        options = NetworkOptions(features.encoding, schema.is_categorical)
        with open_job_runner(self.n_jobs) as run_jobs:
            networks = tuple(
                OutputNetwork(_create_vote_layer(options, weights), (output,))
                for output, weights in enumerate(run_jobs(train_committee, jobs))
            )
        self.predictor_ = Predictor(
            columns=schema.column_specs,
            networks=networks,
            link=VoteLink(),
            center=schema.center,
            scale=schema.scale,
            low=constraints.low,
            high=constraints.high,
            classes=classes,
        )
        self.hints_, self.guaranteed_ = hints, constraints.names
        return self


def _partition_hints(
    hints: Mapping[str, Hint], schema: TableSchema
) -> tuple[dict[str, Hint], dict[str, Hint]]:
    """Return the monotonic constraints and the symmetries. Raise ValueError for any other hint."""
    monotonic_hints: dict[str, Hint] = {}
    symmetry_hints: dict[str, Hint] = {}
    for name, hint in hints.items():
        if is_hard_constraint(hint) and isinstance(hint, Monotonicity):
            if schema.output_count > 1:
                raise ValueError(
                    f"The hint {name!r} is undefined for a vote among three or more classes. "
                    "HintClassifier can learn it, with exact=False."
                )
            monotonic_hints[name] = hint
        elif (
            supports_hard_constraint(hint)
            and isinstance(hint, Oddness | Invariance)
            and not hint.exact
        ):
            symmetry_hints[name] = hint
        else:
            raise ValueError(
                f"CommitteeClassifier cannot use the hint {name!r}. It guarantees monotonicity "
                "along columns, and learns oddness and invariance under a Symmetry, all with "
                "points=None. HintClassifier takes every hint."
            )
    return monotonic_hints, symmetry_hints


def _list_group(
    symmetry_hints: Mapping[str, Hint], schema: TableSchema, rng: np.random.Generator
) -> tuple[SignedPermutations, FloatArray]:
    """Return the group's elements and their output signs.

    A group that is too large to list is sampled by a random walk.
    """
    terms = [
        create_constraint_terms(hint, schema.create_spec(name, hint), schema.input_count)
        for name, hint in symmetry_hints.items()
        if hint.weight
    ]
    generators = list_signed_generators(terms, schema.input_count)
    if (elements := generators.generate_group()) is None:
        walk = [generators[:1]]
        for index in rng.integers(len(generators), size=WALK_THINNING * (MAX_GROUP_SIZE - 1)):
            walk.append(walk[-1].compose(generators[index : index + 1]))
        elements = SignedPermutations.concatenate(walk[::WALK_THINNING], schema.input_count + 1)
    return elements.split_output_signs()


def _sample_virtual_examples(
    indices: IndexArray, group_size: int, rng: np.random.Generator
) -> tuple[IndexArray, IndexArray]:
    """Pair each row index with the identity, and then with distinct other group elements."""
    copy_count = min(group_size, max(MAX_AUGMENTED_ROWS // len(indices), 2))
    starts = rng.integers(group_size, size=(len(indices), 1))
    others = (starts + np.arange(copy_count - 1)) % max(group_size - 1, 1) + 1
    return indices.repeat(copy_count), np.hstack([np.zeros_like(starts), others]).ravel()


def _train_committee(
    features: NDArray[Any], labels: FloatArray, seed: int, **settings: Any
) -> FloatArray:
    """Return the trained weights, as members x (features + 1)."""
    return np.asarray(fit_averaged_committee(features, labels, seed=seed, **settings).weights)


def _create_vote_layer(options: NetworkOptions, weights: FloatArray) -> ConstrainedNetwork:
    """Return a one-layer network with a logit for each member."""
    layers = weights.shape[1] - 1, len(weights)
    network = ConstrainedNetwork(options, layers, dtype="float64", parameters=weights.T.ravel())
    return remove_cross_fitting(network)
