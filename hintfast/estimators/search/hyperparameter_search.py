"""The cross-validated search that selects the members' configs and their training length."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hintfast.data.validation import FloatArray
from hintfast.estimators.members.configs import TrainingConfig
from hintfast.estimators.members.trainer import MemberTrainer
from hintfast.estimators.search.budget import INITIAL_FOLD_COUNT, Budget, ConvergenceStatus
from hintfast.estimators.search.folds import Fold
from hintfast.estimators.search.scoring import ValidationScorer

# Thresholds on the decrease of the validation loss when the step count is tripled.
MAX_CONVERGED_RELATIVE_GAIN = 0.03  # as a fraction of the loss
MIN_EXTENSION_GAIN = 0.005  # as a fraction of the targets' variance, or in log loss
MIN_HAT_BASIS_RELATIVE_GAIN, HAT_BASIS_CONFIG_COUNT = 0.005, 3

type TrialRunner = Callable[
    [Callable[..., FloatArray], list[tuple[Any, ...]], list[int]], list[FloatArray]
]
# Each config's logits on the concatenated validation rows of the folds.
type TrialLogits = dict[TrainingConfig, FloatArray]


@dataclass(frozen=True)
class SearchResult:
    """The configs in order of selection, with repeats, and the factor on each one's logits."""

    selected_configs: list[TrainingConfig]
    inverse_temperatures: dict[TrainingConfig, float]
    used_cost: float
    convergence: ConvergenceStatus


class HyperparameterSearch:
    """Tries all configs on the initial folds, and the best ones on the remaining folds."""

    def __init__(
        self,
        trainer: MemberTrainer,
        budget: Budget,
        run_jobs: TrialRunner,
        rng: np.random.Generator,
    ) -> None:
        self._trainer, self._budget, self._run_jobs, self._rng = trainer, budget, run_jobs, rng
        self._used_cost = 0.0

    def run_trials(self, folds: Sequence[Fold]) -> SearchResult:
        """Run the search on `folds`."""
        budget = self._budget
        initial_folds, later_folds = folds[:INITIAL_FOLD_COUNT], folds[INITIAL_FOLD_COUNT:]
        scorer = ValidationScorer(self._trainer.task, initial_folds)
        results = self._evaluate_configs(budget.configs, initial_folds)
        if self._trainer.architecture.has_hat_basis:
            results |= self._evaluate_hat_basis(scorer, results, initial_folds)
        best = _find_best_config(scorer, results)
        convergence = self._estimate_convergence(scorer, best, results[best], initial_folds)
        for index, config in enumerate(best.follow_up_configs):
            fold_count = budget.count_affordable_folds([config], self._used_cost)
            if index == 0 or fold_count >= len(initial_folds):
                results |= self._evaluate_configs([config], initial_folds)
        if later_folds:
            kept = scorer.prune_candidates(_stack_logits(results), self._rng)
            results = {config: results[config] for i, config in enumerate(results) if i in kept}
            if best.follow_up_configs:  # their trials used part of the later folds' budget
                fold_count = budget.count_affordable_folds(list(results), self._used_cost)
                later_folds = later_folds[:fold_count]
            if len(results) > 1 and later_folds:
                scorer = ValidationScorer(self._trainer.task, [*initial_folds, *later_folds])
                later_results = self._evaluate_configs(list(results), later_folds)
                results = {
                    config: np.vstack([logits, later_results[config]])
                    for config, logits in results.items()
                }
        return SearchResult(*self._select_configs(scorer, results), self._used_cost, convergence)

    def _evaluate_configs(
        self, configs: Sequence[TrainingConfig], folds: Sequence[Fold], step_fraction: float = 1
    ) -> TrialLogits:
        budget = self._budget
        jobs = [
            (config, fold, int(step_fraction * budget.count_trial_steps(config)))
            for config in configs
            for fold in folds
        ]
        costs = (budget.estimate_cost(config, step_count) for config, _, step_count in jobs)
        cumulative_costs = np.cumsum([self._used_cost, *costs])
        self._used_cost = float(cumulative_costs[-1])
        increments = budget.compute_trial_progress(cumulative_costs)
        logits = iter(self._run_jobs(self._trainer.run_trial, jobs, increments))
        return {config: np.vstack([next(logits) for _ in folds]) for config in configs}

    def _evaluate_hat_basis(
        self, scorer: ValidationScorer, results: TrialLogits, folds: Sequence[Fold]
    ) -> TrialLogits:
        """Retry the best configs with hat basis functions, if those improve the very best one."""
        configs, losses = list(results), scorer.compute_losses(_stack_logits(results))
        best, *runners_up = (
            configs[i].replace_recursively(hat_rate=1)
            for i in losses.argsort()[:HAT_BASIS_CONFIG_COUNT]
        )
        hat_results = self._evaluate_configs([best], folds)
        (hat_loss,) = scorer.compute_losses(_stack_logits(hat_results))
        if hat_loss > (1 - MIN_HAT_BASIS_RELATIVE_GAIN) * losses.min():
            return {}
        return hat_results | self._evaluate_configs(runners_up, folds)

    def _estimate_convergence(
        self,
        scorer: ValidationScorer,
        config: TrainingConfig,
        logits: FloatArray,
        folds: Sequence[Fold],
    ) -> ConvergenceStatus:
        """Compare the config's `logits` with those of a trial with a third of the steps."""
        if not self._budget.is_truncated(config):
            return ConvergenceStatus.IMPROVING
        short_logits = self._evaluate_configs([config], folds, 1 / 3)[config]
        loss, short_loss = scorer.compute_losses(np.array([logits, short_logits]))
        if short_loss - loss < min(MAX_CONVERGED_RELATIVE_GAIN * loss, 2 * MIN_EXTENSION_GAIN):
            return ConvergenceStatus.CONVERGED
        if short_loss - loss > MIN_EXTENSION_GAIN:
            return ConvergenceStatus.UNDERTRAINED
        return ConvergenceStatus.IMPROVING

    def _select_configs(
        self, scorer: ValidationScorer, results: TrialLogits
    ) -> tuple[list[TrainingConfig], dict[TrainingConfig, float]]:
        """Return the ensemble's configs, and the inverse temperature of every eligible config."""
        # Members share one architecture, so the best config determines depth and activation.
        activation = _find_best_config(scorer, results).deep_activation
        configs = [config for config in results if config.deep_activation == activation]
        logits = np.array([results[config] for config in configs])
        factors = scorer.fit_inverse_temperatures(logits)
        selected = scorer.select_ensemble(logits * factors, self._budget.max_members, self._rng)
        # The mean of calibrated networks is underconfident, so calibrate it again.
        mean_logits = (logits * factors)[selected].mean(axis=0, keepdims=True)
        factors *= scorer.fit_inverse_temperatures(mean_logits)
        inverse_temperatures = dict(zip(configs, factors.ravel().tolist(), strict=True))
        return [configs[i] for i in selected], inverse_temperatures


def _stack_logits(results: TrialLogits) -> FloatArray:
    return np.array(list(results.values()))


def _find_best_config(scorer: ValidationScorer, results: TrialLogits) -> TrainingConfig:
    return list(results)[scorer.compute_losses(_stack_logits(results)).argmin()]
