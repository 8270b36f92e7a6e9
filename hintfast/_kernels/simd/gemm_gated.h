/* GEMM for an a that is a binary mask times a rank-one matrix, by the Method of Four Russians
 * (Arlazarov, Dinic, Kronrod and Faradzev, 1970). The 16 subset sums of every four rows of b are
 * tabulated, so that one addition replaces four multiply-adds. */

enum {
    GATED_VECTORS = 4,
    SUBSET_TABLE_COUNT = 8,
    SUBSET_DEPTH = 4 * SUBSET_TABLE_COUNT, /* rows of b that are tabulated at a time */
    GATED_ROWS = 512,                      /* rows of a whose bitmasks are stored at a time */
    GATED_DEPTH = 256,                     /* columns of a whose bitmasks are stored at a time */
};

INLINE void build_subset_tables(const gemm_block *block, const real *depth_factors, int vector_count, vec *table) {
    for (ptrdiff_t start = 0; start < block->depth; start += 4, table += 16 * GATED_VECTORS)
        UNROLL for (int v = 0; v < vector_count; v++) {
            vec sums[16];
            table[v] = splat(0);
            UNROLL for (int bit = 0; bit < 4; bit++) {
                const ptrdiff_t k = min_size(start + bit, block->depth - 1); /* mask bits past the depth are 0 */
                const vec term = depth_factors[k] * load(block->b + k * block->b_stride + v * LANES);
                UNROLL for (int i = 0; i < 1 << bit; i++)
                    table[(1 << bit | i) * GATED_VECTORS + v] = sums[1 << bit | i] = i ? sums[i] + term : term;
            }
        }
}

INLINE void add_subset_sums(const gemm_block *block, const uint64_t *bitmasks, int shift, const real *row_factors,
                            int vector_count, const vec *tables, ptrdiff_t depth) {
    for (ptrdiff_t row = 0; row < block->row_count; row++) {
        const uint64_t bits = bitmasks[row] >> shift;
        vec sums[GATED_VECTORS];
        load_accumulators(block, row, vector_count, sums);
        UNROLL for (int t = 0; t < SUBSET_TABLE_COUNT; t++) {
            if (4 * t >= depth) break;
            const real *entry = pin_to_register((const real *)(tables + (bits >> 4 * t & 15) * GATED_VECTORS));
            UNROLL for (int v = 0; v < vector_count; v++) sums[v] += load(entry + (t * 16 * GATED_VECTORS + v) * LANES);
        }
        if (row_factors) UNROLL for (int v = 0; v < vector_count; v++) sums[v] *= row_factors[row];
        UNROLL for (int v = 0; v < vector_count; v++) store(block->c + row * block->c_stride + v * LANES, sums[v]);
    }
}

/* row_factors is NULL except in the last block along the depth. */
static void multiply_gated_block(const gemm_block *shared, const uint64_t *bitmasks, int shift, const real *row_factors,
                                 const real *depth_factors, ptrdiff_t vector_count) {
    const gemm_block block = *shared; /* a local copy cannot alias the stores */
    vec tables[SUBSET_TABLE_COUNT * 16 * GATED_VECTORS];
    UNROLL for (int constant_count = GATED_VECTORS; constant_count; constant_count--) {
        if (vector_count != constant_count) continue;
        build_subset_tables(&block, depth_factors, constant_count, tables);
        if (block.depth == SUBSET_DEPTH)
            add_subset_sums(&block, bitmasks, shift, row_factors, constant_count, tables, SUBSET_DEPTH);
        else
            add_subset_sums(&block, bitmasks, shift, row_factors, constant_count, tables, block.depth);
    }
}

/* Compute block.row_count rows of c from `row` on, over the depth range [start, end). */
INLINE void multiply_gated_range(const simd_gemm_args *args, gemm_block block, ptrdiff_t row, ptrdiff_t start,
                                 ptrdiff_t end, const real *row_factors, const real *depth_factors) {
    _Alignas(SIMD_CACHE_LINE) real panel[SUBSET_DEPTH * GATED_VECTORS * LANES];
    uint64_t bitmasks[GATED_DEPTH / 64][GATED_ROWS];
    for (ptrdiff_t k = start; k < end; k += 64) {
        block.a = (const real *)args->a + row * block.a_row_stride + k * block.a_depth_stride;
        block.depth = min_size(64, end - k);
        for (ptrdiff_t r = 0; r < block.row_count; r += LANES)
            find_nonzeros(&block, r, min_size(LANES, block.row_count - r), bitmasks[(k - start) / 64] + r);
    }
    for (ptrdiff_t column = 0, vector_count; column < args->c.width; column += vector_count * LANES) {
        vector_count = get_chunk_size(count_vectors(args->c.width - column), GATED_VECTORS);
        block.c = get_row(&args->c, row) + column;
        for (ptrdiff_t k = start; k < end; k += SUBSET_DEPTH) {
            block.depth = min_size(SUBSET_DEPTH, end - k);
            block.addend = k ? block.c : zero_addend, block.addend_stride = k ? block.c_stride : 0;
            select_panel(args, k, column, vector_count, 0, panel, &block);
            multiply_gated_block(&block, bitmasks[(k - start) / 64], k % 64,
                                 k + block.depth == args->depth ? row_factors + row : NULL, depth_factors + k, vector_count);
        }
    }
}

static void gated_gemm(const simd_gemm_args *args, const void *row_factors, const void *depth_factors) {
    gemm_block block = make_block(args);
    for (ptrdiff_t row = 0; row < args->c.row_count; row += block.row_count) {
        block.row_count = get_chunk_size(args->c.row_count - row, GATED_ROWS);
        for (ptrdiff_t k = 0; k < args->depth; k += GATED_DEPTH)
            multiply_gated_range(args, block, row, k, min_size(k + GATED_DEPTH, args->depth), row_factors, depth_factors);
    }
}
