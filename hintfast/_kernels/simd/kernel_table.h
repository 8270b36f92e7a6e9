/* The table of SIMD primitives. Each file in targets/ compiles it for one instruction set and type. */
#include "vector.h"

#include "activations.h"
#include "encoding.h"
#include "lookup.h"
#include "optimizer_update.h"
#include "reductions.h"
#include "sampling.h"

#include "gemm_panels.h"
#include "gemm_dense.h"
#include "gemm_narrow.h"
#include "gemm_sparse.h"
#include "gemm_gated.h"
#include "gemm.h"
#if REAL_BYTES == 8
#include "votes.h"
#endif

#define STRINGIFY_(name) #name
#define STRINGIFY(name) STRINGIFY_(name)

const simd_kernels CONCAT(CONCAT(simd_, TARGET_NAME), BY_TYPE(_f32, _f64)) = {
    .name = STRINGIFY(TARGET_NAME),
    .element_size = REAL_BYTES,
    .lane_count = LANES,
    .gemm = gemm,
    .gated_gemm = gated_gemm,
    .transpose = transpose,
    .gemv = gemv,
    .sum_rows = sum_rows,
    .sum = sum,
    .sum_absolute = sum_absolute,
    .is_finite = is_finite,
    .axpy = axpy,
    .activate = activate,
    .backpropagate_activation = backpropagate_activation,
    .sigmoid = map_sigmoid,
    .exp = map_exp,
    .activate_pairs = activate_pairs,
    .add_pair_gradient = add_pair_gradient,
    .update_parameters = update_parameters,
    .fill_random = fill_random,
    .gather_rows = gather_rows,
    .add_uniform_noise = add_uniform_noise,
    .interpolate_rows = interpolate_rows,
    .add_lookup = add_lookup,
    .backpropagate_lookup = backpropagate_lookup,
#if REAL_BYTES == 8
    .encode = encode,
    .predict_votes = predict_votes,
    .find_first_misclassified = find_first_misclassified,
#endif
};

#if defined(TARGET_AVX512) || defined(TARGET_AVX2)
END_TARGET
#endif
