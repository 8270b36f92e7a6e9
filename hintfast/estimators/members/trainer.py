"""Training of one network under one config, as a trial on a fold or as an ensemble member."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from hintfast.data.validation import FloatArray, IndexArray
from hintfast.estimators.members.architecture import Architecture
from hintfast.estimators.members.augmentation import (
    MAX_AUGMENTED_ROWS,
    augment_with_group,
    get_augmented_indices,
)
from hintfast.estimators.members.configs import TrainingConfig
from hintfast.estimators.members.initializer import MemberInitializer
from hintfast.estimators.members.regularizer import create_regularizer
from hintfast.estimators.members.shift_invariance import create_shift_projection
from hintfast.estimators.members.task import TrainingTask, train_network
from hintfast.estimators.search.folds import Fold
from hintfast.models.network import ConstrainedNetwork
from hintfast.training.history import History
from hintfast.training.optimizers import Adam

MAX_JITTERED_STD = 1e290  # input noise on a column with a larger one could overflow

type TrainedMember = tuple[ConstrainedNetwork, History]


class MemberTrainer:
    """Holds the state that a worker needs to train the trials and members of one ensemble."""

    def __init__(self, task: TrainingTask, architecture: Architecture, batch_size: int) -> None:
        self.task, self.architecture, self._batch_size = task, architecture, batch_size
        self._augmented_task: TrainingTask | None = None
        self._cached_initializer: MemberInitializer | None = None
        stds = architecture.features.compute_column_stds()
        self._noise_scales = stds * (~task.schema.is_categorical & (stds < MAX_JITTERED_STD))
        row_count, constraints = len(task.data), architecture.constraints
        # Training on the augmented rows generalizes better than training the group average.
        augmented_row_count = row_count * len(constraints.group)
        if task.allows_calibration and row_count < augmented_row_count <= MAX_AUGMENTED_ROWS:
            data = augment_with_group(task.data, constraints, task.schema.link)
            self._augmented_task = replace(task, data=data)

    def drop_unused_features(self, configs: Iterable[TrainingConfig]) -> None:
        """Remove from later members the features that none of `configs` uses."""
        self.architecture = self.architecture.select_features(*configs)
        self._cached_initializer = None

    def train_member(self, config: TrainingConfig, step_count: int, seed: int) -> TrainedMember:
        """Train one ensemble member on the full training set."""
        initializer = self._get_initializer(config, self.architecture.features.informative_columns)
        row_indices = self.task.data.active_indices
        network, history = self._train_on_rows(initializer, row_indices, step_count, seed)
        return initializer.expand_features(network), history

    def run_trial(
        self, config: TrainingConfig, fold: Fold, step_count: int, seed: int
    ) -> FloatArray:
        """Train on the fold's training rows, and return the logits of its validation rows."""
        initializer = self._get_initializer(config, fold.informative_columns)
        network, _ = self._train_on_rows(initializer, fold.training, step_count, seed)
        return network.logits(fold.validation.rows).reshape(len(fold.validation), -1).astype(float)

    def _get_initializer(
        self, config: TrainingConfig, informative_columns: frozenset[int]
    ) -> MemberInitializer:
        """Cache only the latest: jobs are grouped by config, and an initializer can be large."""
        initializer = self._cached_initializer
        if initializer is None or initializer.config != config or config.screened:
            architecture = self.architecture.replace_informative_columns(informative_columns)
            initializer = MemberInitializer(architecture, self.task.schema, config)
            self._cached_initializer = initializer
        return initializer

    def _train_on_rows(
        self,
        initializer: MemberInitializer,
        row_indices: IndexArray | None,
        step_count: int,
        seed: int,
    ) -> TrainedMember:
        config, architecture, task = initializer.config, initializer.architecture, self.task
        member = network = initializer.create_member(np.random.default_rng(seed))
        if self._augmented_task is not None:
            group_size = len(architecture.constraints.group)
            row_indices = get_augmented_indices(task.data, row_indices, group_size)
            task = self._augmented_task
            network = member.create_copy(group=None, group_signs=None)
            step_count = int(step_count * group_size**0.75)
            # The transforms of a row are not independent samples, so the lasso must be stronger.
            config = replace(config, column_lasso=config.column_lasso * group_size**0.25)
        row_count = len(task.data if row_indices is None else row_indices)
        regularizer = create_regularizer(
            network, architecture.features, config, self._batch_size, row_count
        )
        jitter = config.jitter * self._noise_scales
        # The Huber loss biases the mean, which only the calibration of the intercept corrects.
        uses_huber_loss = task.schema.loss.is_quadratic and task.allows_calibration
        examples = replace(
            task.create_examples_spec(row_indices),
            mixup_fraction=config.mixup_fraction,
            jitter=jitter if jitter.any() else None,
            huber_delta=config.huber_delta * uses_huber_loss,
        )
        optimizer = Adam(config.learning_rate, momentum=0.8, second_momentum=0.95)
        history = train_network(
            network,
            task,
            examples,
            optimizer,
            self._batch_size,
            step_count,
            seed,
            regularizer,
            create_shift_projection(task, architecture),
        )
        member.parameters = network.parameters
        return member, history
