/* Activation functions and their derivatives, accurate to a few ULP. */

/* exp(x) = scale * (even + odd) / (even - odd): a power of two times a Padé approximant with the
 * given even and odd terms. From this form, tanh and the sigmoid each need only one division. */
typedef struct {
    vec scale, even, odd;
} exp_terms;

INLINE exp_terms compute_exp_terms(vec x) {
    /* Adding this constant rounds to an integer n and leaves the biased exponent of 2^n in the low bits. */
    const vec rounding_bias = splat(BY_TYPE(0x1.8p23f + 127, 0x1.8p52 + 1023));
    vec biased = multiply_add(x, splat(1.4426950408889634), rounding_bias), n = biased - rounding_bias;
    /* r = x - n log(2), by Cody-Waite range reduction */
    vec r = multiply_add(n, splat(BY_TYPE(-0x1.62e4p-1f, -0x1.62e42feep-1)), x);
    r = multiply_add(n, splat(BY_TYPE(-1.42860682e-6f, -1.9082149292705877e-10)), r);
    vec r2 = r * r;
    exp_terms terms = {.scale = (vec)((mask)biased << BY_TYPE(23, 52))};
#if REAL_BYTES == 4
    terms.even = multiply_add(r2, splat(12), splat(120));
    terms.odd = r * (r2 + 60);
#else
    terms.even = multiply_add(r2, multiply_add(r2, r2 + 840, splat(75600)), splat(665280));
    terms.odd = r * multiply_add(r2, multiply_add(r2, splat(42), splat(10080)), splat(332640));
#endif
    return terms;
}

#define MAX_EXP_ARGUMENT BY_TYPE(80, 690)

INLINE vec clamp_exp_argument(vec x) { return vec_min(vec_max(x, splat(-MAX_EXP_ARGUMENT)), splat(MAX_EXP_ARGUMENT)); }

/* Exactly odd, so that an odd network has an oddness error of 0. Adam would amplify a rounding error. */
INLINE vec vec_tanh(vec x) {
#if REAL_BYTES == 4
    /* A rational approximation on [-9, 9], with a relative error of 2e-8 before rounding. */
    static const float odd[] = {1.34198279e-08f, 2.06612658e-05f, 0.00349899638f, 0.133839801f, 1};
    static const float even[] = {7.80473158e-07f, 0.000329103874f, 0.0258902069f, 0.46717301f, 1};
    vec x2 = vec_min(x * x, splat(81)), numerator = splat(odd[0]), denominator = splat(even[0]);
    UNROLL for (int i = 1; i < 5; i++) {
        numerator = multiply_add(numerator, x2, splat(odd[i]));
        denominator = multiply_add(denominator, x2, splat(even[i]));
    }
    return vec_min(vec_max(x * numerator / denominator, splat(-1)), splat(1));
#else
    vec absolute = vec_abs(x);
    exp_terms terms = compute_exp_terms(vec_min(absolute + absolute, splat(40)));
    vec minus_one = terms.scale - 1, plus_one = terms.scale + 1;
    vec ratio = multiply_add(minus_one, terms.even, plus_one * terms.odd) /
                multiply_add(plus_one, terms.even, minus_one * terms.odd);
    return (vec)((mask)ratio ^ (mask)x ^ (mask)absolute); /* copy the sign of x */
#endif
}

INLINE vec vec_sigmoid(vec x) {
    exp_terms terms = compute_exp_terms(clamp_exp_argument(x));
    vec numerator = terms.scale * (terms.even + terms.odd);
    return zero_unless(~(x < -MAX_EXP_ARGUMENT), numerator / (numerator + (terms.even - terms.odd)));
}

INLINE vec vec_exp(vec x) {
    exp_terms terms = compute_exp_terms(clamp_exp_argument(x));
    return terms.scale * (terms.even + terms.odd) / (terms.even - terms.odd);
}

/* The lanes in which SIMD_MIXED applies the squareplus. */
INLINE mask make_squareplus_mask(ptrdiff_t column) { return (((mask){LANE_INDICES} + (integer)(column & 3)) & 3) == 3; }

/* Computed as the exact maximum or minimum plus a bounded offset, to avoid cancellation when the pair
 * differs greatly. The stored derivative is with respect to the unit's own preactivation; that with
 * respect to the other one is 1 minus it. */
INLINE void store_sorted(real *target, real *derivative_target, vec z) {
    const mask is_maximum = ((mask){LANE_INDICES} & 1) == 0;
    vec other = swap_adjacent_lanes(z), distance = vec_abs(z - other);
    vec hypotenuse = vec_sqrt(multiply_add(distance, distance, splat(1)));
    vec smaller_derivative = (real)0.5 / (hypotenuse * (hypotenuse + distance));
    vec offset = multiply_add(smaller_derivative, hypotenuse, splat(-0.5));
    mask selects_self = (z > other) == is_maximum;
    store(target, select_lanes(selects_self, z, other) + select_lanes(is_maximum, offset, -offset));
    store(derivative_target, select_lanes(selects_self, 1 - smaller_derivative, smaller_derivative));
}

INLINE void store_activation(simd_activation activation, real *target, vec z, ptrdiff_t stride, ptrdiff_t column) {
    switch (activation) {
    case SIMD_TANH: store(target, vec_tanh(z)); break;
    case SIMD_RELU: store(target, vec_max(z, splat(0))); break;
    case SIMD_SILU: {
        vec sigmoid = vec_sigmoid(z), a = z * sigmoid;
        store(target, a);
        store(target + stride / 2, multiply_add(a, 1 - sigmoid, sigmoid));
        break;
    }
    case SIMD_MIXED:
        store(target, select_lanes(make_squareplus_mask(column),
                                   (z + vec_sqrt(multiply_add(z, z, splat(1)))) * (real)0.5, vec_tanh(z)));
        break;
    case SIMD_SORTED: store_sorted(target, target + stride / 2, z); break;
    }
}

INLINE void activate_rows(simd_activation activation, simd_matrix units) {
    if (simd_count_stored_values(activation) == 1 && units.stride - units.width < LANES)
        units.width = units.row_count * units.stride, units.row_count = 1; /* process it as one long row */
    for (ptrdiff_t r = 0; r < units.row_count; r++)
        for (ptrdiff_t column = 0; column < units.width; column += LANES) {
            real *target = get_row(&units, r) + column;
            store_activation(activation, target, load(target), units.stride, column);
        }
}

INLINE void activate_pair_rows(simd_activation activation, simd_matrix first, simd_implicit_pairs pairs,
                               const real *weights, ptrdiff_t vector_count) {
    const real *coefficients = pairs.coefficients;
    const vec sign = splat(pairs.sign);
    real *row = first.data;
    for (ptrdiff_t r = 0; r < first.row_count; r++, row += first.stride) {
        const real *weight_row = weights + pairs.weight_rows[r] * first.width;
        const real coefficient = coefficients[r];
        for (ptrdiff_t column = 0; column < vector_count * LANES; column += LANES) {
            vec z = load(row + column), z2 = multiply_add(sign, z, coefficient * load(weight_row + column));
            store_activation(activation, row + column, z, first.stride, column);
            store_activation(activation, row + first.row_count * first.stride + column, z2, first.stride, column);
        }
    }
}

INLINE void dispatch_pair_rows(simd_activation activation, const simd_matrix *first, const simd_implicit_pairs *pairs,
                               const real *weights) {
    SPECIALIZE_VECTOR_COUNT(activate_pair_rows, first->width, activation, *first, *pairs, weights);
}

/* `stored` points to what store_activation wrote. */
INLINE vec multiply_by_derivative(simd_activation activation, vec delta, const real *stored, ptrdiff_t stride,
                                  ptrdiff_t column) {
    switch (activation) {
    case SIMD_TANH: return delta * multiply_add(-load(stored), load(stored), splat(1));
    case SIMD_RELU: return zero_unless(load(stored) > 0, delta);
    case SIMD_SILU: return delta * load(stored + stride / 2);
    case SIMD_MIXED: {
        const vec a = load(stored), tanh_derivative = multiply_add(-a, a, splat(1));
        const vec squareplus_derivative = a * a / multiply_add(a, a, splat(0.25));
        return delta * select_lanes(make_squareplus_mask(column), squareplus_derivative, tanh_derivative);
    }
    case SIMD_SORTED:
        return multiply_add(delta - swap_adjacent_lanes(delta), load(stored + stride / 2), swap_adjacent_lanes(delta));
    }
    return splat(NAN);
}

/* Process 1, 2 or 4 vectors of columns. Narrow strips take several rows per iteration, so that there
 * are always four independent accumulators. */
INLINE void backpropagate_strip(simd_activation activation, const simd_activation_backward_args *args, int fuse_output,
                                ptrdiff_t column, int vector_count) {
    const ptrdiff_t row_count = args->deltas->row_count, width = args->deltas->width;
    const ptrdiff_t source_stride = args->activations->stride, target_stride = args->deltas->stride;
    const real *source = (const real *)args->activations->data + column, *output_gradients = args->output_gradients;
    real *target = (real *)args->deltas->data + column;
    vec weights[4], bias_sums[4], weight_sums[4];
    UNROLL for (int i = 0; i < 4; i++) {
        bias_sums[i] = weight_sums[i] = splat(0);
        if (fuse_output && i < vector_count) weights[i] = load((const real *)args->output_weights + column + i * LANES);
    }
    for (ptrdiff_t r = 0; r < row_count;)
        UNROLL for (int i = 0; i < 4 && r < row_count;
                    i += vector_count, r++, source += source_stride, target += target_stride) {
            const vec factor = splat(fuse_output ? output_gradients[r] : 0);
            UNROLL for (int v = 0; v < vector_count; v++) {
                const ptrdiff_t offset = v * LANES;
                if (fuse_output) weight_sums[i + v] = multiply_add(factor, load(source + offset), weight_sums[i + v]);
                vec delta = fuse_output ? factor * weights[v] : load(target + offset);
                delta = multiply_by_derivative(activation, delta, source + offset, source_stride, column + offset);
                store(target + offset, delta);
                bias_sums[i + v] += delta;
            }
        }
    if (!args->bias_gradient) return;
    UNROLL for (int i = 3; i >= vector_count; i--)
        bias_sums[i - vector_count] += bias_sums[i], weight_sums[i - vector_count] += weight_sums[i];
    UNROLL for (int v = 0; v < vector_count; v++, column += LANES) {
        const ptrdiff_t lane_count = min_size(LANES, width - column);
        store_or_add((real *)args->bias_gradient + column, bias_sums[v], lane_count, args->accumulate);
        if (fuse_output)
            store_or_add((real *)args->weight_gradient + column, weight_sums[v], lane_count, args->accumulate);
    }
}

INLINE void backpropagate_strips(simd_activation activation, const simd_activation_backward_args *args, int fuse_output) {
    const ptrdiff_t vector_count = count_vectors(args->deltas->width);
    for (ptrdiff_t v = 0; v + 4 <= vector_count; v += 4) backpropagate_strip(activation, args, fuse_output, v * LANES, 4);
    if (vector_count & 2) backpropagate_strip(activation, args, fuse_output, (vector_count & ~3) * LANES, 2);
    if (vector_count & 1) backpropagate_strip(activation, args, fuse_output, (vector_count - 1) * LANES, 1);
}

/* Call function(activation, ...) with a constant, so that each activation gets its own loop. */
#define SPECIALIZE_ACTIVATION(function, activation, ...)         \
    switch (activation) {                                        \
    case SIMD_TANH: function(SIMD_TANH, __VA_ARGS__); break;     \
    case SIMD_RELU: function(SIMD_RELU, __VA_ARGS__); break;     \
    case SIMD_SILU: function(SIMD_SILU, __VA_ARGS__); break;     \
    case SIMD_MIXED: function(SIMD_MIXED, __VA_ARGS__); break;   \
    case SIMD_SORTED: function(SIMD_SORTED, __VA_ARGS__); break; \
    }

static void activate(simd_activation activation, const simd_matrix *units) {
    SPECIALIZE_ACTIVATION(activate_rows, activation, *units)
}

static void activate_pairs(simd_activation activation, const simd_matrix *first, const simd_implicit_pairs *pairs,
                           const void *weights) {
    SPECIALIZE_ACTIVATION(dispatch_pair_rows, activation, first, pairs, weights)
}

static void backpropagate_activation(simd_activation activation, const simd_activation_backward_args *args) {
    if (args->output_gradients) {
        SPECIALIZE_ACTIVATION(backpropagate_strips, activation, args, 1)
    } else {
        SPECIALIZE_ACTIVATION(backpropagate_strips, activation, args, 0)
    }
}

INLINE void map_elements(vec (*function)(vec), const real *in, ptrdiff_t count, real *out) {
    for (ptrdiff_t i = 0; i < count; i += LANES) {
        ptrdiff_t lane_count = min_size(LANES, count - i);
        store_partial(out + i, function(load_partial(in + i, lane_count)), lane_count);
    }
}

static void map_sigmoid(const void *in, ptrdiff_t count, void *out) { map_elements(vec_sigmoid, in, count, out); }
static void map_exp(const void *in, ptrdiff_t count, void *out) { map_elements(vec_exp, in, count, out); }
