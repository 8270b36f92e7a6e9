"""Training of one ensemble: a cross-validated search for configs, then members on all rows."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hintfast.estimators.calibration import calibrate_intercept
from hintfast.estimators.members.architecture import Architecture, stack_members
from hintfast.estimators.members.task import TrainingTask
from hintfast.estimators.members.trainer import MemberTrainer, TrainedMember
from hintfast.estimators.parallel import JobRunner
from hintfast.estimators.search.budget import Budget
from hintfast.estimators.search.folds import Fold
from hintfast.estimators.search.hyperparameter_search import HyperparameterSearch

MIN_INVERSE_TEMPERATURE = 0.9  # a config whose trials need a lower one has overfitted


class EnsembleTrainer:
    """Seeds and dispatches the training jobs, and reports completed steps to `report_progress`."""

    def __init__(
        self,
        rng: np.random.Generator,
        run_jobs: JobRunner,
        report_progress: Callable[[int], object],
    ) -> None:
        self._rng, self._run_jobs, self._report_progress = rng, run_jobs, report_progress

    def _run_seeded_jobs[T](
        self,
        function: Callable[..., T],
        jobs: Iterable[tuple[Any, ...]],
        progress_increments: Sequence[int],
    ) -> list[T]:
        """Call ``function(*job, seed)`` for each job, with a new seed."""
        seeded_jobs = [(*job, int(self._rng.integers(2**63))) for job in jobs]
        results: list[T] = []
        for result in self._run_jobs(function, seeded_jobs):
            self._report_progress(progress_increments[len(results)])
            results.append(result)
        return results

    def train_ensemble(
        self, task: TrainingTask, architecture: Architecture, folds: Sequence[Fold], budget: Budget
    ) -> TrainedMember:
        """Return the stacked members, and the training history of the first one."""
        trainer = MemberTrainer(task, architecture, budget.batch_size)
        search = HyperparameterSearch(trainer, budget, self._run_seeded_jobs, self._rng)
        result = search.run_trials(folds)
        overfitted_configs = {
            config
            for config, factor in result.inverse_temperatures.items()
            if factor < MIN_INVERSE_TEMPERATURE
        }
        plan = budget.plan_members(
            result.selected_configs, result.used_cost, result.convergence, overfitted_configs
        )
        trainer.drop_unused_features({replace(config, screened=False) for config, _ in plan})
        members = self._run_seeded_jobs(
            trainer.train_member, plan, budget.compute_member_progress(plan, result.used_cost)
        )
        networks = [network for network, _ in members]
        for network, (config, step_count) in zip(networks, plan, strict=True):
            factor = result.inverse_temperatures[config]
            # A truncated trial is underconfident, so a longer member needs less of a factor > 1.
            exponent = budget.count_trial_steps(config) / step_count
            network.layout.scale_logits(network.parameters, min(factor, factor**exponent))
        ensemble = stack_members(networks)
        if task.allows_calibration:
            calibrate_intercept(ensemble, task, self._rng)
        return ensemble, members[0][1]
