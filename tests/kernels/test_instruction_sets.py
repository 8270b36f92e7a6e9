"""Repeat the numerical tests on each narrower instruction set that this CPU supports."""

import platform
from pathlib import Path

import pytest

import hintfast as hf

INSTRUCTION_SETS = [
    "baseline",
    *(["avx2", "avx512"] if platform.machine() == "x86_64" else ["neon"]),
]
NUMERICAL_TEST_FILES = [
    "kernels/test_activations.py",
    "kernels/test_embedding_features.py",
    "kernels/test_lookup_tables.py",
    "models/test_network_options.py",
    "training/test_gradients.py",
]


@pytest.mark.parametrize(
    "instruction_set", INSTRUCTION_SETS[: INSTRUCTION_SETS.index(hf.build_info()["simd"])]
)
def test_narrower_instruction_set(instruction_set, run_python):
    files = [str(Path(__file__).parents[1] / name) for name in NUMERICAL_TEST_FILES]
    program = f"""
        import hintfast, pytest
        assert hintfast.build_info()["simd"] == {instruction_set!r}
        raise SystemExit(pytest.main(["-q", "--tb=short", "-p", "no:cacheprovider", *{files}]))
    """
    assert " passed" in run_python(program, HINTFAST_SIMD=instruction_set)


def test_unknown_instruction_set_raises(run_python):
    program = """
        try:
            import hintfast
        except ValueError as error:
            print(error)
    """
    assert "HINTFAST_SIMD is 'sse9'" in run_python(program, HINTFAST_SIMD="sse9")
