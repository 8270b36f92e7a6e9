"""Build the kernels as a Python extension and as libhintfast. pyproject.toml has the metadata."""

import os
import re
import shlex
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.modified import newer_group

KERNEL_DIRECTORY = Path("hintfast/_kernels")
INCLUDE_DIRECTORIES = [str(KERNEL_DIRECTORY), "hintfast/include"]
C_SOURCES = sorted(map(str, KERNEL_DIRECTORY.rglob("*.c")))
C_HEADERS = sorted(map(str, Path("hintfast").rglob("*.h")))
CYTHON_DEPENDENCIES = sorted(Path("hintfast").rglob("*.px[di]"))
USE_SANITIZERS = os.environ.get("HINTFAST_CHECKED") == "1"

# These come after CFLAGS and override them. Contraction is off so that a row's result is bitwise
# independent of its index in a batch. The two -fno-*-math flags change no result; they let loops
# with comparisons and square roots vectorize.
COMPILE_FLAGS = [
    "-O3",
    "-ffp-contract=off",
    "-fno-math-errno",
    "-fno-trapping-math",
    "-fno-strict-aliasing",
    "-fomit-frame-pointer",
    "--param=vect-max-version-for-alias-checks=24",  # a formula reads and writes up to 8 arrays
    "-fvisibility=hidden",
    "-ffunction-sections",
    "-fdata-sections",
    "-pthread",
    "-Werror=switch",  # a switch on an enum must handle every value
    "-Wno-unused-function",  # Cython generates Python converters for structs that never need one
    *os.environ.get("HINTFAST_CFLAGS", "").split(),  # unlike CFLAGS, these take precedence
]
LINK_FLAGS = ["-pthread", "-Wl,-dead_strip" if sys.platform == "darwin" else "-Wl,--gc-sections"]
if USE_SANITIZERS:  # for `make test-checked`: Cython's bounds checks do not cover raw pointers
    SANITIZER_FLAGS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    COMPILE_FLAGS += [*SANITIZER_FLAGS, "--param=asan-globals=0", "-O1", "-g1"]
    LINK_FLAGS += SANITIZER_FLAGS

# The linker discards Cython's module initialization, which no hf_* function references. If a kernel
# uses the Python C API, a symbol is undefined and the link fails.
LIBRARY_LINK_FLAGS = [
    "-shared",
    "-Wl,--no-undefined",
    f"-Wl,--version-script={KERNEL_DIRECTORY / 'c_api' / 'exports.map'}",
    "-Wl,-soname,libhintfast.so",
    *LINK_FLAGS,
]

# These options let the compiler assume that no value is NaN and reorder sums. At link time they add
# startup code that flushes denormals to zero in the whole process. simd/simd.h rejects the ones
# that reach the compiler another way.
UNSAFE_MATH_FLAG = re.compile(
    r"-Ofast|-mdaz-ftz|-ffp-model=(fast|aggressive)|-fno-(signed-zeros|honor-nans|honor-infinities)"
    r"|-f(fast-math|unsafe-math-optimizations|finite-math-only|associative-math|reciprocal-math"
    r"|approx-func|single-precision-constant)"
)

PYTHON_EXTENSION = Extension(
    "hintfast._kernels.extension",
    [str(KERNEL_DIRECTORY / "extension.pyx")],
    include_dirs=[*INCLUDE_DIRECTORIES, numpy.get_include()],
    define_macros=[("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION")],
    libraries=["m"],
    extra_compile_args=COMPILE_FLAGS,
    extra_link_args=LINK_FLAGS,
)
C_LIBRARY = Extension("hintfast.lib.libhintfast", [str(KERNEL_DIRECTORY / "c_api" / "library.pyx")])


def remove_unsafe_math_flags(command: list[str]) -> list[str]:
    return [argument for argument in command if not UNSAFE_MATH_FLAG.fullmatch(argument)]


class BuildKernels(build_ext):
    """Compile the C sources once, and link them into both the extension and the library."""

    def get_ext_filename(self, fullname: str) -> str:
        if fullname.endswith("libhintfast"):
            return os.path.join(*fullname.split(".")) + ".so"
        return super().get_ext_filename(fullname)

    def build_extensions(self) -> None:
        self.parallel = self.parallel or os.process_cpu_count()
        for name in "compiler_so", "linker_so", "linker_exe":
            setattr(self.compiler, name, remove_unsafe_math_flags(getattr(self.compiler, name)))
        self.cython_lock = threading.Lock()
        with ThreadPoolExecutor(self.parallel) as pool:
            self.common_objects = list(pool.map(self.compile_c_source, C_SOURCES))
        super().build_extensions()

    def build_extension(self, extension: Extension) -> None:
        source = self.run_cython(*extension.sources)
        if extension.name == C_LIBRARY.name:
            self.link_library([self.compile_c_source(source), *self.common_objects])
        else:
            extension.sources, extension.extra_objects = [source], self.common_objects
            extension.depends = [*C_HEADERS, *self.common_objects]
            super().build_extension(extension)

    def run_cython(self, source: str) -> str:
        """Return the path of the generated C file."""
        output_directory = Path("build/cython-checked" if USE_SANITIZERS else "build/cython")
        target = (output_directory / source).with_suffix(".c")
        with self.cython_lock:
            (extension,) = cythonize(
                source,
                build_dir=str(output_directory),
                # Cython does not track `from package cimport module` as a dependency.
                force=newer_group(CYTHON_DEPENDENCIES, target),
                quiet=not self.verbose,
                compiler_directives={
                    "boundscheck": USE_SANITIZERS,
                    "initializedcheck": USE_SANITIZERS,
                    "wraparound": False,
                    "cdivision": True,
                },
            )
        return extension.sources[0]

    def compile_c_source(self, source: str) -> str:
        """Return the path of the object file."""
        (target,) = self.compiler.object_filenames([source], output_dir=self.build_temp)
        if self.force or newer_group([source, *C_HEADERS], target):
            self.compiler.compile(
                [source],
                output_dir=self.build_temp,
                include_dirs=INCLUDE_DIRECTORIES,
                extra_postargs=COMPILE_FLAGS,
            )
        return target

    def link_library(self, objects: list[str]) -> None:
        """Invoke the compiler directly, because the interpreter's link command adds its rpath."""
        target = Path(self.get_ext_fullpath(C_LIBRARY.name))
        target.parent.mkdir(parents=True, exist_ok=True)
        user_flags = shlex.split(f"{os.getenv('CFLAGS', '')} {os.getenv('LDFLAGS', '')}")
        linker = [*self.compiler.linker_exe, *remove_unsafe_math_flags(user_flags)]
        subprocess.run([*linker, *objects, *LIBRARY_LINK_FLAGS, "-lm", "-o", target], check=True)


class BuildLibrary(BuildKernels):
    description = "build only libhintfast"

    def finalize_options(self) -> None:
        super().finalize_options()
        self.extensions = [C_LIBRARY]


setup(
    cmdclass={"build_ext": BuildKernels, "build_library": BuildLibrary},
    # The library's linker options require ELF.
    ext_modules=[PYTHON_EXTENSION, C_LIBRARY] if sys.platform == "linux" else [PYTHON_EXTENSION],
)
