"""The data and hints that one ensemble trains on, and the training loop of one network."""

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from hintfast._kernels.extension import CompiledRegularizer
from hintfast.data.validation import FloatArray, IndexArray
from hintfast.estimators.members.hint_points import sample_domain_rows, sample_hint_points
from hintfast.estimators.training_data import EXAMPLES_NAME, TrainingData
from hintfast.hints.base import Hint
from hintfast.hints.binary import Binary
from hintfast.hints.built_in_hint import BuiltInHint
from hintfast.hints.examples import Examples
from hintfast.hints.invariance import Invariance
from hintfast.hints.monotonicity import Monotonicity
from hintfast.hints.oddness import Oddness
from hintfast.hints.schema import Schema
from hintfast.hints.spec import PER_OUTPUT_FIELDS, HintSpec
from hintfast.hints.table_schema import TableSchema
from hintfast.models.network import ConstrainedNetwork
from hintfast.training.history import History
from hintfast.training.learner import Learner
from hintfast.training.optimizers import Adam
from hintfast.training.schedules import SimpleRotation

# Training runs in chunks of steps. The kernel takes a proximal step after each.
MAX_COST_PER_POLL = 1 << 28  # multiply-adds of forward passes between polls of the stop flag
PROXIMAL_STEP_COUNT, MIN_CHUNK_SIZE, MAX_CHUNK_SIZE = 25, 5, 100

# Factors on a hint's weight. Polyak steps on an inequality are shortened, because at full length
# they cost accuracy and create new violations. Without Polyak steps, a factor of 1 would let noisy
# labels balance the hint.
POLYAK_WEIGHT_FACTORS = frozendict(invariance=1.0, oddness=1.0, binary=2.0)
DEFAULT_POLYAK_WEIGHT_FACTOR, FULL_STEP_WEIGHT_FACTOR = 0.3, 1.5
MAX_WEIGHT_MULTIPLIER = 16  # compensates the decay of the learning rate


def is_enforceable(hint: Hint) -> bool:
    """Return whether the hint is a constraint that can hold exactly, unlike a loss on labels."""
    return hint.weight > 0 and not isinstance(hint, Examples | Binary)


@dataclass
class StopFlag:
    """Cancels the jobs that still run on other threads when a fit fails or is interrupted."""

    is_set: bool = False


class _SpecHint(Hint):
    """Passes a resolved spec to a `Learner`."""

    def __init__(self, name: str, spec: HintSpec) -> None:
        super().__init__(name=name)
        self._spec = spec

    def _create_spec(self, schema: Schema) -> HintSpec:
        return self._spec


@dataclass(frozen=True, eq=False)
class TrainingTask:
    """The training data of one ensemble, and the soft constraints on its `outputs`."""

    data: TrainingData
    schema: TableSchema
    outputs: tuple[int, ...]
    hints: Mapping[str, Hint]
    schedule: Any
    stop_flag: StopFlag = field(default_factory=StopFlag)

    def create_examples_spec(self, subset: IndexArray | None) -> HintSpec:
        """Return the spec of the training rows with indices `subset`, or of all rows."""
        return HintSpec(
            kind=self.schema.loss.kernel_kind,
            source="rows",
            points=self.data.rows,
            targets=self.data.targets,
            sample_weights=self.data.weights,
            subset=subset,
        )

    @property
    def allows_calibration(self) -> bool:
        """Whether the logits may be shifted, since the projection restores all hints."""
        return all(is_enforceable(hint) and hint.weight >= 1 for hint in self.hints.values())

    @property
    def allows_temperature_scaling(self) -> bool:
        """Whether the logits may be scaled, which changes the curvature of the probabilities."""
        is_preserved = (
            isinstance(hint, Monotonicity | Invariance | Oddness) for hint in self.hints.values()
        )
        return self.allows_calibration and all(is_preserved)

    @cached_property
    def hint_points(self) -> FloatArray:
        """The points for the hints that apply everywhere, shared by all members."""
        rng = np.random.default_rng(0)
        return sample_hint_points(sample_domain_rows(self.data, self.schema, rng), self.schema, rng)

    def create_hint_specs(self) -> dict[str, HintSpec]:
        """Resolve the hints against this network's outputs."""
        return {
            name: self._select_outputs(self.schema.create_spec(name, hint))
            for name, hint in self.hints.items()
        }

    def create_training_specs(self, examples: HintSpec, uses_polyak: bool) -> dict[str, HintSpec]:
        """Return the specs of `examples` and of the hints, with their training weights."""
        specs = self.create_hint_specs()
        for name, spec in specs.items():
            if isinstance(self.hints[name], Examples):
                continue
            polyak_factor = POLYAK_WEIGHT_FACTORS.get(spec.kind, DEFAULT_POLYAK_WEIGHT_FACTOR)
            if spec.kind == "approximation" and spec.source == "rows":
                # Bounds on given rows are interval labels. Short steps do not reach distant ones,
                # so they would bias the fit to the examples throughout training.
                polyak_factor = 1.0
            spec.weight *= polyak_factor if uses_polyak else FULL_STEP_WEIGHT_FACTOR
            if spec.source == "around" and spec.error is None:
                spec.source, spec.points = "rows", self.hint_points
        return {EXAMPLES_NAME: self._select_outputs(examples)} | specs

    def _select_outputs(self, spec: HintSpec) -> HintSpec:
        """Restrict a spec on all the model's outputs to this network's."""
        indices, output_count, error = list(self.outputs), self.schema.output_count, spec.error
        if len(indices) == output_count:
            return spec

        def compute_error(outputs: FloatArray) -> tuple[float, FloatArray]:
            assert error is not None
            all_outputs = np.zeros((len(outputs), output_count))
            all_outputs[:, indices] = outputs
            value, gradients = error(all_outputs)
            return value, gradients[..., indices]

        per_output_fields: dict[str, Any] = {
            name: np.ascontiguousarray(values[..., indices])
            for name in PER_OUTPUT_FIELDS
            if (values := getattr(spec, name)) is not None
        }
        return replace(spec, error=error and compute_error, **per_output_fields)


def create_tasks(
    data: TrainingData,
    schema: TableSchema,
    network_outputs: Sequence[tuple[int, ...]],
    soft_hints: Mapping[str, Hint],
    schedule: Any,
) -> list[TrainingTask]:
    """Create a task for each network's outputs, with the hints that apply to any of them."""
    tasks = []
    for outputs in network_outputs:
        task_hints = {}
        for name, hint in soft_hints.items():
            selected = set(schema.get_output_indices(hint.output, type(hint).__name__))
            if selected.isdisjoint(outputs):
                continue
            if not isinstance(hint, BuiltInHint) and not selected.issubset(outputs):
                raise ValueError(
                    f"The hint {name!r} relates targets that have different hard constraints, and "
                    "so separate networks. Restrict it with output=, or give those targets the "
                    "same hard constraints."
                )
            task_hints[name] = hint
        tasks.append(TrainingTask(data, schema, outputs, task_hints, schedule))
    return tasks


def concatenate_histories(tasks: Sequence[TrainingTask], histories: Sequence[History]) -> History:
    """Concatenate in the user's units. A hint's error is NaN during the tasks that lack it."""
    starts = np.cumsum([0, *(history.steps[-1] for history in histories[:-1])])
    steps = np.concatenate(
        [history.steps + start for history, start in zip(histories, starts, strict=True)]
    )
    names = dict.fromkeys(name for history in histories for name in history.errors)
    errors = {name: np.full(len(steps), np.nan) for name in names}
    visits = {name: np.zeros(len(steps), np.int64) for name in names}
    end = 0
    for task, history in zip(tasks, histories, strict=True):
        span = slice(end, end := end + len(history.steps))
        for name, values in history.errors.items():
            output = task.hints[name].output if name in task.hints else None
            indices = list(set(task.schema.get_output_indices(output, name)) & set(task.outputs))
            with np.errstate(over="ignore", invalid="ignore"):
                errors[name][span] = values * np.mean(task.schema.scale[indices] ** 2)
            visits[name][span] = history.visits_between[name]
    return History(steps, errors, visits)


def train_network(
    network: ConstrainedNetwork,
    task: TrainingTask,
    examples: HintSpec,
    optimizer: Adam,
    batch_size: int,
    step_count: int,
    seed: int,
    regularizer: CompiledRegularizer | None = None,
    project_weights: Callable[[ConstrainedNetwork], None] | None = None,
) -> History:
    """Train `network` in place, for `step_count` steps on the examples and on each hint.

    `project_weights` is applied before training, after each chunk of steps, and at the end.
    """
    group_size = 1 if network.options.group is None else len(network.options.group)
    steps_per_poll = MAX_COST_PER_POLL // (batch_size * group_size * network.parameters.size)
    chunk_size = max(step_count // PROXIMAL_STEP_COUNT, MIN_CHUNK_SIZE)
    chunk_size = max(1, min(chunk_size, MAX_CHUNK_SIZE, steps_per_poll))
    cycle_length = 1 + sum(hint.weight > 0 for hint in task.hints.values())
    optimizer = replace(optimizer, cosine_steps=step_count * cycle_length)
    schedule = SimpleRotation() if task.schedule is None else copy.deepcopy(task.schedule)
    learner = Learner(network, schedule, optimizer, batch_size, seed=seed)
    specs = task.create_training_specs(examples, optimizer.polyak)
    for name, spec in specs.items():
        learner.add(_SpecHint(name, spec))
    if regularizer is not None:
        learner._compiled.set_regularizer(regularizer, chunk_size * cycle_length, chunk_size)
    annealed_names = [name for name, hint in task.hints.items() if is_enforceable(hint)]
    multiplier = 1 if optimizer.polyak else MAX_WEIGHT_MULTIPLIER

    def finish_chunk(_: Learner, step: int) -> bool:
        nonlocal multiplier
        if project_weights:
            project_weights(network)
        cosine_factor = math.cos(math.pi / 2 * step / optimizer.cosine_steps) ** 2
        # The hints keep their step length while the examples' decays, so violations vanish.
        if multiplier < MAX_WEIGHT_MULTIPLIER and 2 * multiplier * cosine_factor <= 1:
            multiplier *= 2
            for name in annealed_names:
                spec = replace(specs[name], weight=specs[name].weight * multiplier)
                learner.replace(name, _SpecHint(name, spec))
        return task.stop_flag.is_set

    interval = chunk_size * cycle_length if task.hints else max(chunk_size, steps_per_poll)
    if project_weights:
        project_weights(network)
    history = learner.run(step_count * cycle_length, callback=finish_chunk, callback_every=interval)
    if project_weights:
        project_weights(network)
    return history
