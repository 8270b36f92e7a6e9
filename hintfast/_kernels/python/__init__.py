"""The parts of extension.pyx: all Cython code that handles Python objects."""
