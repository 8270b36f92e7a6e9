"""`Learner`, which registers hints and runs the compiled training loop in chunks of steps."""

import copy
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from hintfast._kernels.extension import DEFAULT_BATCH_SIZE, CompiledLearner, Trace
from hintfast.data.validation import check_integer, resolve_seed
from hintfast.hints.base import Hint, assign_hint_name
from hintfast.hints.examples import Examples
from hintfast.hints.schema import MissingExamplesError, Schema
from hintfast.hints.spec import HintSpec
from hintfast.models.network import Network
from hintfast.training.history import History, create_history, start_trace
from hintfast.training.optimizers import SGD, Adam, CustomOptimizer, get_kernel_settings
from hintfast.training.progress import open_progress_bar
from hintfast.training.registration import Registration
from hintfast.training.schedules import CustomSchedule, ScheduleAdapter, WeightedRotation

# The target duration of one call of the compiled loop. Python handles signals between calls.
CHUNK_SECONDS = 0.02
MAX_CHUNK_GROWTH = 16


def check_network(network: object) -> None:
    """Raise TypeError unless `network` is a `Network`."""
    if not isinstance(network, Network):
        raise TypeError(f"network must be a hintfast Network, got {network!r}.")


def _check_soft_constraint(name: str, hint: Hint) -> None:
    if hint.exact:
        raise ValueError(
            f"The hint {name!r} has exact=True, but a Learner supports only soft constraints. "
            "Use HintRegressor or HintClassifier for a hard constraint, or omit exact."
        )


class Learner:
    """Train a network on hints. Each step is an optimizer update on one batch of one hint.

    Parameters
    ----------
    network : Network
        Trained in place.
    schedule : optional
        Selects the hint of each step. The default, ``WeightedRotation()``, gives the examples at
        least half of the steps. A custom schedule implements ``choose(step, errors) -> int``.
    optimizer : optional
        By default ``Adam(1e-3)``. A custom optimizer implements ``step(parameters, gradient)``.
        Each hint has a separate copy.
    batch_size : int
        The number of examples per step. For a hint on pairs, one example is a pair of points.
    threads : int
        The number of threads for large steps. The result is bitwise identical for any number.
    seed : int, optional

    Examples
    --------
    >>> import numpy as np
    >>> import hintfast as hf
    >>> X = np.linspace(0, 2, 20).reshape(-1, 1)
    >>> network = hf.Network([1, 8, 1], seed=0)
    >>> learner = hf.Learner(network, seed=0)
    >>> learner.add(hf.Examples(X, np.sin(X[:, 0])))
    'examples'
    >>> learner.add(hf.Oddness())
    'oddness'
    >>> learner.run(20_000)
    History(visits={'examples': 10000, 'oddness': 10000})
    >>> round(float(network.predict([[-1.0]])[0]), 1)  # sin(-1), with no example below 0
    -0.8
    """

    def __init__(
        self,
        network: Network,
        schedule: CustomSchedule | None = None,
        optimizer: SGD | Adam | CustomOptimizer | None = None,
        batch_size: int = DEFAULT_BATCH_SIZE,
        threads: int = 1,
        seed: int | None = None,
    ) -> None:
        check_network(network)
        self._network = network
        self._optimizer = Adam() if optimizer is None else optimizer
        self._seed = resolve_seed(seed)
        self._hint_names: list[str] = []
        self._registrations: list[Registration] = []
        self._schedule_adapter = ScheduleAdapter.for_learner(
            WeightedRotation() if schedule is None else schedule, self._hint_names
        )
        self._schema = Schema(network._compiled.input_count, network.layers[-1], network.output)
        self._schema.names, self._schema.awaits_examples = network.input_names, True
        self._chunk_size = 1
        self._is_running = False
        self._schedule_is_stale = False
        self._compiled = CompiledLearner(
            network._compiled,
            self._schedule_adapter.settings,
            self._schedule_adapter,
            get_kernel_settings(self._optimizer),
            check_integer(batch_size, "batch_size", 1),
            check_integer(threads, "threads", 1),
            self._seed,
        )

    @property
    def network(self) -> Network:
        return self._network

    @property
    def schedule(self) -> CustomSchedule:
        return self._schedule_adapter.schedule  # type: ignore[no-any-return]

    @property
    def optimizer(self) -> SGD | Adam | CustomOptimizer:
        return self._optimizer

    @property
    def hints(self) -> dict[str, Hint]:
        """The hints by name, in registration order."""
        return {registration.name: registration.hint for registration in self._registrations}

    @property
    def step(self) -> int:
        """The total number of steps of all runs."""
        return self._compiled.step

    def add(self, hint: Hint) -> str:
        """Register a hint. If this raises an exception, the learner is unchanged.

        Parameters
        ----------
        hint : Hint

        Returns
        -------
        str
            The hint's name in this learner.
        """
        with self._network._acquire_exclusive_lock():
            self._check_not_running("add a hint")
            name, index = assign_hint_name(hint, set(self._hint_names)), len(self._hint_names)
            _check_soft_constraint(name, hint)
            self._register(index, Registration(name, hint, (self._seed, index), self._optimizer))
            return name

    def replace(self, name: str, hint: Hint) -> None:
        """Replace the hint called `name`, and keep its name and its optimizer state.

        Parameters
        ----------
        name : str
        hint : Hint

        Examples
        --------
        >>> import hintfast as hf
        >>> learner = hf.Learner(hf.Network([1, 1], seed=0))
        >>> name = learner.add(hf.Examples([[0]], [1]))
        >>> learner.replace(name, hf.Examples([[0]], [3]))
        >>> learner.errors()
        {'examples': 9.0}
        """
        with self._network._acquire_exclusive_lock():
            if name not in self._hint_names:
                raise ValueError(
                    f"There is no hint named {name!r}. The hints are {self._hint_names}."
                )
            _check_soft_constraint(assign_hint_name(hint, ()), hint)
            index = self._hint_names.index(name)
            self._register(index, self._registrations[index].with_hint(hint))
            if self._is_running:
                self._create_pending_specs()
                self._schedule_is_stale = True

    def _register(self, index: int, registration: Registration) -> None:
        """Store `registration` at `index`, or append it. An exception changes nothing."""
        hint, schema = registration.hint, self._schema
        is_replacement = index < len(self._hint_names)
        if isinstance(hint, Examples):
            schema = copy.copy(schema)
            hint._register_names(schema)
        # A hint that needs the examples keeps an empty spec until `_create_pending_specs` runs.
        with suppress(MissingExamplesError):
            registration.spec = hint._create_spec(schema)
        self._compiled.set_hint(index, registration)
        self._registrations[index : index + 1] = [registration]
        self._hint_names[index : index + 1] = [registration.name]
        self._chunk_size = 1
        if isinstance(hint, Examples):
            hint._register_names(self._schema)
            self._network.input_names = self._network.input_names or self._schema.names
        if isinstance(hint, Examples) or is_replacement:
            specs = (r.spec for r in self._registrations if isinstance(r.hint, Examples))
            examples_spec = next(specs, HintSpec())
            self._schema.set_data(examples_spec.points, examples_spec.sample_weights)

    def _create_pending_specs(self) -> None:
        """Create the specs that were deferred until `Examples` are added, even if none were."""
        previous_value, self._schema.awaits_examples = self._schema.awaits_examples, False
        try:
            for index, registration in enumerate(self._registrations):
                if registration.spec.kind == "undescribed":
                    self._register(index, registration.with_hint(registration.hint))
        finally:
            self._schema.awaits_examples = previous_value

    def _check_not_running(self, action: str) -> None:
        if self._is_running:
            raise RuntimeError(
                f"Cannot {action} during a run. Return True from the callback to stop it first."
            )

    def errors(self) -> dict[str, float]:
        """Estimate each hint's error on new samples, by name, without affecting training."""
        with self._network._acquire_exclusive_lock():
            self._create_pending_specs()
            return dict(
                zip(self._hint_names, self._compiled.estimate_errors().tolist(), strict=True)
            )

    def run(
        self,
        steps: int,
        progress: bool = False,
        callback: Callable[[Learner, int], object] | None = None,
        callback_every: int = 1000,
    ) -> History:
        """Train for `steps` steps. ``run(a); run(b)`` is bitwise identical to ``run(a + b)``.

        Parameters
        ----------
        steps : int
        progress : bool
            Show a progress bar.
        callback : callable, optional
            ``callback(learner, step)`` may predict, estimate errors and replace hints. If it
            returns a true value, the run stops.
        callback_every : int
            The number of steps between calls of `callback`.

        Returns
        -------
        History

        Raises
        ------
        ValueError
            If the run would exceed the optimizer's `cosine_steps`, or if the schedule can select
            no hint of positive weight.
        FloatingPointError
            If training diverges. The network keeps finite weights.
        """
        steps = check_integer(steps, "steps", bits=62)
        interval = check_integer(callback_every, "callback_every", 1)
        if callback is not None and not callable(callback):
            raise TypeError(f"callback must be a function (learner, step), got {callback!r}.")
        if callback is None:
            interval = steps + 1
        with self._network._acquire_exclusive_lock():
            self._check_not_running("start another run")
            if not self._hint_names:
                raise ValueError("The learner has no hints. Add Examples first.")
            self._create_pending_specs()
            self._compiled.check_step_count(steps)
            self._configure_schedule()
            trace = start_trace(self._compiled, steps, len(self._hint_names))
            try:
                self._is_running = True
                with open_progress_bar(progress, steps) as advance_progress:
                    for completed_steps in range(0, steps, interval):
                        if self._schedule_is_stale:
                            self._configure_schedule()
                        remaining_steps = steps - completed_steps
                        self._run_in_chunks(min(interval, remaining_steps), trace, advance_progress)
                        if callback is None or remaining_steps < interval:
                            break
                        if callback(self, self.step):
                            break
                trace.close(self._compiled)
            finally:
                self._is_running = False
            return create_history(trace, self._hint_names)

    def _configure_schedule(self) -> None:
        """Pass the schedule's weights to the kernel, which also reads each hint's own weight."""
        self._compiled.set_weights(self._schedule_adapter.get_weights())
        self._schedule_is_stale = False

    def _run_in_chunks(
        self, steps: int, trace: Trace, advance_progress: Callable[[int], object]
    ) -> None:
        """Run `steps` steps in chunks of about `CHUNK_SECONDS`, so that Ctrl-C takes effect."""
        while steps:
            chunk_size, start = min(steps, self._chunk_size), time.perf_counter()
            self._compiled.run(chunk_size, trace)
            target_size = int(chunk_size * CHUNK_SECONDS / (time.perf_counter() - start + 1e-9))
            self._chunk_size = max(1, min(target_size, MAX_CHUNK_GROWTH * self._chunk_size))
            advance_progress(chunk_size)
            steps -= chunk_size

    def __reduce__(self) -> NoReturn:
        raise TypeError("A Learner cannot be copied or pickled. Its network and its hints can.")
