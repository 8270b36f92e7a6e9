"""Enforcement of a fitted model's soft constraints, by the weakest method that suffices.

Members train on the hints with short steps, which cost no accuracy but leave small violations.
A projection of the output weights removes those. If it would change the predictions too much:

- a large change means that the labels contradict a hint, so the members are first fine-tuned with
  full-length steps on the hints;
- a small one means that the model is very precise, so it is given further basis functions.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from hintfast.estimators.blas import limit_blas_threads
from hintfast.estimators.members.architecture import split_members
from hintfast.estimators.members.hint_points import sample_domain_rows
from hintfast.estimators.members.task import StopFlag, TrainingTask, train_network
from hintfast.estimators.projection.random_units import add_random_units
from hintfast.estimators.projection.solver import MAX_RELATIVE_CHANGE, project_predictor
from hintfast.estimators.search.budget import select_batch_size
from hintfast.estimators.training_data import TrainingData
from hintfast.models.network import ConstrainedNetwork
from hintfast.models.predictor import OutputNetwork, Predictor
from hintfast.training.history import History
from hintfast.training.optimizers import Adam

# The training MSE of a nearly noise-free fit is about half of its MSE on new rows.
PRECISE_MODEL_MAX_RELATIVE_CHANGE = 2 * MAX_RELATIVE_CHANGE
FINE_TUNING_STEPS = 600
FINE_TUNING_OPTIMIZER = Adam(4e-3, momentum=0.8, second_momentum=0.95, polyak=False)


def enforce_soft_constraints(
    predictor: Predictor,
    tasks: Sequence[TrainingTask],
    history: History,
    rng: np.random.Generator,
    effort: float,
) -> Predictor:
    """Return a predictor on which the tasks' hints hold. Each task belongs to one network.

    A hint to which the schedule gave no step in `history` is not enforced.
    """
    visits = history.visits
    hints = {name: hint for task in tasks for name, hint in task.hints.items() if visits[name]}
    schema, data = tasks[0].schema, tasks[0].data

    project = partial(
        project_predictor, hints=hints, schema=schema, data=data, rng=rng, effort=effort
    )
    result, max_relative_change = project(predictor, stops_at_limit=True), MAX_RELATIVE_CHANGE
    if result.is_contradicted:
        networks = [_fine_tune_members(predictor, task, rng) for task in tasks]
    elif result.is_blocked:
        max_relative_change = PRECISE_MODEL_MAX_RELATIVE_CHANGE
        rows = sample_domain_rows(data, schema, rng)
        with limit_blas_threads():
            networks = [add_random_units(part.network, rows, rng) for part in predictor.networks]
    else:
        return result.predictor
    parts = map(OutputNetwork, networks, (task.outputs for task in tasks), strict=True)
    predictor = replace(predictor, networks=tuple(parts))
    return project(predictor, max_relative_change=max_relative_change).predictor


def _fine_tune_members(
    predictor: Predictor, task: TrainingTask, rng: np.random.Generator
) -> ConstrainedNetwork:
    """Train the task's members on its hints without Polyak steps.

    The targets are the model's own predictions (self-distillation), so no regularizer is needed.
    """
    (ensemble,) = (part.network for part in predictor.networks if part.outputs == task.outputs)
    if not task.hints:
        return ensemble
    schema = task.schema
    rows = sample_domain_rows(task.data, schema, rng)
    targets = (predictor.compute_outputs(rows) - schema.center) / schema.scale
    task = replace(task, data=TrainingData(rows, targets.astype(np.float32)), stop_flag=StopFlag())
    members, batch_size = split_members(ensemble), select_batch_size(len(rows))
    for member in members:
        seed = int(rng.integers(2**63))
        train_network(
            member,
            task,
            task.create_examples_spec(None),
            FINE_TUNING_OPTIMIZER,
            batch_size,
            FINE_TUNING_STEPS,
            seed,
        )
    parameters = np.concatenate([member.parameters for member in members])
    return ensemble.create_copy(parameters)
