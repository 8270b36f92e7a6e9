"""Compiling and running C from the tests."""

import os
import shlex
import subprocess
from pathlib import Path

import hintfast as hf

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples" / "embedding"
CC = os.environ.get("CC", "cc")
STRICT = ["-Wall", "-Wextra", "-pedantic", "-Werror"]


def run(*command, cwd=None, **environment):
    """Run a command, assert that it succeeds, and return its stdout."""
    process = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env=os.environ | {name: str(value) for name, value in environment.items()},
        capture_output=True,
        text=True,
        check=False,
    )
    assert process.returncode == 0, f"{command}\n{process.stdout[-4000:]}\n{process.stderr[-4000:]}"
    return process.stdout


def compile_c(target, *arguments, compiler=CC):
    """Compile as strict C99, and return the target path."""
    run(*shlex.split(compiler), "-std=c99", *STRICT, "-O2", *arguments, "-lm", "-o", target)
    return target


def get_library_flags(directory=None):
    directory = directory or hf.get_library_dir()
    return [f"-I{hf.get_include()}", f"-L{directory}", f"-Wl,-rpath,{directory}", "-lhintfast"]
