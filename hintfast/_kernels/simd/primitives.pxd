"""Cython declarations for simd.h, which documents each name."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t


cdef extern from "simd/simd.h" nogil:
    enum:
        CACHE_LINE "SIMD_CACHE_LINE"
        SGD "SIMD_SGD"
        ADAM "SIMD_ADAM"
        CUSTOM_OPTIMIZER "SIMD_CUSTOM_OPTIMIZER"
        DENSE_FEATURE "SIMD_DENSE_FEATURE"
        RAMP_TABLE "SIMD_RAMP_TABLE"
        ONE_HOT_TABLE "SIMD_ONE_HOT_TABLE"
        HAT_TABLE "SIMD_HAT_TABLE"
        LOOKUP_VECTORS "SIMD_LOOKUP_VECTORS"
        DECAY_EXPONENTIAL "SIMD_DECAY_EXPONENTIAL"
        DECAY_INVERSE "SIMD_DECAY_INVERSE"
        DECAY_INVERSE_SQUARE "SIMD_DECAY_INVERSE_SQUARE"
        DECAY_PRECOMPUTED "SIMD_DECAY_PRECOMPUTED"
        VOTE_ROWS "SIMD_VOTE_ROWS"

    ctypedef enum Activation "simd_activation":
        TANH "SIMD_TANH"
        RELU "SIMD_RELU"
        SILU "SIMD_SILU"
        MIXED "SIMD_MIXED"
        SORTED "SIMD_SORTED"

    # As a return type, each of these compiles the function for that instruction set.
    ctypedef void avx512_void "SIMD_TARGET(SIMD_AVX512_FEATURES) void"
    ctypedef void avx2_void "SIMD_TARGET(SIMD_AVX2_FEATURES) void"

    ctypedef struct Matrix "simd_matrix":
        void *data
        Py_ssize_t row_count, width, stride

    ctypedef struct GemmArgs "simd_gemm_args":
        Matrix c
        Py_ssize_t depth
        const void *a
        Py_ssize_t a_row_stride, a_depth_stride
        const void *b
        Py_ssize_t b_stride
        const void *addend
        Py_ssize_t addend_stride
        bint apply_relu, b_is_transposed, a_is_sparse

    ctypedef struct ActivationBackwardArgs "simd_activation_backward_args":
        const Matrix *activations
        const Matrix *deltas
        const void *output_gradients
        const void *output_weights
        void *bias_gradient
        void *weight_gradient
        bint accumulate

    ctypedef struct ImplicitPairs "simd_implicit_pairs":
        double sign
        void *coefficients
        int32_t *weight_rows

    ctypedef struct UpdateArgs "simd_update_args":
        int method
        void *parameters
        void *first_moment
        void *second_moment
        const void *gradient
        const void *rate_scales
        const void *sign_constraints
        double learning_rate, weight_decay, beta1, beta2, epsilon

    ctypedef struct Segment "simd_segment":
        int32_t kind, column, start_feature, feature_count, offset

    ctypedef struct Encoding "simd_encoding":
        Py_ssize_t column_count
        const int32_t *feature_offsets
        const uint8_t *is_one_hot
        const uint8_t *is_hat_basis
        const double *origin
        const double *slope
        const double *low
        const double *high
        const double *softness
        const double *missing
        const int32_t *embedding_offsets
        const double *embedding_values
        double *ramp_start
        Segment *segments
        Py_ssize_t segment_count, dense_count, table_count, table_row_count

    ctypedef struct LookupArgs "simd_lookup_args":
        const Encoding *encoding
        const Matrix *features
        const Matrix *units
        void *weights
        void *table
        bint accumulate

    ctypedef struct Correction "simd_correction":
        const double *x
        double step_size
        int decay

    ctypedef struct CommitteeLayout "simd_committee":
        Py_ssize_t member_count, input_count, slot_count, lane_count
        double *weights
        double *scores
        double *misclassified_scores
        Py_ssize_t misclassified_lane
        const double *sign_constraints
        Correction pending_correction

    ctypedef struct LabeledBatch "simd_labeled_batch":
        const double *x
        const double *labels
        const uint32_t *row_indices

    ctypedef struct SimdKernels "simd_kernels":
        const char *name
        Py_ssize_t element_size, lane_count
        void gemm(const GemmArgs *) nogil
        void gated_gemm(const GemmArgs *, const void *, const void *) nogil
        void transpose(const Matrix *, bint, void *) nogil
        void gemv(const Matrix *, const void *, const void *, Py_ssize_t, void *) nogil
        void sum_rows(const Matrix *, const void *, bint, void *) nogil
        double sum(const void *, Py_ssize_t) nogil
        double sum_absolute(const void *, Py_ssize_t) nogil
        bint is_finite(const void *, Py_ssize_t) nogil
        void axpy(void *, double, const void *, Py_ssize_t) nogil
        void activate(Activation, const Matrix *) nogil
        void backpropagate_activation(Activation, const ActivationBackwardArgs *) nogil
        void sigmoid(const void *, Py_ssize_t, void *) nogil
        void exp(const void *, Py_ssize_t, void *) nogil
        void activate_pairs(Activation, const Matrix *, const ImplicitPairs *, const void *) nogil
        void add_pair_gradient(const ImplicitPairs *, const Matrix *, void *) nogil
        bint update_parameters(const UpdateArgs *, Py_ssize_t, Py_ssize_t) nogil
        void fill_random(uint64_t, Py_ssize_t, uint32_t *) nogil
        void gather_rows(
            const void *, Py_ssize_t, Py_ssize_t, const int64_t *, const Matrix *
        ) nogil
        void add_uniform_noise(
            uint64_t, const Matrix *, const void *, const void *, const void *
        ) nogil
        void interpolate_rows(const uint32_t *, const Matrix *, const void *, const void *) nogil
        void add_lookup(const LookupArgs *) nogil
        void backpropagate_lookup(const LookupArgs *) nogil
        void encode(const Encoding *, const Matrix *, const Matrix *, Py_ssize_t) nogil
        void predict_votes(
            CommitteeLayout *, const LabeledBatch *, Py_ssize_t, Py_ssize_t, double *
        ) nogil
        Py_ssize_t find_first_misclassified(
            CommitteeLayout *, const LabeledBatch *, Py_ssize_t, Py_ssize_t
        ) nogil

    int count_stored_values "simd_count_stored_values"(Activation)
    bint is_embedding "simd_is_embedding"(const Encoding *, Py_ssize_t feature)
    const SimdKernels *select_kernels "simd_select_kernels"(Py_ssize_t element_size)
    uint64_t flush_denormals "simd_flush_denormals"()
    void set_float_mode "simd_set_float_mode"(uint64_t mode)
