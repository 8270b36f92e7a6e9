"""Build curves.pyx. Usage: python build_curves.py build_ext --inplace"""

from Cython.Build import cythonize
from setuptools import Extension, setup

import hintfast as hf

extension = Extension(
    "curves",
    ["curves.pyx"],
    include_dirs=[hf.get_include()],
    libraries=["hintfast"],
    library_dirs=[hf.get_library_dir()],
    runtime_library_dirs=[hf.get_library_dir()],
)
setup(ext_modules=cythonize([extension]))
