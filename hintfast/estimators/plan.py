"""`FitPlan`: everything that a fit decides from the data and the hints, before it trains."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hintfast.data.validation import IndexArray
from hintfast.estimators.categories import remove_cross_fitting, select_categories
from hintfast.estimators.ensemble import EnsembleTrainer
from hintfast.estimators.extrapolation import extend_trends
from hintfast.estimators.members.architecture import Architecture
from hintfast.estimators.members.task import TrainingTask, concatenate_histories, create_tasks
from hintfast.estimators.parallel import open_job_runner
from hintfast.estimators.planning import plan_architecture, screen_folds
from hintfast.estimators.projection.enforcement import enforce_soft_constraints
from hintfast.estimators.search.budget import Budget
from hintfast.estimators.search.folds import Fold, RowGroups
from hintfast.estimators.training_data import TrainingData
from hintfast.hints.base import Hint
from hintfast.hints.hard_constraints import HardConstraints
from hintfast.hints.table_schema import TableSchema
from hintfast.models.predictor import OutputNetwork, Predictor
from hintfast.training.history import History
from hintfast.training.progress import open_progress_bar


@dataclass(frozen=True, eq=False)
class EnsemblePlan:
    """The ensemble for the outputs that share one set of hard constraints."""

    task: TrainingTask
    architecture: Architecture
    folds: list[Fold]
    budget: Budget


@dataclass(frozen=True, eq=False)
class FitPlan:
    """What to train. `schema` has the column specs that the fitted model keeps."""

    schema: TableSchema
    ensembles: tuple[EnsemblePlan, ...]
    sample: IndexArray
    effort: float

    def train_predictor(
        self, template: Predictor, rng: np.random.Generator, n_jobs: int | None, progress: bool
    ) -> tuple[Predictor, History]:
        """Search the configs, train each ensemble, and enforce the soft constraints.

        The result is `template` with the planned columns and the trained networks.
        """
        tasks = [plan.task for plan in self.ensembles]
        step_count = sum(plan.budget.step_count for plan in self.ensembles)
        networks, histories = [], []
        with open_ensemble_trainer(tasks, step_count, rng, n_jobs, progress) as trainer:
            for plan in self.ensembles:
                network, history = trainer.train_ensemble(
                    plan.task, plan.architecture, plan.folds, plan.budget
                )
                network = extend_trends(network, plan.task, self.sample)
                networks.append(OutputNetwork(remove_cross_fitting(network), plan.task.outputs))
                histories.append(history)
        history = concatenate_histories(tasks, histories)
        predictor = replace(template, columns=self.schema.column_specs, networks=tuple(networks))
        return enforce_soft_constraints(predictor, tasks, history, rng, self.effort), history


def create_fit_plan(
    data: TrainingData,
    schema: TableSchema,
    hints: Mapping[str, Hint],
    constraints: HardConstraints,
    rng: np.random.Generator,
    *,
    sample: IndexArray,
    folds: list[Fold],
    groups: RowGroups | None = None,
    effort: float = 1.0,
    schedule: Any = None,
) -> FitPlan:
    """Plan a fit. `sample` indexes the rows that set the features' scales and quantiles."""
    categories = select_categories(data, schema, hints, sample, folds, groups, rng)
    data, schema = categories.data, categories.schema
    folds = [fold.select_from(data) for fold in folds]
    soft_hints = {name: hint for name, hint in hints.items() if name not in constraints.names}
    outputs = [each.outputs for each in constraints.output_constraints]
    tasks = create_tasks(data, schema, outputs, soft_hints, schedule)
    ensembles = []
    for task, output_constraints in zip(tasks, constraints.output_constraints, strict=True):
        architecture = plan_architecture(
            task, sample, output_constraints, folds[0], categories.embeddings
        )
        budget = Budget(architecture, task, len(folds), effort)
        screened_folds = screen_folds(task, architecture, folds)
        ensembles.append(EnsemblePlan(task, architecture, screened_folds, budget))
    return FitPlan(schema, tuple(ensembles), sample, effort)


@contextmanager
def open_ensemble_trainer(
    tasks: Sequence[TrainingTask],
    step_count: int,
    rng: np.random.Generator,
    n_jobs: int | None,
    progress: bool,
) -> Iterator[EnsembleTrainer]:
    """On exit, stop the jobs that still run on other threads after a failure or an interrupt."""
    with open_progress_bar(progress, step_count) as advance, open_job_runner(n_jobs) as run_jobs:
        try:
            yield EnsembleTrainer(rng, run_jobs, advance)
        finally:
            for task in tasks:
                task.stop_flag.is_set = True
