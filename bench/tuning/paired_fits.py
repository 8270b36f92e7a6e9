"""Fits of one split with parts of the search removed. Only this module uses hintfast's internals.

The fits use common random numbers: a network's seed depends on its config and on how many networks
of that config came before it. So two fits differ only where the removal changes a decision.
"""

import zlib
from collections import Counter, defaultdict
from contextlib import ExitStack
from dataclasses import replace
from unittest.mock import patch

from hintfast.estimators.ensemble import EnsembleTrainer
from hintfast.estimators.members import configs
from hintfast.estimators.members.architecture import Architecture
from hintfast.estimators.members.trainer import MemberTrainer
from hintfast.estimators.search import budget
from hintfast.estimators.search.budget import Budget, ConvergenceStatus
from hintfast.estimators.search.hyperparameter_search import HyperparameterSearch

HAT_BASIS, FOLLOW_UPS = "hat_basis", "follow_ups"
# Without the convergence trial the status is a constant, and either of these could be chosen.
CONSTANT_STATUSES = {
    "convergence_trial_improving": ConvergenceStatus.IMPROVING,
    "convergence_trial_undertrained": ConvergenceStatus.UNDERTRAINED,
}
MAX_REUSE_STEP_RATIO = 1.2


def _normalize_config(config):
    """Reset the fields that the search varies."""
    return replace(config, step_count=0, screened=False, hat_rate=0.0, follow_up_configs=())


CONFIG_NAMES = {
    _normalize_config(value): name
    for name, value in vars(configs).items()
    if isinstance(value, configs.TrainingConfig)
}
COMPONENTS = (*CONFIG_NAMES.values(), HAT_BASIS, FOLLOW_UPS, *CONSTANT_STATUSES)


def _get_config_name(config):
    return CONFIG_NAMES[_normalize_config(config)]


def _filter_configs(candidates, removed):
    return tuple(
        replace(config, follow_up_configs=_filter_configs(config.follow_up_configs, removed))
        for config in candidates
        if _get_config_name(config) not in removed
        and not (config.is_deep and FOLLOW_UPS in removed)
    )


class PairedFits:
    """Fits of one `Split` with one seed.

    With `reuse_networks`, trials keep the lengths that they have with all configs, and a network
    is trained again only if its step count changes by more than `MAX_REUSE_STEP_RATIO`. That is
    cheaper, but the remaining configs gain little from the cost that a removal saves.

    After `compute_loss`, `eligible` holds the components that the fit could use, and `selected`
    those that had an effect on its members.
    """

    def __init__(self, split, seed, reuse_networks):
        self._split, self._seed, self._reuse_networks = split, seed, reuse_networks
        self._networks = defaultdict(dict)

    def compute_loss(self, removed=()):
        """Fit without the components named in `removed`, and return the test loss."""
        split, task = self._split, self._split.task
        self.eligible, self.selected = set(), set()
        self._job_counts = Counter()
        with ExitStack() as stack:
            for owner, name, replacement in self._create_patches(removed):
                stack.enter_context(patch.object(owner, name, replacement))
            model = task.make_estimator(task.make_hints(), self._seed)
            model.fit(task.X.iloc[split.training_indices], task.y[split.training_indices])
        X, y = task.X.iloc[split.test_indices], task.y[split.test_indices]
        return task.compute_loss(model, X, y) + split.loss_offset

    def _create_patches(self, removed):
        select_configs, initialize_budget = budget.select_configs, Budget.__init__
        train_network, estimate_convergence = (
            MemberTrainer._train_on_rows,
            HyperparameterSearch._estimate_convergence,
        )

        def initialize_filtered_budget(instance, *args):
            initialize_budget(instance, *args)
            instance.configs = _filter_configs(instance.configs, removed)

        def train_or_reuse_network(trainer, initializer, rows, step_count, seed):
            networks = self._networks[seed]
            for earlier_count, network in networks.items():
                if 1 / MAX_REUSE_STEP_RATIO <= step_count / earlier_count <= MAX_REUSE_STEP_RATIO:
                    return network
            networks[step_count] = train_network(trainer, initializer, rows, step_count, seed)
            return networks[step_count]

        def record_convergence(search, scorer, best, *args):
            if best.follow_up_configs:
                self.selected.add(_get_config_name(best))  # it decides which follow-ups are tried
            if search._budget.is_truncated(best):
                self.eligible.update(CONSTANT_STATUSES)
                self.selected.update(CONSTANT_STATUSES)
                for name in CONSTANT_STATUSES.keys() & removed:
                    return CONSTANT_STATUSES[name]
            return estimate_convergence(search, scorer, best, *args)

        yield EnsembleTrainer, "_run_seeded_jobs", self._run_jobs
        yield HyperparameterSearch, "_estimate_convergence", record_convergence
        if HAT_BASIS in removed:
            yield Architecture, "has_hat_basis", False
        if self._reuse_networks:
            yield Budget, "__init__", initialize_filtered_budget
            yield MemberTrainer, "_train_on_rows", train_or_reuse_network
        else:
            yield budget, "select_configs", lambda *a: _filter_configs(select_configs(*a), removed)

    def _run_jobs(self, function, jobs, progress_increments):
        """Run trials (config, fold, step_count) or members (config, step_count)."""
        results = []
        for config, *fold, step_count in jobs:
            name = _get_config_name(config)
            components = {name}
            components |= {HAT_BASIS} if config.hat_rate else set()
            components |= {FOLLOW_UPS} if config.is_deep else set()
            (self.eligible if fold else self.selected).update(components)
            fold_checksum = zlib.crc32(fold[0].validation.rows.tobytes()) if fold else None
            key = name, config.screened, config.hat_rate, fold_checksum
            self._job_counts[key] += 1
            seed = zlib.crc32(repr((self._seed, key, self._job_counts[key])).encode())
            results.append(function(config, *fold, step_count, seed))
        return results
