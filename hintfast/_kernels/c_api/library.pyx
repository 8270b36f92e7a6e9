"""The single translation unit of libhintfast. hintfast.h documents each public function."""

from libc.stdint cimport uint64_t

from hintfast._kernels.runtime.random cimport derive_key, sample_uniform
from hintfast._kernels.simd.primitives cimport select_kernels
from hintfast.c_api cimport HF_FLOAT32, HF_FLOAT64, HF_VERSION, hf_table

include "objectives.pxi"
include "networks.pxi"
include "learners.pxi"
include "committees.pxi"


cdef public const char *hf_version() noexcept nogil:
    return HF_VERSION


cdef public const char *hf_simd() noexcept nogil:
    return select_kernels(4).name if select_kernels(4) else NULL


cdef public hf_table hf_table_f32(const float *data, size_t rows, size_t columns) noexcept nogil:
    return hf_table(data, rows, columns, columns, HF_FLOAT32)


cdef public hf_table hf_table_f64(const double *data, size_t rows, size_t columns) noexcept nogil:
    return hf_table(data, rows, columns, columns, HF_FLOAT64)


cdef public double hf_uniform(uint64_t seed, uint64_t index) noexcept nogil:
    return sample_uniform(derive_key(seed, index))
