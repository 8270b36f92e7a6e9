"""Effects on the host process: imports, signals, forks and floating-point mode."""

import numpy as np
import pytest

import hintfast as hf
from tests.probes import make_learner

PROGRAM_PREAMBLE = """
        import os, signal, sys, time
        import numpy as np
        import hintfast as hf

        X = np.linspace(-1, 1, 400).reshape(100, 4)

        def create_learner(layers, **settings):
            learner = hf.Learner(hf.Network(layers, seed=0), seed=0, **settings)
            learner.add(hf.Examples(X, X[:, 0]))
            learner.add(hf.Monotonicity([1]))
            return learner
"""


def test_import_and_training_load_no_further_third_party_module(run_python):
    program = f"""
        import sys, numpy
        before = set(sys.modules)
        {PROGRAM_PREAMBLE}
        create_learner([4, 3, 1]).run(10)
        for name in set(sys.modules) - before:
            if name.split(".")[0] not in {{"hintfast", *sys.stdlib_module_names}}:
                print(name)
    """
    loaded = run_python(program).split()
    assert [name for name in loaded if "cython" not in name and "typing" not in name] == []


def test_import_error_names_missing_extra(run_python):
    program = f"""{PROGRAM_PREAMBLE}
        sys.modules["tqdm"] = None
        learner = create_learner([4, 1])
        try:
            learner.run(10, progress=True)
        except ImportError as error:
            print(error, learner.run(2))
    """
    assert "hintfast[progress]" in run_python(program)


def test_keyboard_interrupt_stops_run_within_200_ms_and_keeps_state(run_python):
    """Latency is measured in CPU time. It is asserted for one thread only, because the time that
    threads spend waiting for each other depends on the machine's load."""
    program = f"""{PROGRAM_PREAMBLE}
        signal.signal(signal.SIGPROF, signal.default_int_handler)

        def measure_interrupt_latency(function):
            start = time.process_time()
            signal.setitimer(signal.ITIMER_PROF, 0.1)
            try:
                function()
            except KeyboardInterrupt:
                print(time.process_time() - start - 0.1)

        for layers, threads in ([4, 3, 1], 1), ([4, 128, 128, 1], 2):
            learner, uninterrupted = (
                create_learner(layers, batch_size=128, threads=threads) for _ in range(2)
            )
            measure_interrupt_latency(lambda: learner.run(10**15))
            learner.run(5)
            uninterrupted.run(learner.step)
            assert (learner.network.parameters == uninterrupted.network.parameters).all()
    """
    single_thread_latency, _threaded_latency = map(
        float, run_python(program, OPENBLAS_NUM_THREADS="1").split()
    )
    assert single_thread_latency < 0.2


@pytest.mark.parametrize("call", ["learner.errors()", "hf.error_and_gradient(network, examples)"])
def test_keyboard_interrupt_stops_error_evaluation_within_200_ms(run_python, call):
    program = f"""{PROGRAM_PREAMBLE}
        network = hf.Network([1, 1000, 1000, 1], seed=0)
        examples = hf.Examples(np.ones((100_000, 1)), np.ones(100_000))
        learner = hf.Learner(network)
        learner.add(examples)
        signal.signal(signal.SIGPROF, signal.default_int_handler)
        start = time.process_time()
        signal.setitimer(signal.ITIMER_PROF, 0.05)
        try:
            {call}
        except KeyboardInterrupt:
            print(time.process_time() - start - 0.05)
        learner.run(1)
    """
    assert float(run_python(program)) < 0.2


def test_threaded_training_works_after_fork(run_python):
    """Warnings are errors here, and Python warns if any thread is still alive at the fork."""
    program = f"""{PROGRAM_PREAMBLE}
        learner = create_learner([4, 128, 128, 1], batch_size=256, threads=2)
        learner.run(4)
        child_pid = os.fork()
        signal.alarm(60)
        learner.run(4)
        if child_pid:
            assert os.waitpid(child_pid, 0)[1] == 0
        print(learner.network.parameters.sum().item().hex(), flush=True)
    """
    child_result, parent_result = run_python(program, OPENBLAS_NUM_THREADS="1").split()
    assert child_result == parent_result


def has_subnormal_support():
    return (np.array([1e-300]) * 1e-10 * 1e10).item() > 0


def test_floating_point_mode_is_restored_in_callbacks_and_on_return():
    observations = [has_subnormal_support()]

    def transform(X, rng):
        observations.append(has_subnormal_support())
        return X if len(observations) < 70 else None

    data = hf.Examples([[1.0]], [2])
    learner = make_learner(hf.Network([1, 2, 1]), data, hf.Invariance(transform))
    for function in [
        lambda: learner.run(4),
        learner.errors,
        lambda: hf.error_and_gradient(learner.network, data),
        lambda: learner.network.predict([[1.0]]),
        lambda: hf.MaximumError().choose(0, [1, 2]),
    ]:
        function()
        observations.append(has_subnormal_support())
    with pytest.raises(TypeError, match="result of a transform"):
        learner.run(10**4)
    assert all([*observations, has_subnormal_support()])
