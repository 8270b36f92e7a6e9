"""Measure a core's peak float32 throughput, with the instruction set that hintfast uses."""

import ctypes
import subprocess
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from timeit import repeat

import hintfast as hf

# The vector width in bytes and the compiler flags of each instruction set.
INSTRUCTION_SETS = {
    "avx512": (64, ["-mavx512f"]),
    "avx2": (32, ["-mavx2", "-mfma"]),
    "neon": (16, []),
    "baseline": (16, []),
}


@cache
def measure_peak_throughput() -> float:
    """Return the peak number of multiply-adds per second."""
    vector_bytes, flags = INSTRUCTION_SETS[hf.build_info()["simd"]]
    source = Path(__file__).with_suffix(".c")
    with TemporaryDirectory() as build_directory:
        library = Path(build_directory, "peak_throughput.so")
        command = ["cc", "-O3", "-ffp-contract=fast", "-shared", "-fPIC", *flags]
        subprocess.run(
            [*command, f"-DVECTOR_BYTES={vector_bytes}", source, "-o", library], check=True
        )
        run_multiply_adds = ctypes.CDLL(library).run_multiply_adds
    run_multiply_adds.restype = ctypes.c_double
    iteration_count = ctypes.c_long(2_000_000)
    operation_count = run_multiply_adds(iteration_count)
    # A peak is the best case, so this takes the minimum time where other timings take the median.
    seconds = min(repeat(lambda: run_multiply_adds(iteration_count), number=1, repeat=50))
    return operation_count / seconds
