/* GEMM for a c that is narrower than one vector, vectorized along the depth. */

enum { NARROW_DEPTH = PANEL_ELEMENTS / LANES };

/* Point block->b at a panel that has one row per column of c. */
INLINE void select_transposed_panel(const simd_gemm_args *args, ptrdiff_t k, real *panel, gemm_block *block) {
    if (args->b_is_transposed) {
        block->b = (const real *)args->b + k;
        return;
    }
    pack_transposed_panel((const real *)args->b + k * args->b_stride, args->b_stride, args->c.width, block->depth, panel);
    block->b = panel, block->b_stride = count_vectors(block->depth) * LANES;
}

INLINE void multiply_narrow_tile(const gemm_block *block, ptrdiff_t start_row, ptrdiff_t row_count, ptrdiff_t width) {
    vec square[LANES];
    UNROLL for (int j = 0; j < LANES; j++) square[j] = splat(0);
    for (ptrdiff_t j = 0; j < width; j++)
        square[j] = compute_row_dots(block->a + start_row * block->a_row_stride, block->a_row_stride, row_count,
                                     block->depth, block->b + j * block->b_stride, count_vectors(block->depth));
    transpose_square(square);
    UNROLL for (int r = 0; r < LANES; r++)
        if (r < row_count) {
            vec sum;
            load_accumulators(block, start_row + r, 1, &sum);
            sum += square[r];
            store_accumulators(block, start_row + r, 1, 1, &sum);
        }
}

static void multiply_narrow_block(const gemm_block *shared, ptrdiff_t width) {
    const gemm_block block = *shared; /* a local copy cannot alias the stores */
    ptrdiff_t row = 0;
    for (; row + LANES <= block.row_count; row += LANES) multiply_narrow_tile(&block, row, LANES, width);
    if (row < block.row_count) multiply_narrow_tile(&block, row, block.row_count - row, width);
}
