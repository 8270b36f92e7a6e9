"""Each schedule selects the hints according to Abu-Mostafa's definition."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest

import hintfast as hf
from tests.probes import make_learner, make_linear_network

NAMES = ["a", "b", "c"]


class IndexedHint(hf.Hint):
    """A hint whose error is ``errors[index]``, and whose gradient is ``index + 1``."""

    def __init__(self, errors, index):
        super().__init__(name=NAMES[index])
        self.errors, self.index = errors, index

    def sample(self, n, rng, X):
        return (np.zeros((n, 1)),)

    def error(self, g):
        return self.errors[self.index], np.full_like(g, self.index + 1)


class ScheduleRecorder:
    """Runs a learner on preset errors, and acts as its optimizer to record the selected hints."""

    def __init__(self, schedule, errors=(1, 1, 1), seed=0):
        self.errors, self.selections = list(errors), []
        hints = [IndexedHint(self.errors, index) for index in range(len(errors))]
        self.learner = make_learner(
            make_linear_network([0]),
            *hints,
            schedule=schedule,
            optimizer=self,
            batch_size=1,
            seed=seed,
        )

    def step(self, parameters, gradient):
        self.selections.append(int(gradient[-1]) - 1)

    def __deepcopy__(self, memo):
        return self

    def run(self, steps):
        """Run the learner, and return the index of the hint of each step."""
        history, selections = self.learner.run(steps), self.selections[-steps:]
        assert list(history.visits.values()) == [
            selections.count(index) for index in range(len(self.errors))
        ]
        return selections


def test_simple_rotation_counts_steps_across_runs():
    recorder = ScheduleRecorder(hf.SimpleRotation())
    assert recorder.run(4) + recorder.run(7) == [k % 3 for k in range(11)]


@pytest.mark.parametrize(
    ("kinds", "expected_visits"),
    [
        ("E", [120]),
        ("EH", [60, 60]),
        ("HHEH", [20, 20, 60, 20]),
        ("EEH", [40, 40, 40]),
        ("EHHHE", [30, 20, 20, 20, 30]),
        ("HHH", [40, 40, 40]),
    ],
)
def test_default_schedule_gives_examples_at_least_half_of_steps(kinds, expected_visits):
    """In `kinds`, E stands for `Examples` and H for another hint."""
    hints = {"E": hf.Examples([[1]], [1]), "H": hf.Oddness(points=[[1]])}
    learner = make_learner(make_linear_network([0]), *map(hints.get, kinds))
    assert list(learner.run(120).visits.values()) == expected_visits


def test_estimate_is_not_called_with_empty_errors():
    schedule = hf.AdaptiveMinimization(lambda errors: max(errors.values()))
    assert ScheduleRecorder(schedule, [1]).run(3) == [0] * 3


@pytest.mark.parametrize("frequencies", [[1, 1, 1], [5, 2, 1], [0, 3, 1], [0.01, 0.29, 0.7]])
def test_weighted_rotation_keeps_proportions_at_every_step(frequencies):
    recorder = ScheduleRecorder(hf.WeightedRotation(frequencies))
    selections = recorder.run(37) + recorder.run(363)
    expected_counts = np.outer(np.arange(1, 401), frequencies) / sum(frequencies)
    assert np.abs(np.eye(3)[selections].cumsum(axis=0) - expected_counts).max() < 1
    assert selections == [hf.WeightedRotation(frequencies).choose(k, [0, 0, 0]) for k in range(400)]


def test_equal_frequencies_match_simple_rotation():
    assert ScheduleRecorder(hf.WeightedRotation([0.1] * 3)).run(300) == [0, 1, 2] * 100


@pytest.mark.parametrize("mapping_type", [dict, pd.Series])
def test_frequencies_and_weights_are_matched_by_name(mapping_type):
    by_name = mapping_type({"c": 1, "a": 5, "b": 2})
    expected = ScheduleRecorder(hf.WeightedRotation([5, 2, 1])).run(40)
    assert ScheduleRecorder(hf.WeightedRotation(by_name)).run(40) == expected
    assert ScheduleRecorder(hf.MaximumWeightedError(by_name), [1, 3, 4]).run(5) == [1] * 5


@pytest.mark.parametrize("stochastic", [False, True])
def test_frequencies_can_depend_on_step(stochastic):
    def get_frequencies(step):
        return [1, 0, 0] if step < 30 else {"a": 0, "b": 1, "c": 3}

    recorder = ScheduleRecorder(hf.WeightedRotation(get_frequencies, stochastic))
    selections = recorder.run(20) + recorder.run(410)
    assert selections[:30] == [0] * 30
    assert np.bincount(selections[30:]) == pytest.approx([0, 100, 300], abs=30 if stochastic else 1)
    assert 0 not in selections[30:]


@pytest.mark.parametrize(
    ("schedule", "errors", "expected_index"),
    [
        (hf.MaximumError(), [1, 3, 2], 1),
        (hf.MaximumError(), [1, 3, 3], 1),
        (hf.MaximumError(), [0, 0, 0], 0),
        (hf.MaximumWeightedError([1, 1, 2]), [1, 3, 2], 2),
        (hf.MaximumWeightedError([4, 1, 2]), [1, 3, 2], 0),
        (hf.MaximumWeightedError([1, 0, 1]), [1, 1e9, 2], 2),
        (hf.AdaptiveMinimization(lambda e: sum(e.values())), [1, 3, 2], 1),
        (hf.AdaptiveMinimization(lambda e: e.get("a", 0) + e.get("c", 0)), [1, 3, 2], 2),
        (hf.AdaptiveMinimization(lambda e: 7), [1, 3, 2], 0),
    ],
)
def test_adaptive_schedule_selects_expected_hint(schedule, errors, expected_index):
    assert ScheduleRecorder(schedule, errors).run(30) == [expected_index] * 30
    assert schedule.choose(0, dict(zip(NAMES, errors, strict=True))) == expected_index


def test_maximum_error_reevaluates_unselected_hints():
    recorder = ScheduleRecorder(hf.MaximumError(), [1, 0, 0])
    recorder.run(50)
    recorder.errors[2] = 5
    assert recorder.run(40)[20:] == [2] * 20
    recorder.errors[2] = 0
    assert recorder.run(10)[5:] == [0] * 5


def test_estimate_is_called_once_per_omitted_hint():
    calls = []
    schedule = hf.AdaptiveMinimization(lambda errors: calls.append(errors) or 0)
    ScheduleRecorder(schedule, [1, 3, 2]).run(1)
    assert calls == [{"b": 3, "c": 2}, {"a": 1, "c": 2}, {"a": 1, "b": 3}]


def test_custom_schedule_receives_step_and_unweighted_errors():
    calls = []

    class AlternatingSchedule:
        def choose(self, step, errors):
            calls.append((step, list(errors)))
            return np.int64(-step % 2)

    hints = hf.Examples([[1]], [3], weight=0), hf.Oddness(points=[[1]])
    learner = make_learner(make_linear_network([1]), *hints, schedule=AlternatingSchedule())
    learner.run(2)
    assert learner.run(3).visits == {"examples": 2, "oddness": 1}
    assert calls == [(step, [4, 0]) for step in range(5)]


def test_overridden_choose_method_is_used():
    class HalfSpeedRotation(hf.SimpleRotation):
        def choose(self, step, errors):
            return super().choose(step // 2, errors)

    assert ScheduleRecorder(HalfSpeedRotation()).run(6) == [0, 0, 1, 1, 2, 2]


@pytest.mark.parametrize(
    "schedule",
    [
        hf.SimpleRotation(),
        hf.WeightedRotation({"a": 2, "b": 1, "c": 0}),
        hf.WeightedRotation([2, 1, 1], stochastic=True),
        hf.MaximumError(),
        hf.MaximumWeightedError([1, 2, 3]),
        hf.AdaptiveMinimization(),
    ],
    ids=repr,
)
def test_schedule_is_reusable_copyable_and_picklable(schedule):
    selections = ScheduleRecorder(schedule).run(20)
    schedule.choose(3, dict.fromkeys(NAMES, 1))
    for duplicate in schedule, copy.deepcopy(schedule), pickle.loads(pickle.dumps(schedule)):
        assert duplicate == schedule != hf.WeightedRotation([9])
        assert ScheduleRecorder(duplicate).run(20) == selections


def test_default_estimate_rotates_among_satisfied_hints():
    schedule = hf.AdaptiveMinimization()
    assert [schedule.choose(step, [0, 0, 0]) for step in range(6)] == [0, 1, 2, 0, 1, 2]
