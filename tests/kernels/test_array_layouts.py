"""The kernels accept the memory-mapped and unaligned arrays that worker processes receive."""

from dataclasses import fields, replace

import numpy as np
import pytest

import hintfast as hf
from hintfast.hints.spec import HintSpec, TransformSpec
from tests.probes import make_learner


class SpecHint(hf.Hint):
    def __init__(self, spec):
        super().__init__()
        self._spec = spec

    def _create_spec(self, schema):
        return self._spec


def copy_unaligned(array):
    buffer = bytes(1) + array.tobytes()
    return np.frombuffer(buffer, array.dtype, offset=1).reshape(array.shape)


@pytest.fixture(params=["unaligned", "memmap", "strided"])
def convert(request, tmp_path):
    def copy_to_memmap(array):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.npy"
        np.save(path, array)
        return np.load(path, mmap_mode="r")

    def copy_strided(array):
        return np.repeat(array, 2, axis=-1)[..., ::2]

    converters = {"unaligned": copy_unaligned, "memmap": copy_to_memmap, "strided": copy_strided}
    return converters[request.param]


def convert_arrays(spec, convert):
    values = {field.name: getattr(spec, field.name) for field in fields(spec)}
    changes = {name: convert(v) for name, v in values.items() if isinstance(v, np.ndarray)}
    if "transforms" in values:
        changes["transforms"] = tuple(convert_arrays(each, convert) for each in spec.transforms)
    return replace(spec, **changes)


def test_array_layout_does_not_change_training(convert, rng):
    X, paired_points, y = rng.normal(size=(3, 50, 2))
    specs = [
        HintSpec(
            "squared", "rows", points=X, targets=y, sample_weights=rng.random(50),
            subset=np.arange(0, 50, 2), jitter=np.array([0.1, 0.2]),
        ),
        HintSpec("monotonicity", "rows", points=X, paired_points=paired_points),
        HintSpec("convexity", columns=np.int32([0, ~1]), outputs=np.array([True, False])),
        HintSpec(
            "approximation", "box", box_low=-np.ones(2), box_high=np.ones(2),
            targets=np.zeros(2), upper_bounds=np.full(2, 0.1),
        ),
        HintSpec(
            "invariance", generators=np.int32([[1, 0]]),
            transforms=(TransformSpec("shift", np.int32([0, 1]), -1, 1),),
        ),
    ]  # fmt: skip

    def train(specs):
        learner = make_learner(hf.Network([2, 8, 2], seed=0), *map(SpecHint, specs))
        learner.run(50)
        return learner.network.parameters

    converted = [convert_arrays(spec, convert) for spec in specs]
    np.testing.assert_array_equal(train(converted), train(specs))


def test_array_layout_does_not_change_a_committee(convert, rng):
    X, y = rng.normal(size=(40, 3)), rng.choice([-1.0, 1.0], 40)
    actual = hf.Committee(max_epochs=5, seed=0).fit(convert(X), convert(y))
    expected = hf.Committee(max_epochs=5, seed=0).fit(X, y)
    np.testing.assert_array_equal(actual.weights, expected.weights)
