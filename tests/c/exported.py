"""An exported model, compiled and called from Python."""

import ctypes

import numpy as np

import hintfast as hf
from tests.c.building import CC, compile_c


class Exported:
    def __init__(self, model, output_directory, *flags, compiler=CC):
        source, self.header = hf.export_c(model, output_directory)
        library_path = compile_c(
            output_directory / "model.so", "-shared", "-fPIC", source, *flags, compiler=compiler
        )
        self.library = ctypes.CDLL(library_path)
        self.output_count = int(self.header.read_text("utf-8").split("MODEL_OUTPUTS")[1].split()[0])

    def _call_per_row(self, function, X, shape):
        X = np.ascontiguousarray(X, np.float64)
        results = np.empty((len(X), *shape))
        function.argtypes = ctypes.c_void_p, ctypes.c_void_p
        for row, result in zip(X, results, strict=True):
            function(row.ctypes.data, result.ctypes.data)
        return results

    def predict(self, X):
        return self._call_per_row(self.library.model_predict, X, [self.output_count])

    def jacobian(self, X):
        return self._call_per_row(
            self.library.model_jacobian, X, [self.output_count, np.shape(X)[1]]
        )

    def code(self, column, label):
        self.library.model_code.restype = ctypes.c_double
        return self.library.model_code(column, label.encode())

    def names(self, side, count):
        names = (ctypes.c_char_p * count).in_dll(self.library, f"model_{side}_names")
        return [name.decode() for name in names]
