"""Settings and fixtures for all tests."""

import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

import hintfast as hf

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

# A background job inherits an ignored SIGINT, which would hang the KeyboardInterrupt tests.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=["float32", "float64"])
def dtype(request):
    return request.param


@pytest.fixture
def run_python():
    """Return a function that runs a program in a new interpreter and returns its stdout."""

    def run_program(program, **environment):
        process = subprocess.run(
            [sys.executable, "-W", "error", "-c", textwrap.dedent(program)],
            cwd=Path(hf.__file__).parents[1],
            env=os.environ | environment,
            capture_output=True,
            text=True,
            timeout=900,
        )
        assert process.returncode == 0, process.stdout + process.stderr
        return process.stdout

    return run_program
