"""The Python extension module. Its parts are in python/, and its types in extension.pyi."""

import os

cimport numpy as cnp

from hintfast._kernels.simd.primitives cimport select_kernels


cdef extern from *:
    const char *COMPILER_VERSION "__VERSION__"
    const char *CYTHON_ABI


cnp.import_array()

if select_kernels(4) == NULL:
    raise ValueError(
        f"HINTFAST_SIMD is {os.environ['HINTFAST_SIMD']!r}, which is not an instruction set. "
        "Use 'avx512', 'avx2', 'neon' or 'baseline', or unset it."
    )

include "python/objectives.pxi"
include "python/network.pxi"
include "python/scheduler.pxi"
include "python/regularizer.pxi"
include "python/learner.pxi"
include "python/committee.pxi"


def build_info():
    """Return the instruction set and the tool versions of this build.

    Returns
    -------
    dict
        ``"simd"`` is the instruction set in use: ``"avx512"``, ``"avx2"``, ``"neon"`` or
        ``"baseline"``. The environment variable ``HINTFAST_SIMD``, read once at import, selects
        a narrower one. ``"compiler"`` and ``"cython"`` are the versions that built the kernels.

    Examples
    --------
    >>> import hintfast as hf
    >>> hf.build_info()["simd"] in {"avx512", "avx2", "neon", "baseline"}
    True
    """
    return {
        "simd": select_kernels(4).name.decode(),
        "compiler": COMPILER_VERSION.decode(),
        "cython": CYTHON_ABI.decode().replace("_", "."),
    }
