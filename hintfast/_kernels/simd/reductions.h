/* Matrix-vector products, sums and axpy. */

/* One stage of a pairwise reduction. The stages are separate calls because, in a loop over them,
 * GCC spills the sums to memory. */
INLINE void reduce_stage(vec *sums, int block_lanes) {
    UNROLL for (int r = 0; r + block_lanes < LANES; r += 2 * block_lanes)
        sums[r] = add_adjacent_blocks(sums[r], sums[r + block_lanes], block_lanes);
}

/* Lane r of the result is dot(a[r], weights), for row_count <= LANES rows of vector_count vectors. */
INLINE vec compute_row_dots(const real *a, ptrdiff_t stride, ptrdiff_t row_count, ptrdiff_t width, const real *weights,
                            ptrdiff_t vector_count) {
    const ptrdiff_t tail_start = (vector_count - 1) * LANES, tail_lanes = width - tail_start;
    vec sums[LANES], factor = load_partial(weights + tail_start, tail_lanes);
    const real *row = a + tail_start;
    UNROLL for (int r = 0; r < LANES; r++, row = pin_to_register(row + stride))
        sums[r] = r < row_count ? load_partial(row, tail_lanes) * factor : splat(0);
    for (ptrdiff_t k = 0; k < tail_start; k += LANES) {
        factor = load(weights + k);
        row = a + k;
        UNROLL for (int r = 0; r < LANES; r++, row = pin_to_register(row + stride))
            if (r < row_count) sums[r] = multiply_add(load(row), factor, sums[r]);
    }
    /* Every row is reduced in the same order, so the result does not depend on its lane. */
    reduce_stage(sums, 1), reduce_stage(sums, 2), reduce_stage(sums, 4), reduce_stage(sums, 8);
    return sums[0];
}

INLINE void gemv_tile(const simd_matrix *a, ptrdiff_t start_row, ptrdiff_t row_count, const real *weights,
                      const real *addend, ptrdiff_t addend_stride, real *out, ptrdiff_t vector_count) {
    const vec sums = compute_row_dots(get_row(a, start_row), a->stride, row_count, a->width, weights, vector_count);
    store_partial(out + start_row, sums + (addend_stride ? load_partial(addend + start_row, row_count) : splat(*addend)),
                  row_count);
}

INLINE void gemv_rows(simd_matrix a, const real *weights, const real *addend, ptrdiff_t addend_stride, real *out,
                      ptrdiff_t vector_count) {
    ptrdiff_t r = 0;
    for (; r + LANES <= a.row_count; r += LANES) gemv_tile(&a, r, LANES, weights, addend, addend_stride, out, vector_count);
    if (a.row_count - r == 1) gemv_tile(&a, r, 1, weights, addend, addend_stride, out, vector_count);
    else if (r < a.row_count) gemv_tile(&a, r, a.row_count - r, weights, addend, addend_stride, out, vector_count);
}

static void gemv(const simd_matrix *a, const void *weights, const void *addend, ptrdiff_t addend_stride, void *out) {
    SPECIALIZE_VECTOR_COUNT(gemv_rows, a->width, *a, weights, addend, addend_stride, out);
}

/* Sum one vector of columns over all rows. */
INLINE vec sum_columns(const simd_matrix *a, ptrdiff_t column, const real *weights) {
    vec sums[8] = {{0}};
    const real *row = get_row(a, 0) + column;
    ptrdiff_t r = 0;
    for (; r + 8 <= a->row_count; r += 8)
        UNROLL for (int i = 0; i < 8; i++, row += a->stride)
            sums[i] = weights ? multiply_add(splat(weights[r + i]), load(row), sums[i]) : sums[i] + load(row);
    for (; r < a->row_count; r++, row += a->stride) sums[0] += weights ? weights[r] * load(row) : load(row);
    return ((sums[0] + sums[1]) + (sums[2] + sums[3])) + ((sums[4] + sums[5]) + (sums[6] + sums[7]));
}

static void sum_rows(const simd_matrix *matrix, const void *weights, int accumulate, void *out) {
    const simd_matrix a = *matrix;
    for (ptrdiff_t column = 0; column < a.width; column += LANES) {
        vec total = weights ? sum_columns(&a, column, weights) : sum_columns(&a, column, NULL);
        store_or_add((real *)out + column, total, min_size(LANES, a.width - column), accumulate);
    }
}

INLINE real map_and_sum(vec (*function)(vec), const real *x, ptrdiff_t count) {
    vec sums[4] = {{0}};
    ptrdiff_t i = 0;
    for (; i + 4 * LANES <= count; i += 4 * LANES)
        UNROLL for (int v = 0; v < 4; v++) sums[v] += function(load(x + i + v * LANES));
    for (; i < count; i += LANES) sums[0] += function(load_partial(x + i, min_size(LANES, count - i)));
    return sum_lanes((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

INLINE vec vec_identity(vec x) { return x; }
INLINE vec zero_if_finite(vec x) { return x - x; }

static double sum(const void *values, ptrdiff_t count) { return map_and_sum(vec_identity, values, count); }
static double sum_absolute(const void *values, ptrdiff_t count) { return map_and_sum(vec_abs, values, count); }
static int is_finite(const void *values, ptrdiff_t count) { return map_and_sum(zero_if_finite, values, count) == 0; }

static void add_pair_gradient(const simd_implicit_pairs *pairs, const simd_matrix *deltas, void *weight_gradient) {
    const int32_t *weight_rows = pairs->weight_rows;
    for (ptrdiff_t start = 0, end; start < deltas->row_count; start = end) {
        /* Consecutive pairs with the same weight row are summed in registers. */
        for (end = start + 1; end < deltas->row_count && weight_rows[end] == weight_rows[start];) end++;
        const simd_matrix rows = {get_row(deltas, start), end - start, deltas->width, deltas->stride};
        sum_rows(&rows, (const real *)pairs->coefficients + start, 1, (real *)weight_gradient + weight_rows[start] * rows.width);
    }
}

static void axpy(void *y, double alpha, const void *x, ptrdiff_t count) {
    for (ptrdiff_t i = 0; i < count; i += LANES)
        store((real *)y + i, multiply_add(splat(alpha), load((const real *)x + i), load((real *)y + i)));
}
