"""The compute budget of a fit, and the network size for a table.

Cost is estimated from operation counts, never measured, so that the seed determines the result.
Its unit is about one second on one core with AVX2.
"""

from collections.abc import Callable, Container, Sequence
from enum import Enum, auto
from functools import cache

import numpy as np
from numpy.typing import NDArray

from hintfast._kernels.extension import count_dense_features_and_tables
from hintfast.data.validation import FloatArray
from hintfast.estimators.features.encoding import FeatureKind
from hintfast.estimators.members.architecture import Architecture
from hintfast.estimators.members.configs import REFERENCE_ROW_COUNT, TrainingConfig, select_configs
from hintfast.estimators.members.task import TrainingTask
from hintfast.estimators.training_data import MAX_SAMPLE_ROWS
from hintfast.models.network_options import NetworkOptions

# The total budget
BASE_COST, BASE_ROW_COUNT = 0.74, 20_000  # it grows with the square root of further rows
MIN_COST_PER_CELL = 4e-7  # or a very wide table would get very few steps
MAX_GROUP_FACTOR = 30
EXTENSION_ROW_COUNT, EXTENSION_INPUT_COUNT, MAX_EXTENSION_FACTOR = 8500, 60, 3

# The cost model
ENCODING_COLUMN_COST, ENCODING_CELL_COST = 5e-4, 2e-7  # to build the features from a sample
SETUP_COST, SETUP_PARAMETER_COST = 1e-3, 1.8e-7  # per network
STEP_COST, PARAMETER_COST, TABLE_ENTRY_COST = 1e-6, 6.5e-10, 3.2e-10  # per step
INPUT_COST, FEATURE_COST, LOOKUP_COST = 6.5e-10, 2.5e-10, 1e-8  # per row of a batch
MULTIPLY_ADD_COST, ACTIVATION_COST = 6e-11, 6e-10  # per row of a batch
MAX_CACHED_COLUMNS = 64  # a wider batch exceeds half the L1 cache, which doubles INPUT_COST

# The division of the budget
TRIAL_FRACTION, MAX_TRIAL_FRACTION = 0.45, 0.65
INITIAL_FOLD_COUNT = 2
SURVIVOR_FRACTION = 0.5  # the expected fraction of the configs that reach the later folds
STEP_COUNT_EXPONENT = 0.8  # under a tight budget, k times cheaper steps get k ** this as many
MAX_CONVERGED_EPOCHS = 12
MIN_MEMBERS, MAX_MEMBERS = 3, 16
MAX_MEMBERS_WITH_HINTS = 8  # the time of the projection is proportional to the member count
MIN_STEPS = 30
# Hints along columns only constrain what the labels teach. Others can add information of their own.
MIN_STEPS_WITH_COLUMN_HINTS, MIN_STEPS_WITH_HINTS = 200, 600

MAX_TOTAL_RAMPS, MAX_NARROW_COLUMNS = 240, 4


class ConvergenceStatus(Enum):
    """How much more steps would improve a trial that the budget truncated."""

    CONVERGED = auto()  # little: spend the budget on more members
    IMPROVING = auto()  # moderately: spend it on fewer, longer members
    UNDERTRAINED = auto()  # much: also extend the budget


def select_batch_size(row_count: int) -> int:
    return 32 if row_count < 2000 else 64 if row_count < 8000 else 128


def select_ramp_counts(
    row_count: int, is_numeric: NDArray[np.bool], jump_counts: Sequence[int]
) -> NDArray[np.int64]:
    """Return the number of ramp features for each column.

    A narrow table with enough rows gets twice as many. A large table gets additional ones in
    proportion to each column's `jump_counts`, the discontinuities of the targets along it.
    """
    numeric_count = int(is_numeric.sum())
    max_count = MAX_TOTAL_RAMPS // max(numeric_count, 1)
    is_narrow = numeric_count <= MAX_NARROW_COLUMNS and row_count >= 600
    ramp_counts = np.full(len(is_numeric), 31 if is_narrow else np.clip(max_count, 3, 15))
    if row_count >= 5000:
        multiples = np.array(jump_counts) * min(numeric_count, 12) / max(sum(jump_counts), 1)
        ramp_counts += 16 * multiples.round().clip(0, 5).astype(np.int64)
    return ramp_counts


def select_hidden_widths(row_count: int, output_count: int) -> tuple[int, ...]:
    first, second = (32, 16) if row_count < 5000 else (32, 32) if row_count < 200_000 else (64, 32)
    min_width = min(16 * (output_count // 4 + 1), 128)
    return max(first, min_width), max(second, min_width), max(16, min_width)


class Budget:
    """Allocates steps to one ensemble's trials and members. Steps on hints are not counted.

    Attributes
    ----------
    cost : float
        The total budget.
    step_count : int
        The number of steps that `cost` allows with all features; the total of the progress bar.
    configs : tuple of TrainingConfig
        The candidates of the search.
    """

    def __init__(
        self, architecture: Architecture, task: TrainingTask, fold_count: int, effort: float
    ) -> None:
        row_count, features = len(task.data), architecture.features
        column_count = len(architecture.constraints.monotonic_signs)
        group_size = len(architecture.constraints.group)
        input_count = np.isin(features.kinds, [FeatureKind.LINEAR, FeatureKind.CATEGORY]).sum()
        self.batch_size = select_batch_size(row_count)
        self.max_members = MAX_MEMBERS_WITH_HINTS if task.hints else MAX_MEMBERS
        self.configs = select_configs(
            row_count, column_count, task.schema.loss, bool(features.informative_columns)
        )
        table_size = row_count / EXTENSION_ROW_COUNT * (1 + input_count / EXTENSION_INPUT_COUNT)
        self._extension_factor = float(np.clip(table_size, 1, MAX_EXTENSION_FACTOR))
        self._max_converged_steps = MAX_CONVERGED_EPOCHS * row_count // self.batch_size

        sample_size = min(row_count, MAX_SAMPLE_ROWS)
        cost = BASE_COST * max(row_count / BASE_ROW_COUNT * (1 + column_count / 100), 1) ** 0.5
        cost = max(cost, sample_size * input_count * MIN_COST_PER_CELL)
        encoding_cost = column_count * (ENCODING_COLUMN_COST + sample_size * ENCODING_CELL_COST)
        cost = effort * max(cost - encoding_cost, cost / 2)
        self.cost: float = cost * min(group_size, 2.5 * group_size**0.5, MAX_GROUP_FACTOR)
        rows_per_step = self.batch_size * group_size
        self._full_step_cost = _estimate_step_cost(architecture, rows_per_step)
        self.step_count = int(self.cost / self._full_step_cost)

        specialize = cache(lambda config: architecture.apply_config(config).select_features(config))
        self._get_step_cost: Callable[[TrainingConfig], float] = cache(
            lambda config: _estimate_step_cost(specialize(config), rows_per_step)
        )
        self._get_setup_cost: Callable[[TrainingConfig], float] = cache(
            lambda config: min(effort, 1) * _estimate_setup_cost(specialize(config))
        )

        self._min_steps = max(
            (
                MIN_STEPS_WITH_COLUMN_HINTS if len(spec.signed_columns) else MIN_STEPS_WITH_HINTS
                for spec in task.create_hint_specs().values()
            ),
            default=MIN_STEPS,
        )
        # A step factor multiplies `TrainingConfig.step_count`.
        factor = (row_count / REFERENCE_ROW_COUNT) ** 0.75 * (32 / self.batch_size) ** 0.5
        self._max_step_factor = max(factor, 0.3) * max(effort, 1) ** 0.5
        later_fold_count = max(fold_count - INITIAL_FOLD_COUNT, 0)
        round_count = min(fold_count, INITIAL_FOLD_COUNT) + SURVIVOR_FRACTION * later_fold_count
        self._trial_step_factor = self._solve_step_factor(
            self.configs, TRIAL_FRACTION * self.cost / round_count
        )

    def _compute_speed_factor(self, config: TrainingConfig) -> float:
        return float((self._full_step_cost / self._get_step_cost(config)) ** STEP_COUNT_EXPONENT)

    def _solve_step_factor(self, configs: Sequence[TrainingConfig], cost: float) -> float:
        """Return the step factor at which training each of `configs` once has that total cost."""
        cost = max(cost - sum(map(self._get_setup_cost, configs)), cost / 2)
        return cost / sum(
            config.step_count * self._compute_speed_factor(config) * self._get_step_cost(config)
            for config in configs
        )

    def _count_steps(self, config: TrainingConfig, step_factor: float) -> int:
        factor = min(step_factor * self._compute_speed_factor(config), self._max_step_factor)
        return max(int(config.step_count * factor), self._min_steps)

    def count_trial_steps(self, config: TrainingConfig) -> int:
        return self._count_steps(config, self._trial_step_factor)

    def is_truncated(self, config: TrainingConfig) -> bool:
        """Return whether the budget shortens the config's trials."""
        return self.count_trial_steps(config) < self._count_steps(config, np.inf)

    def estimate_cost(self, config: TrainingConfig, step_count: int) -> float:
        return self._get_setup_cost(config) + step_count * self._get_step_cost(config)

    def count_affordable_folds(self, configs: Sequence[TrainingConfig], used_cost: float) -> int:
        """Return on how many more folds `configs` can be tried within `MAX_TRIAL_FRACTION`."""
        fold_cost = sum(
            self.estimate_cost(config, self.count_trial_steps(config)) for config in configs
        )
        return max(int((MAX_TRIAL_FRACTION * self.cost - used_cost) / fold_cost), 0)

    def plan_members(
        self,
        selected_configs: Sequence[TrainingConfig],
        used_cost: float,
        convergence: ConvergenceStatus,
        overfitted_configs: Container[TrainingConfig],
    ) -> list[tuple[TrainingConfig, int]]:
        """Return the (config, step count) of as many members as the remaining budget allows.

        A member trains longer than its truncated trials did, unless those already overfitted.
        """
        extension = self._extension_factor if convergence is ConvergenceStatus.UNDERTRAINED else 1
        remaining_cost = self.cost * extension - used_cost
        min_count = int(MIN_MEMBERS * extension**0.5)
        step_factor = self._solve_step_factor(selected_configs[:min_count], remaining_cost)
        step_factor = max(step_factor, self._trial_step_factor)
        is_converged = convergence is ConvergenceStatus.CONVERGED
        max_steps = self._max_converged_steps if is_converged else np.inf
        plan = []
        for config in selected_configs:
            limit = 0 if config in overfitted_configs else max_steps
            step_count = int(min(self._count_steps(config, step_factor), limit))
            plan.append((config, max(step_count, self.count_trial_steps(config))))
        cumulative_costs = np.cumsum([self.estimate_cost(*member) for member in plan])
        count = max(min_count, int(np.searchsorted(cumulative_costs, remaining_cost, "right")))
        return sorted(plan[:count], key=plan.index)  # adjacent equal configs share an initializer

    def compute_trial_progress(self, cumulative_costs: FloatArray) -> list[int]:
        """Return the progress bar's increment between each cumulative cost and the next."""
        fractions = np.minimum(cumulative_costs / self.cost, MAX_TRIAL_FRACTION)
        return self._convert_to_increments(fractions)

    def compute_member_progress(
        self, plan: Sequence[tuple[TrainingConfig, int]], used_cost: float
    ) -> list[int]:
        """Divide the rest of the progress bar among the members, in proportion to their cost."""
        start = min(used_cost / self.cost, MAX_TRIAL_FRACTION)
        totals = np.cumsum([0, *(self.estimate_cost(*member) for member in plan)])
        return self._convert_to_increments(start + (1 - start) * totals / totals[-1])

    def _convert_to_increments(self, fractions: FloatArray) -> list[int]:
        return [int(count) for count in np.diff(np.round(fractions * self.step_count))]


def _estimate_setup_cost(architecture: Architecture) -> float:
    return SETUP_COST + architecture.layout.member_size * SETUP_PARAMETER_COST


def _estimate_step_cost(architecture: Architecture, row_count: int) -> float:
    parameter_count, (feature_count, *widths) = architecture.layout.member_size, architecture.widths
    options = NetworkOptions(architecture.features.encoding)
    dense_count, table_count = count_dense_features_and_tables(options)
    table_entry_count = (feature_count - dense_count) * (widths[0] + widths[-1])
    dense_parameter_count = parameter_count - table_entry_count
    row_cost = dense_parameter_count * MULTIPLY_ADD_COST + sum(widths) * ACTIVATION_COST
    row_cost += dense_count * FEATURE_COST + table_count * LOOKUP_COST
    column_count = len(architecture.constraints.monotonic_signs)
    row_cost += column_count * INPUT_COST * (1 if column_count <= MAX_CACHED_COLUMNS else 2)
    update_cost = STEP_COST + parameter_count * PARAMETER_COST
    return update_cost + table_entry_count * TABLE_ENTRY_COST + row_count * row_cost
