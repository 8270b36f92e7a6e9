/* SIMD primitives: one table of functions per instruction set and floating-point type.
 *
 * Counts and strides are in elements. The rows of a "padded" matrix are whole cache lines; lanes
 * past its width may be overwritten and hold unspecified values. An array with "tail padding" may
 * be read up to one cache line past its end. */
#ifndef HINTFAST_SIMD_H
#define HINTFAST_SIMD_H

#include <stddef.h>
#include <stdint.h>

#if defined(__FAST_MATH__) || __FINITE_MATH_ONLY__ || defined(__ASSOCIATIVE_MATH__) || defined(__RECIPROCAL_MATH__)
#error "hintfast requires IEEE 754 arithmetic: remove -ffast-math and the options that it implies"
#endif

enum { SIMD_CACHE_LINE = 64 }; /* bytes */

#define SIMD_AVX2_FEATURES "avx2,fma,bmi,bmi2,popcnt"
#define SIMD_AVX512_FEATURES "avx2,fma,bmi,bmi2,popcnt,avx512f,avx512dq,avx512vl,avx512bw"

/* Compile a function and all its callees for the given CPU features. Loops written in Cython use
 * this to run on the selected instruction set. */
#if defined(__x86_64__)
#define SIMD_TARGET(features) __attribute__((target(features), flatten))
#else
#define SIMD_TARGET(features)
#endif

/* No switch on this type has a default label, so -Werror=switch reports a missing case. */
typedef enum {
    SIMD_TANH,
    SIMD_RELU,
    SIMD_SILU,
    SIMD_MIXED, /* tanh, except that every fourth unit is the squareplus (z + sqrt(z^2 + 1)) / 2 */
    SIMD_SORTED /* smooth maximum and minimum of each pair a, b: (a + b +- (sqrt((a - b)^2 + 1) - 1)) / 2 */
} simd_activation;

/* Return how many values `activate` stores per unit, or 0 for an unknown activation. If the
 * derivative cannot be computed from the activation, it is stored half a row stride after it. */
static inline int simd_count_stored_values(simd_activation activation) {
    switch (activation) {
    case SIMD_TANH:
    case SIMD_RELU:
    case SIMD_MIXED: return 1;
    case SIMD_SILU:
    case SIMD_SORTED: return 2;
    }
    return 0;
}

typedef struct {
    void *data;
    ptrdiff_t row_count, width, stride;
} simd_matrix;

/* c = addend + a b. The summation order depends only on c.width and depth, so each row of c is
 * bitwise independent of the other rows. */
typedef struct {
    simd_matrix c;
    ptrdiff_t depth; /* columns of a, and rows of b */
    const void *a;
    ptrdiff_t a_row_stride, a_depth_stride; /* one of the two is 1 */
    const void *b;                          /* with tail padding */
    ptrdiff_t b_stride;
    const void *addend; /* with tail padding: a bias (stride 0), c itself, or NULL for zeros */
    ptrdiff_t addend_stride;
    int apply_relu;
    int b_is_transposed;
    int a_is_sparse; /* a is padded and may have enough zeros to be worth skipping */
} simd_gemm_args;

/* deltas *= the derivative of the activation, and bias_gradient (+)= the sum of the rows of deltas.
 *
 * If output_gradients is not NULL, the next layer has a single output and its backward pass is fused
 * in: deltas[r] starts as output_gradients[r] * output_weights, and weight_gradient (+)= the sum of
 * output_gradients[r] * activations[r]. Both matrices are padded. */
typedef struct {
    const simd_matrix *activations, *deltas;
    const void *output_gradients, *output_weights;
    void *bias_gradient, *weight_gradient; /* both may be NULL */
    int accumulate;
} simd_activation_backward_args;

/* Pairs of points whose second preactivation follows from the first without a matrix product:
 * second[r] = sign * first[r] + coefficients[r] * weights[weight_rows[r]]. */
typedef struct {
    double sign;
    void *coefficients;
    int32_t *weight_rows;
} simd_implicit_pairs;

/* With SIMD_CUSTOM_OPTIMIZER, first_moment holds the parameters that a callback proposed. */
enum { SIMD_SGD, SIMD_ADAM, SIMD_CUSTOM_OPTIMIZER };

typedef struct {
    int method;
    void *parameters, *first_moment, *second_moment;
    const void *gradient;
    const void *rate_scales, *sign_constraints; /* per parameter, or both NULL */
    double learning_rate, weight_decay, beta1, beta2, epsilon;
} simd_update_args;

enum { SIMD_DENSE_FEATURE, SIMD_RAMP_TABLE, SIMD_ONE_HOT_TABLE, SIMD_HAT_TABLE };

/* One dense feature, or consecutive features of one column that share a lookup table (see
 * network/lookup_tables.pxd). `offset` is the index among the dense features, or the first table row. */
typedef struct {
    int32_t kind, column, start_feature, feature_count, offset;
} simd_segment;

/* Column j has the features feature_offsets[j] <= f < feature_offsets[j + 1]. With
 * u = clip((x - origin[f]) * slope[f], low[f], high[f]), feature f is the first of these that applies:
 *
 *     missing[f]                                          x is NaN
 *     embedding_values[embedding_offsets[f] + floor(u)]   embedding_offsets[f] >= 0
 *     floor(x) == origin[f]                               is_one_hot[j]
 *     u / (1 + softness[f] * |u|)
 *
 * An encoded row holds the dense features and, past its width, two elements per lookup table: a row
 * index stored as an int32_t, and the interpolation fraction towards the next row. */
typedef struct {
    ptrdiff_t column_count;
    const int32_t *feature_offsets;
    const uint8_t *is_one_hot;   /* per column */
    const uint8_t *is_hat_basis; /* per feature, or NULL */
    const double *origin, *slope, *low, *high, *softness, *missing;
    const int32_t *embedding_offsets; /* per feature, or NULL */
    const double *embedding_values;
    double *ramp_start; /* per feature: the x at which u starts to rise from low */
    simd_segment *segments;
    ptrdiff_t segment_count, dense_count, table_count, table_row_count;
} simd_encoding;

static inline int simd_is_embedding(const simd_encoding *encoding, ptrdiff_t feature) {
    return encoding->embedding_offsets && encoding->embedding_offsets[feature] >= 0;
}

enum { SIMD_LOOKUP_VECTORS = 4 }; /* vectors of units that one pass over the lookup tables computes */

/* The lookup-table part of a layer that reads encoded rows. */
typedef struct {
    const simd_encoding *encoding;
    const simd_matrix *features;
    const simd_matrix *units; /* preactivations in the forward pass, deltas in the backward pass */
    void *weights;            /* one row per feature, with tail padding; their gradient in the backward pass */
    void *table;              /* aligned scratch: SIMD_LOOKUP_VECTORS cache lines per table row */
    int accumulate;
} simd_lookup_args;

/* How a correction decays with d = |score|: exp(-d), 1 / (1 + d) or 1 / (1 + d)^2. With PRECOMPUTED,
 * the caller has overwritten each member's misclassified score with its step size. */
enum { SIMD_DECAY_EXPONENTIAL, SIMD_DECAY_INVERSE, SIMD_DECAY_INVERSE_SQUARE, SIMD_DECAY_PRECOMPUTED };

enum { SIMD_VOTE_ROWS = 4 }; /* rows that a committee scores at once */

/* Add step_size * decay(|score|) * (x, 1) to each member whose vote has the opposite sign of step_size. */
typedef struct {
    const double *x; /* NULL if there is no correction */
    double step_size;
    int decay;
} simd_correction;

/* An odd number of threshold units. Member m occupies lanes 2m and 2m + 1 of lane_count, which is a
 * multiple of the vector length. Its weights fill an even number of slots: the inputs, a zero if
 * needed, and the bias. They are ordered by vector of members, then by pair of slots. Padding is 0. */
typedef struct {
    ptrdiff_t member_count, input_count, slot_count, lane_count;
    double *weights;
    double *scores; /* scratch for SIMD_VOTE_ROWS rows; two rows interleave in each lane_count elements */
    /* On the latest misclassified row, member m scored misclassified_scores[2m + misclassified_lane]. */
    double *misclassified_scores;
    ptrdiff_t misclassified_lane;
    const double *sign_constraints;     /* per slot, or NULL; a weight of the opposite sign becomes 0 */
    simd_correction pending_correction; /* applied by the next call of find_first_misclassified */
} simd_committee;

/* Contiguous rows and their labels, visited in the order of row_indices. For prefetching,
 * row_indices has 3 * SIMD_VOTE_ROWS further entries, which may be any valid rows. */
typedef struct {
    const double *x, *labels;
    const uint32_t *row_indices;
} simd_labeled_batch;

typedef struct {
    const char *name;
    ptrdiff_t element_size, lane_count; /* bytes per element, and elements per vector */

    void (*gemm)(const simd_gemm_args *);
    /* c = a b, where each nonzero a[r][k] is taken to be row_factors[r] * depth_factors[k].
     * a and c are padded; addend and apply_relu are ignored. */
    void (*gated_gemm)(const simd_gemm_args *, const void *row_factors, const void *depth_factors);
    /* out (+)= the transpose of a padded matrix; out is contiguous */
    void (*transpose)(const simd_matrix *, int accumulate, void *out);
    /* out[r] = addend[r * addend_stride] + dot(a[r], weights) */
    void (*gemv)(const simd_matrix *a, const void *weights, const void *addend, ptrdiff_t addend_stride, void *out);
    /* out (+)= the sum over r of weights[r] * a[r]; NULL weights are ones */
    void (*sum_rows)(const simd_matrix *a, const void *weights, int accumulate, void *out);
    double (*sum)(const void *values, ptrdiff_t count);
    double (*sum_absolute)(const void *values, ptrdiff_t count);
    int (*is_finite)(const void *values, ptrdiff_t count);
    /* y += alpha * x, with count rounded up to whole vectors */
    void (*axpy)(void *y, double alpha, const void *x, ptrdiff_t count);

    /* Replace the preactivations in a padded matrix by their activations. */
    void (*activate)(simd_activation, const simd_matrix *);
    void (*backpropagate_activation)(simd_activation, const simd_activation_backward_args *);
    void (*sigmoid)(const void *in, ptrdiff_t count, void *out);
    void (*exp)(const void *in, ptrdiff_t count, void *out);

    /* Activate `first` in place, and store the second points' activations in the rows after it.
     * `weights` has rows of first->width elements. */
    void (*activate_pairs)(simd_activation, const simd_matrix *first, const simd_implicit_pairs *, const void *weights);
    /* weight_gradient[weight_rows[r]] += coefficients[r] * second_deltas[r] */
    void (*add_pair_gradient)(const simd_implicit_pairs *, const simd_matrix *second_deltas, void *weight_gradient);

    /* Update the parameters start <= i < end. Return 0 if any would become non-finite; those stay unchanged. */
    int (*update_parameters)(const simd_update_args *, ptrdiff_t start, ptrdiff_t end);

    /* The words are identical on every instruction set. `out` is written in whole vectors. */
    void (*fill_random)(uint64_t key, ptrdiff_t count, uint32_t *out);
    /* out[r] = table[row_indices[r]], converted from elements of element_size bytes */
    void (*gather_rows)(const void *table, ptrdiff_t stride, ptrdiff_t element_size, const int64_t *row_indices,
                        const simd_matrix *out);
    /* x[r][j] = (keep[j] ? x[r][j] : 0) + low[j] + uniform(0, 1) * span[j]; all arrays are padded */
    void (*add_uniform_noise)(uint64_t key, const simd_matrix *x, const void *keep, const void *low, const void *span);
    /* x[r] += random_words[r] / 2^32 * (other_rows[r] - x[r]), in the columns where column_mask > 0 */
    void (*interpolate_rows)(const uint32_t *random_words, const simd_matrix *x, const void *other_rows,
                             const void *column_mask);

    /* units += the table features times their weights */
    void (*add_lookup)(const simd_lookup_args *);
    /* weights (+)= the transpose of the table features times units */
    void (*backpropagate_lookup)(const simd_lookup_args *);

    /* The remaining functions exist only for double. */

    /* Encode raw rows into elements of element_size bytes. */
    void (*encode)(const simd_encoding *, const simd_matrix *raw, const simd_matrix *out, ptrdiff_t element_size);
    /* Write the majority vote, -1 or +1, for the indices start <= i < end of the batch. */
    void (*predict_votes)(simd_committee *, const simd_labeled_batch *, ptrdiff_t start, ptrdiff_t end, double *votes);
    /* Apply the pending correction, even if start == end. Then return the first index start <= i < end
     * that the majority misclassifies, or end. */
    ptrdiff_t (*find_first_misclassified)(simd_committee *, const simd_labeled_batch *, ptrdiff_t start, ptrdiff_t end);
} simd_kernels;

/* Return the kernels of the widest instruction set that the CPU supports and HINTFAST_SIMD allows,
 * for elements of element_size bytes. Return NULL if HINTFAST_SIMD has an unknown value. */
const simd_kernels *simd_select_kernels(ptrdiff_t element_size);

/* Flush denormal numbers to zero on this thread, and return the previous floating-point mode. */
uint64_t simd_flush_denormals(void);
void simd_set_float_mode(uint64_t mode);

#endif
