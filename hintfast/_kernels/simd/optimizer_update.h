/* The parameter update of one optimizer step. */

INLINE vec load_lanes(const void *array, ptrdiff_t i, ptrdiff_t lane_count) {
    return lane_count == LANES ? load((const real *)array + i) : load_partial((const real *)array + i, lane_count);
}

INLINE void store_lanes(void *array, ptrdiff_t i, vec x, ptrdiff_t lane_count) {
    if (lane_count == LANES) store((real *)array + i, x);
    else store_partial((real *)array + i, x, lane_count);
}

/* Update the moments, and return the step direction. It is non-finite wherever a moment is. */
INLINE vec compute_direction(const simd_update_args *args, int method, ptrdiff_t i, ptrdiff_t lane_count) {
    if (method == SIMD_CUSTOM_OPTIMIZER)
        return load_lanes(args->parameters, i, lane_count) - load_lanes(args->first_moment, i, lane_count);
    vec gradient = load_lanes(args->gradient, i, lane_count);
    vec increment = method == SIMD_ADAM ? (real)(1 - args->beta1) * gradient : gradient;
    vec first_moment = multiply_add(splat(args->beta1), load_lanes(args->first_moment, i, lane_count), increment);
    store_lanes(args->first_moment, i, first_moment, lane_count);
    if (method != SIMD_ADAM) return first_moment;
    vec second_moment = multiply_add(splat(args->beta2), load_lanes(args->second_moment, i, lane_count),
                                     (real)(1 - args->beta2) * gradient * gradient);
    store_lanes(args->second_moment, i, second_moment, lane_count);
    return (first_moment + (second_moment - second_moment)) / (vec_sqrt(second_moment) + (real)args->epsilon);
}

/* Return the lanes whose parameters would become non-finite. Those stay unchanged. */
INLINE mask apply_direction(const simd_update_args *args, vec direction, int is_constrained, ptrdiff_t i,
                            ptrdiff_t lane_count) {
    const vec previous = load_lanes(args->parameters, i, lane_count);
    vec step = multiply_add(splat(args->weight_decay), previous, (real)args->learning_rate * direction);
    if (is_constrained) step *= load_lanes(args->rate_scales, i, lane_count);
    vec updated = previous - step;
    const mask finite = vec_abs(updated) < INFINITY;
    if (is_constrained) updated = zero_unless(updated * load_lanes(args->sign_constraints, i, lane_count) >= 0, updated);
    store_lanes(args->parameters, i, select_lanes(finite, updated, previous), lane_count);
    return ~finite;
}

/* Software pipelining: directions are computed ahead, to hide the latency of square roots and divisions. */
INLINE int update_range(const simd_update_args *shared, int method, int is_constrained, ptrdiff_t start, ptrdiff_t end) {
    enum { PIPELINE_DEPTH = 8 };
    const simd_update_args args = *shared; /* a local copy cannot alias the stores */
    const ptrdiff_t vector_count = (end - start) / LANES, tail_start = start + vector_count * LANES;
    vec directions[PIPELINE_DEPTH];
    mask non_finite = {0};
    if (tail_start < end)
        non_finite = apply_direction(&args, compute_direction(&args, method, tail_start, end - tail_start), is_constrained,
                                     tail_start, end - tail_start);
    for (ptrdiff_t v = 0; v < vector_count + PIPELINE_DEPTH; v++) {
        vec *direction = &directions[(size_t)v % PIPELINE_DEPTH];
        if (v >= PIPELINE_DEPTH)
            non_finite |= apply_direction(&args, *direction, is_constrained, start + (v - PIPELINE_DEPTH) * LANES, LANES);
        if (v < vector_count) *direction = compute_direction(&args, method, start + v * LANES, LANES);
    }
    return !get_nonzero_bits((vec)non_finite);
}

static int update_parameters(const simd_update_args *args, ptrdiff_t start, ptrdiff_t end) {
    if (args->method != SIMD_ADAM) return update_range(args, args->method, args->rate_scales != NULL, start, end);
    return args->rate_scales ? update_range(args, SIMD_ADAM, 1, start, end) : update_range(args, SIMD_ADAM, 0, start, end);
}
