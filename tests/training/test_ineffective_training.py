"""Steps that cannot change the network are skipped or rejected."""

import numpy as np
import pytest

import hintfast as hf
from hintfast.reference import errors, learning
from hintfast.reference.network import Network as ReferenceNetwork
from tests.probes import make_learner

X = np.random.default_rng(0).normal(size=(100, 2))
SCHEDULE_FACTORIES = {
    "simple": lambda hint_count: hf.SimpleRotation(),
    "default": lambda hint_count: hf.WeightedRotation(),
    "stochastic": lambda hint_count: hf.WeightedRotation(stochastic=True),
    "frequencies": lambda hint_count: hf.WeightedRotation([3, 1, 9][:hint_count]),
    "callable": lambda hint_count: hf.WeightedRotation(lambda step: [3, 1, 9][:hint_count]),
    "maximum": lambda hint_count: hf.MaximumError(),
    "weighted": lambda hint_count: hf.MaximumWeightedError([1, 50, 9][:hint_count]),
    "adaptive": lambda hint_count: hf.AdaptiveMinimization(),
    "estimate": lambda hint_count: hf.AdaptiveMinimization(lambda e: sum(e.values())),
}


def create_learner(*hints, **settings):
    return make_learner(hf.Network([2, 8, 1], seed=0), *hints, **settings)


def create_examples(**options):
    return hf.Examples(X, X[:, 0] + 1, **options)


@pytest.mark.parametrize("optimizer_class", [hf.Adam, hf.SGD])
def test_run_past_cosine_steps_is_rejected_before_its_first_step(optimizer_class):
    learner = create_learner(create_examples(), optimizer=optimizer_class(0.01, cosine_steps=100))
    learner.run(60)
    parameters = learner.network.parameters.copy()
    with pytest.raises(ValueError, match=r"41 steps from step 60 .* cosine_steps=100"):
        learner.run(41, callback=lambda *_: False, callback_every=1)
    assert learner.step == 60
    np.testing.assert_array_equal(learner.network.parameters, parameters)
    learner.run(40)
    assert learner.step == 100


@pytest.mark.parametrize("create_schedule", SCHEDULE_FACTORIES.values(), ids=SCHEDULE_FACTORIES)
@pytest.mark.parametrize("disabled_index", range(3))
def test_hint_of_weight_zero_gets_no_steps(create_schedule, disabled_index):
    weights = np.arange(3) != disabled_index
    learner = create_learner(
        create_examples(weight=float(weights[0])),
        hf.Oddness(weight=float(weights[1])),
        hf.Approximation(5, 6, weight=float(weights[2])),
        schedule=create_schedule(3),
    )
    visits = list(learner.run(200).visits.values())
    assert (visits[disabled_index], sum(visits)) == (0, 200)


@pytest.mark.parametrize("name", [name for name in SCHEDULE_FACTORIES if name != "estimate"])
def test_hint_of_weight_zero_does_not_change_the_result(name):
    hints = [create_examples(), hf.Oddness(), hf.Approximation(5, 6, weight=0)]
    learners = [create_learner(*hints[:n], schedule=SCHEDULE_FACTORIES[name](n)) for n in (2, 3)]
    for learner in learners:
        learner.run(300)
    np.testing.assert_array_equal(*(learner.network.parameters for learner in learners))


def test_weights_replaced_in_a_callback_apply_from_the_next_step():
    def swap_weights(learner, step):
        learner.replace("examples", create_examples(weight=0))
        learner.replace("oddness", hf.Oddness())

    learner = create_learner(create_examples(), hf.Oddness(weight=0))
    history = learner.run(100, callback=swap_weights, callback_every=30)
    assert history.visits == {"examples": 30, "oddness": 70}


def test_all_weights_zero_is_rejected():
    with pytest.raises(ValueError, match="every hint has weight=0"):
        create_learner(create_examples(weight=0), hf.Oddness(weight=0)).run(10)


@pytest.mark.parametrize(
    "schedule",
    [
        hf.WeightedRotation([1, 0]),
        hf.WeightedRotation(lambda step: [1, 0]),
        hf.MaximumWeightedError([1, 0]),
    ],
)
def test_schedule_that_selects_only_weight_zero_is_rejected(schedule):
    with pytest.raises(ValueError, match="whose own weight is positive"):
        create_learner(create_examples(weight=0), hf.Oddness(), schedule=schedule).run(10)


def test_reference_skips_hint_of_weight_zero():
    def create_hint(target):
        return lambda: (errors.examples, [[[1.0]]], [[[target]]])

    network = ReferenceNetwork([1, 1], [0.0, 0.0])
    hints = [create_hint(-5.0), create_hint(1.0)]
    learning.Learner(network, hints, learning.SGD(0.25), weights=[0, 0.5]).run(1)
    assert network.parameters == [0.25, 0.25]
