"""Schedules, which select the hint of each training step. A tie selects the lowest index."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Protocol

import numpy as np
from numpy.typing import ArrayLike

from hintfast._kernels.extension import SCHEDULE_KINDS, CompiledScheduler
from hintfast.data.validation import (
    FloatArray,
    check_float_array,
    check_integer,
    check_real,
    convert_named_series,
)

type PerHintValues = ArrayLike | Mapping[str, float]


class CustomSchedule(Protocol):
    """The interface of a custom schedule, which maps errors in registration order to an index."""

    def choose(self, step: int, errors: FloatArray, /) -> int: ...


def _split_names_and_values(
    values: Any, argument_name: str
) -> tuple[list[Any] | None, list[float]]:
    """Split a sequence or a mapping into its hint names (None for a sequence) and its values."""
    values = convert_named_series(values)
    is_mapping = isinstance(values, Mapping)
    array = check_float_array(list(values.values()) if is_mapping else values, argument_name)
    if array.ndim != 1:
        raise ValueError(
            f"{argument_name} must be a sequence of numbers or a mapping from hint names to "
            f"numbers, got an array of shape {array.shape}."
        )
    return list(values) if is_mapping else None, array.tolist()


def _check_hint_weights(
    values: PerHintValues, argument_name: str
) -> tuple[float, ...] | Mapping[str, float]:
    """Validate non-negative values with a finite, positive sum, and return an immutable copy."""
    names, numbers = _split_names_and_values(values, argument_name)
    if not (0 < sum(numbers) < np.inf and min(numbers) >= 0):
        raise ValueError(
            f"{argument_name} must be finite, non-negative and not all zero, got {values!r}."
        )
    return tuple(numbers) if names is None else frozendict(zip(names, numbers, strict=True))


def _align_with_hints(
    values: PerHintValues, argument_name: str, names: Sequence[Any]
) -> FloatArray:
    """Return one value for each hint, in the order of `names`."""
    checked = _check_hint_weights(values, argument_name)
    if len(checked) != len(names) or (isinstance(checked, Mapping) and set(checked) != set(names)):
        displayed = dict(checked) if isinstance(checked, Mapping) else list(checked)
        raise ValueError(
            f"The schedule's {argument_name} are {displayed}, but the hints are {list(names)}. "
            "Pass one for each hint."
        )
    return np.array([checked[name] for name in names] if isinstance(checked, Mapping) else checked)


class Schedule:
    """The base class of the compiled schedules. Several learners can share one instance."""

    _kind: ClassVar[int]
    # The hint names and the rule's state after the last `choose`, so that consecutive calls need
    # not replay the earlier steps.
    _scheduler_cache: tuple[list[Any], CompiledScheduler] | None = None

    def _get_kernel_settings(self) -> dict[str, int]:
        return {"kind": self._kind, "stochastic": False, "has_callback": False}

    def _get_weights(self, names: Sequence[Any]) -> FloatArray | None:
        return None

    def choose(self, step: int, errors: ArrayLike | Mapping[str, float]) -> int:
        """Return the index of the hint for `step`, by the same compiled rule that a learner uses.

        Parameters
        ----------
        step : int
        errors : sequence or mapping by name
            In registration order. If the schedule's settings are keyed by name, pass a mapping.
        """
        step = check_integer(step, "step", bits=62)
        names, values = _split_names_and_values(errors, "errors")
        names = names or list(range(len(values)))
        if any(map(math.isnan, values)):
            raise ValueError(f"errors must not contain NaN, got {errors!r}.")
        # The cache is empty while its scheduler is in use, so that no other thread uses it too.
        (cached_names, scheduler), self._scheduler_cache = (
            self._scheduler_cache or (None, None),
            None,
        )
        if scheduler is None or cached_names != names or scheduler.step > step:
            adapter = ScheduleAdapter(self, names)
            weights = adapter.get_weights()
            scheduler = CompiledScheduler(adapter.settings, weights, len(names), adapter)
        hint_index = scheduler.choose(step, np.array(values))
        self._scheduler_cache = names, scheduler
        return hint_index

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_scheduler_cache"}

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self.__getstate__() == other.__getstate__()

    def __hash__(self) -> int:
        return hash(type(self))

    def __repr__(self) -> str:
        arguments = (f"{name}={value!r}" for name, value in self.__getstate__().items() if value)
        return f"{type(self).__name__}({', '.join(arguments)})"


class SimpleRotation(Schedule):
    """Select the hints in round-robin order: at step k, hint k modulo the number of hints.

    Examples
    --------
    >>> import hintfast as hf
    >>> [hf.SimpleRotation().choose(step, [0, 0, 0]) for step in range(4)]
    [0, 1, 2, 0]
    """

    _kind = SCHEDULE_KINDS["simple_rotation"]


class WeightedRotation(Schedule):
    """Select the hints with given frequencies. ``WeightedRotation()`` is the default schedule.

    Parameters
    ----------
    frequencies : sequence, mapping by name, or callable, optional
        One non-negative value for each hint, or a function from the step to such values. By default
        the frequencies are equal, except that `Examples` get at least half of all steps. Outside a
        learner, `choose` treats the first hint as the examples.
    stochastic : bool
        Sample each step's hint independently. Otherwise each hint's steps are evenly spaced.

    Examples
    --------
    >>> import hintfast as hf
    >>> [hf.WeightedRotation([2, 1]).choose(step, [0, 0]) for step in range(6)]
    [0, 1, 0, 0, 1, 0]
    >>> [hf.WeightedRotation().choose(step, [0, 0, 0]) for step in range(8)]
    [0, 1, 2, 0, 0, 1, 2, 0]
    """

    _kind = SCHEDULE_KINDS["weighted_rotation"]

    def __init__(
        self,
        frequencies: PerHintValues | Callable[[int], PerHintValues] | None = None,
        stochastic: bool = False,
    ) -> None:
        if frequencies is not None and not callable(frequencies):
            frequencies = _check_hint_weights(frequencies, "frequencies")
        self.frequencies = frequencies
        self.stochastic = bool(stochastic)

    def _get_kernel_settings(self) -> dict[str, int]:
        uses_callback = callable(self.frequencies)
        return {"kind": self._kind, "stochastic": self.stochastic, "has_callback": uses_callback}

    def _get_weights(self, names: Sequence[Any]) -> FloatArray | None:
        if self.frequencies is None or callable(self.frequencies):
            return None
        return _align_with_hints(self.frequencies, "frequencies", names)


class MaximumWeightedError(Schedule):
    """Select the hint with the largest product of its weight and its estimated error.

    Parameters
    ----------
    weights : sequence or mapping by name
        One non-negative value for each hint.

    Examples
    --------
    >>> import hintfast as hf
    >>> hf.MaximumWeightedError([1, 10]).choose(0, [0.5, 0.1])
    1
    """

    _kind = SCHEDULE_KINDS["maximum_weighted_error"]

    def __init__(self, weights: PerHintValues | None) -> None:
        self.weights = None if weights is None else _check_hint_weights(weights, "weights")

    def _get_weights(self, names: Sequence[Any]) -> FloatArray | None:
        return None if self.weights is None else _align_with_hints(self.weights, "weights", names)


class MaximumError(MaximumWeightedError):
    """Select the hint with the largest estimated error.

    Noisy labels keep the examples' error high, and other hints then get few steps or none.

    Examples
    --------
    >>> import hintfast as hf
    >>> hf.MaximumError().choose(0, [0.5, 0.1])
    0
    """

    def __init__(self) -> None:
        super().__init__(weights=None)


class AdaptiveMinimization(Schedule):
    """Select the hint whose omission gives the smallest estimate of the true error.

    Parameters
    ----------
    estimate : callable, optional
        Maps a dict of the errors by name, with one hint omitted, to an estimate of the true
        error. The default takes the fourth root of each error, increases it with the number of
        steps since the hint was selected, and discounts hints with similar gradients. Under it,
        every hint keeps getting steps.

    Examples
    --------
    >>> import hintfast as hf
    >>> total = hf.AdaptiveMinimization(lambda errors: sum(errors.values()))
    >>> total.choose(0, {"examples": 0.1, "oddness": 0.5})
    1
    """

    _kind = SCHEDULE_KINDS["adaptive_minimization"]

    def __init__(self, estimate: Callable[[dict[str, float]], float] | None = None) -> None:
        if estimate is not None and not callable(estimate):
            raise TypeError(f"estimate must be a function of a dict of errors, got {estimate!r}.")
        self.estimate = estimate

    def _get_kernel_settings(self) -> dict[str, int]:
        return super()._get_kernel_settings() | {"has_callback": self.estimate is not None}


class ScheduleAdapter:
    """Connect a schedule to the compiled rule, and validate the results of its Python callbacks.

    The kernel binding calls `get_frequencies`, `estimate_error` and `choose_hint`.
    """

    def __init__(self, schedule: Any, names: list[Any], is_built_in: bool = True) -> None:
        self.schedule, self.names, self.is_built_in = schedule, names, is_built_in
        custom_settings = {
            "kind": SCHEDULE_KINDS["custom"],
            "stochastic": False,
            "has_callback": True,
        }
        self.settings: dict[str, int] = (
            schedule._get_kernel_settings() if is_built_in else custom_settings
        )

    @classmethod
    def for_learner(cls, schedule: object, names: list[str]) -> ScheduleAdapter:
        choose = getattr(schedule, "choose", None)
        if not callable(choose) or isinstance(schedule, type):
            raise TypeError(
                "schedule must be a schedule instance such as SimpleRotation(), or an object with "
                f"choose(step, errors), got {schedule!r}."
            )
        # A subclass that overrides `choose` is a custom schedule.
        is_built_in = isinstance(schedule, Schedule) and choose == Schedule.choose.__get__(schedule)
        return cls(schedule, names, is_built_in)

    def get_weights(self) -> FloatArray | None:
        return self.schedule._get_weights(self.names) if self.is_built_in else None

    def get_frequencies(self, step: int) -> FloatArray:
        return _align_with_hints(self.schedule.frequencies(step), "frequencies", self.names)

    def estimate_error(self, errors: FloatArray, omitted_index: int) -> float:
        remaining_errors = dict(zip(self.names, errors.tolist(), strict=True))
        del remaining_errors[self.names[omitted_index]]
        return check_real(
            self.schedule.estimate(remaining_errors), "The result of the schedule's estimate"
        )

    def choose_hint(self, step: int, errors: FloatArray) -> int:
        hint_index = self.schedule.choose(step, errors)
        if type(hint_index) is not int or not 0 <= hint_index < len(self.names):
            hint_index = check_integer(hint_index, "The result of schedule.choose")
            if hint_index >= len(self.names):
                raise ValueError(
                    f"schedule.choose returned index {hint_index}, but the hints are {self.names}."
                )
        return hint_index
