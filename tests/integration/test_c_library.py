"""Tests of libhintfast through C programs."""

import re
import sys
from pathlib import Path

import numpy as np
import pytest

import hintfast as hf
from hintfast.reference.network import Network as Reference
from tests.c import scenarios
from tests.c.building import EXAMPLES, ROOT, STRICT, compile_c, get_library_flags, run

pytestmark = pytest.mark.skipif(
    sys.platform != "linux", reason="libhintfast is executable on Linux"
)

HEADER = Path(hf.get_include(), "hintfast.h")
LIBRARY = Path(hf.get_library_dir(), "libhintfast.so")
SELF_CHECKING_PROGRAMS = "bad_input", "allocations", "threads"
X86_INSTRUCTION_SETS = "baseline", "avx2", "avx512"


def build_program(name, directory, library=None, **options):
    source = ROOT / "tests" / "c" / f"{name}.c"
    return compile_c(
        directory / name, source, "-pthread", *get_library_flags(library), "-ldl", **options
    )


def test_results_are_bitwise_identical_to_python(tmp_path):
    version, instruction_set, printed = scenarios.parse_output(
        run(build_program("scenarios", tmp_path))
    )
    assert (version, instruction_set) == (hf.__version__, hf.build_info()["simd"])
    expected = scenarios.compute_expected(printed)
    assert printed.keys() == {*expected, *scenarios.DATA_NAMES}
    for name, values in expected.items():
        np.testing.assert_array_equal(printed[name], values, name)


@pytest.mark.parametrize("name", SELF_CHECKING_PROGRAMS)
def test_program(tmp_path, name):
    run(build_program(name, tmp_path))


def test_unknown_instruction_set_is_an_error(tmp_path):
    example = compile_c(tmp_path / "train", EXAMPLES / "train_with_hints.c", *get_library_flags())
    with pytest.raises(AssertionError, match="HINTFAST_SIMD must be"):
        run(example, HINTFAST_SIMD="mmx")


def test_example_extrapolates_by_its_hints(tmp_path):
    example = compile_c(tmp_path / "train", EXAMPLES / "train_with_hints.c", *get_library_flags())
    assert float(run(example).split()[-1]) == pytest.approx(np.tanh(-1.5), abs=0.05)


def list_symbols(kind):
    lines = run("nm", "--dynamic", kind, LIBRARY).splitlines()
    return {line.split()[-1].split("@")[0] for line in lines if line.split()[-2] != "w"}


def test_exported_symbols_match_header():
    declared = re.findall(r"^\w.*?(hf_\w+)\(", HEADER.read_text(), re.MULTILINE)
    assert list_symbols("--defined-only") == set(declared)


def test_library_imports_no_io_exit_or_python_symbols():
    allowed = re.compile(
        r"calloc|realloc|free|getenv|strcmp|mem\w+|(cos|exp|log|pow|sqrt|ceil|floor)f?|"
        r"pthread_\w+|sched_\w+|__\w+_chk\w*|__getauxval"
    )
    assert [name for name in list_symbols("--undefined-only") if not allowed.fullmatch(name)] == []
    dynamic = run("readelf", "--dynamic", LIBRARY, LC_ALL="C")
    assert set(re.findall(r"\[([a-z]+)", dynamic)) - {"ld"} <= {
        "libc", "libm", "libpthread", "libhintfast",
    }  # fmt: skip
    assert "PATH" not in dynamic


@pytest.mark.toolchain
@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_header_is_cpp(tmp_path, compiler):
    source = tmp_path / "version.cpp"
    source.write_text("#include <hintfast.h>\nint main() { return !hf_version(); }\n")
    run(compiler, "-std=c++11", *STRICT, source, *get_library_flags(), "-o", tmp_path / "version")
    run(tmp_path / "version")


def build_library(name, compiler, flags=""):
    """Build under build/, so that a second run is incremental."""
    directory = ROOT / "build" / name
    command = "build_library", "--build-lib", directory, "--build-temp", directory / "temp"
    environment = {"CC": compiler, "CFLAGS": "-fPIC", "HINTFAST_CFLAGS": flags}
    run(sys.executable, "setup.py", "--quiet", *command, cwd=ROOT, **environment)
    return directory / "hintfast" / "lib"


def assert_agrees_with_python(output):
    """Compare with a tolerance, since another instruction set or compiler rounds differently."""
    *_, printed = scenarios.parse_output(output)
    for name, values in scenarios.compute_expected(printed).items():
        np.testing.assert_allclose(printed[name], values, 1e-4, 1e-5, err_msg=name)
    return printed


@pytest.mark.toolchain
def test_under_sanitizers(tmp_path):
    # Instrumented globals would keep Cython's module code, which needs libpython.
    compiler = "gcc -fsanitize=address,undefined -fno-sanitize-recover=all"
    library = build_library("sanitized", compiler, "-O1 --param=asan-globals=0")
    for name in "scenarios", *SELF_CHECKING_PROGRAMS:
        executable = build_program(name, tmp_path, library, compiler=compiler)
        for instruction_set in X86_INSTRUCTION_SETS:
            run(executable, HINTFAST_SIMD=instruction_set, ASAN_OPTIONS="detect_leaks=1")


@pytest.mark.toolchain
def test_built_by_clang(tmp_path):
    library = build_library("clang", "clang")
    assert_agrees_with_python(run(build_program("scenarios", tmp_path, library, compiler="clang")))
    for name in SELF_CHECKING_PROGRAMS:
        run(build_program(name, tmp_path, library, compiler="clang"))


@pytest.mark.toolchain
def test_neon_under_qemu(tmp_path):
    compiler, qemu = "aarch64-linux-gnu-gcc", ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"]
    library = build_library("aarch64", compiler)
    output = run(
        *qemu, build_program("scenarios", tmp_path, library, compiler=compiler), HINTFAST_SIMD=""
    )
    assert scenarios.parse_output(output)[1] == "neon"
    printed = assert_agrees_with_python(output)
    for name, activation, tolerance in ("simple", "tanh", 1e-5), ("every_hint", "silu", 1e-12):
        parameters = printed[f"{name}.parameters"].tolist()
        reference = Reference([3, 19, 19, 1], parameters, activation)
        expected = np.ravel(reference.predict(printed["X"].reshape(-1, 3).tolist()))
        np.testing.assert_allclose(printed[f"{name}.predict"], expected, atol=tolerance, rtol=0)
    for name in SELF_CHECKING_PROGRAMS:
        run(*qemu, build_program(name, tmp_path, library, compiler=compiler))

    kernel_directory = Path("hintfast", "_kernels")
    objects = (library.parents[1] / "temp" / kernel_directory / "simd").rglob("*.o")
    executable = compile_c(
        tmp_path / "simd_primitives", ROOT / "tests" / "c" / "simd_primitives.c", *objects,
        f"-I{ROOT / kernel_directory}", *get_library_flags(library), compiler=compiler,
    )  # fmt: skip
    assert run(*qemu, executable, HINTFAST_SIMD="").strip() == "neon"
