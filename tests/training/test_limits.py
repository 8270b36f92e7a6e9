"""Each limit in docs/limits.md is accepted, and exceeding it raises before memory is allocated."""

import sys

import numpy as np
import pytest

import hintfast as hf
from tests.probes import make_learner

EXAMPLES = hf.Examples([[0.0]], [1])


class MultiPointHint(hf.Hint):
    def __init__(self, point_count):
        super().__init__()
        self.point_count = point_count

    def sample(self, n, rng, X):
        return (np.zeros((n, 1)),) * self.point_count

    def error(self, *g):
        return 0.0, *g


def run_one_step(*hints, layers=(1, 1), **settings):
    assert sum(make_learner(hf.Network(layers), *hints, **settings).run(1).visits.values()) == 1


@pytest.mark.parametrize(
    ("run_with_size", "limit"),
    [
        pytest.param(lambda n: run_one_step(EXAMPLES, layers=[1] * n), 65, id="widths"),
        pytest.param(
            lambda n: run_one_step(EXAMPLES, layers=[1, n, 1], batch_size=1), 2**20, id="units"
        ),
        pytest.param(lambda n: run_one_step(EXAMPLES, batch_size=n), 2**20, id="batch"),
        pytest.param(lambda n: run_one_step(EXAMPLES, threads=n), 256, id="threads"),
        pytest.param(lambda n: hf.Network([1, 1]).predict([[0]], n), 256, id="prediction threads"),
        pytest.param(
            lambda n: run_one_step(*[hf.Oddness(None, [[1]], name=str(i)) for i in range(n)]),
            1024,
            id="hints",
        ),
        pytest.param(lambda n: run_one_step(MultiPointHint(n)), 1024, id="points"),
        pytest.param(
            lambda n: run_one_step(hf.Invariance(*[hf.Symmetry(negate=0)] * n, points=[[1]])),
            1023,
            id="symmetries",
        ),
    ],
)
def test_limit_is_inclusive(run_with_size, limit):
    run_with_size(limit)
    with pytest.raises(ValueError, match=f"{limit:,}"):
        run_with_size(limit + 1)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_oversized_requests_raise_under_memory_limit(run_python):
    program = """
        import resource
        import hintfast as hf

        used_bytes = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used_bytes + 2**27, used_bytes + 2**27))
        examples, wide_network = hf.Examples([[0]], [1]), hf.Network([1, 4096, 1])
        unsplit_hint = hf.Invariance(lambda X, rng: X)  # its batch has no microbatches
        learner = hf.Learner(wide_network, batch_size=2**15)
        for request in [
            lambda: hf.Network([2**14, 2**14]),
            lambda: hf.Network([2**20] * 65),
            lambda: hf.Network([1, 10**30]),
            lambda: hf.Learner(wide_network, batch_size=10**30),
            lambda: hf.Learner(wide_network, batch_size=2**20).add(unsplit_hint),
            lambda: learner.run(2**62),
            lambda: hf.Network([2**13, 2**14]),
            lambda: learner.add(unsplit_hint),
        ]:
            try:
                request()
            except (ValueError, MemoryError) as error:
                print(type(error).__name__, error)
        learner.add(examples)
        print(learner.run(1))
    """
    lines = run_python(program).splitlines()
    expected = ["268,435,456"] * 2 + ["1,048,576"] * 2 + ["8 GiB", "2**62"] + ["MemoryError"] * 2
    for line, expected_text in zip(lines, [*expected, "{'examples': 1}"], strict=True):
        assert expected_text in line
