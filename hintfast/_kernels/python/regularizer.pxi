# CompiledRegularizer: the proximal operators on NumPy arrays.

import numpy as np

cimport numpy as cnp
from libc.stdint cimport int32_t

from hintfast._kernels.python.ndarrays cimport retain_data
from hintfast._kernels.training.regularizer cimport (
    Regularizer, apply_connection_lasso, apply_feature_and_column_lassos,
)


cdef class CompiledRegularizer:
    """Update the weight arrays in place. training/regularizer.pxd documents the arguments."""

    cdef Regularizer regularizer
    cdef list references

    def __cinit__(
        self, float[:, ::1] layer_weights not None, float[:, ::1] skip_weights not None,
        feature_offsets, feature_penalties not None, column_penalties not None,
        connection_penalties, *, float column_adaptivity=0, float connection_adaptivity=0,
    ):
        offsets = np.array(feature_offsets, np.int32)
        cdef Py_ssize_t feature_count = layer_weights.shape[0], width = layer_weights.shape[1]
        cdef Py_ssize_t column_count = len(offsets) - 1, output_count = skip_weights.shape[1]
        if not (
            feature_count and width and output_count and skip_weights.shape[0] == feature_count
            and offsets[0] == 0 and offsets[column_count] == feature_count
            and (np.diff(offsets) > 0).all()
        ):
            raise ValueError(
                f"feature_offsets must rise strictly from 0 to the {feature_count} rows of both "
                f"weight matrices, got {offsets}."
            )
        scratch = np.empty(column_count * width, np.float32)
        self.references = references = [layer_weights, skip_weights, offsets, scratch]
        self.regularizer = Regularizer(
            parameters=NULL, decay_rates=NULL, parameter_count=0,
            column_adaptivity=column_adaptivity, connection_adaptivity=connection_adaptivity,
            layer_weights=&layer_weights[0, 0], skip_weights=&skip_weights[0, 0],
            feature_count=feature_count, column_count=column_count, layer_width=width,
            output_count=output_count, feature_offsets=<int32_t *>cnp.PyArray_DATA(offsets),
            feature_penalties=<float *>retain_data(
                feature_penalties, cnp.NPY_FLOAT32, feature_count, references
            ),
            column_penalties=<float *>retain_data(
                column_penalties, cnp.NPY_FLOAT32, column_count, references
            ),
            connection_penalties=<float *>retain_data(
                connection_penalties, cnp.NPY_FLOAT32, column_count * width, references
            ),
            scratch=<float *>cnp.PyArray_DATA(scratch),
        )

    def set_weight_decay(self, float[::1] parameters not None, decay_rates not None):
        """Add weight decay on `parameters`, with one rate for each."""
        cdef Py_ssize_t count = parameters.shape[0]
        self.references.append(parameters)
        self.regularizer.decay_rates = <float *>retain_data(
            decay_rates, cnp.NPY_FLOAT32, count, self.references
        )
        self.regularizer.parameters = &parameters[0] if count else NULL
        self.regularizer.parameter_count = count

    def apply_feature_and_column_lassos(self, float step_size, float adaptivity):
        with nogil:
            apply_feature_and_column_lassos(&self.regularizer, step_size, adaptivity)

    def apply_connection_lasso(self, float step_size, float adaptivity):
        if self.regularizer.connection_penalties:
            with nogil:
                apply_connection_lasso(&self.regularizer, step_size, adaptivity)
