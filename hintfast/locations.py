"""Locate the installed header and library, for C and Cython programs."""

import os


def get_include() -> str:
    """Return the directory that contains ``hintfast.h``.

    Examples
    --------
    >>> import os
    >>> import hintfast as hf
    >>> os.listdir(hf.get_include())
    ['hintfast.h']
    """
    return os.path.join(os.path.dirname(__file__), "include")


def get_library_dir() -> str:
    """Return the directory that contains ``libhintfast``, which is built on Linux only.

    Its subdirectories ``pkgconfig`` and ``cmake`` contain the package files for those tools.

    Examples
    --------
    >>> import os
    >>> import hintfast as hf
    >>> os.listdir(os.path.join(hf.get_library_dir(), "pkgconfig"))
    ['hintfast.pc']
    """
    return os.path.join(os.path.dirname(__file__), "lib")
