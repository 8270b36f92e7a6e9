"""The build passes CFLAGS and LDFLAGS on, except for options that break IEEE 754 arithmetic."""

import sys

import pytest

from tests.c.building import CC, ROOT, run

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="libhintfast is built on Linux")

UNSAFE_FLAGS = ["-ffast-math", "-Ofast", "-funsafe-math-optimizations", "-ffinite-math-only"]
MOCK_COMPILER = """#!/bin/sh
echo "$@" >> "$0.log"
while [ "$1" != -o ]; do shift; done
touch "$2"
"""


@pytest.mark.toolchain
def test_compile_and_link_commands(tmp_path):
    compiler = tmp_path / "cc"
    compiler.write_text(MOCK_COMPILER)
    compiler.chmod(0o755)
    unsafe_flags = " ".join(UNSAFE_FLAGS)
    run(
        sys.executable, "setup.py", "--quiet", "build_ext", "--build-lib", tmp_path / "lib",
        "--build-temp", tmp_path / "temp", cwd=ROOT, CC=f"{compiler} -ffast-math",
        CFLAGS=f"-DFROM_CFLAGS {unsafe_flags}", LDFLAGS=f"-Wl,-z,now {unsafe_flags}",
    )  # fmt: skip
    commands = [set(line.split()) for line in (tmp_path / "cc.log").read_text().splitlines()]
    assert any("-Wl,-soname,libhintfast.so" in command for command in commands)
    for command in commands:
        assert command.isdisjoint(UNSAFE_FLAGS)
        assert "-DFROM_CFLAGS" in command
        assert "-c" in command or "-Wl,-z,now" in command


@pytest.mark.parametrize("flag", ["-ffast-math", "-Ofast", "-ffinite-math-only"])
def test_unsafe_flag_that_reaches_the_compiler_is_an_error(flag):
    header = ROOT / "hintfast" / "_kernels" / "simd" / "simd.h"
    with pytest.raises(AssertionError, match="requires IEEE 754 arithmetic"):
        run(*CC.split(), flag, "-fsyntax-only", header)
