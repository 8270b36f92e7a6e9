/* Blocking and packing shared by the GEMM variants. A panel is a block of b that fits in the L1 cache. */

enum { PANEL_ELEMENTS = 32768 / REAL_BYTES, MAX_PANEL_VECTORS = 8 };

/* A GEMM restricted to one panel. Only tail_lanes lanes of the last vector of each row are stored. */
typedef struct {
    const real *a, *b, *addend;
    real *c;
    ptrdiff_t apply_relu, row_count, depth, tail_lanes, a_row_stride, a_depth_stride, b_stride, addend_stride, c_stride;
} gemm_block;

static const real zero_addend[MAX_PANEL_VECTORS * LANES];

/* Return the size of the next chunk. The last two chunks split the remainder evenly, so that neither is small. */
INLINE ptrdiff_t get_chunk_size(ptrdiff_t remaining, ptrdiff_t max_size) {
    return remaining <= max_size ? remaining : remaining < 2 * max_size ? (remaining + 1) / 2 : max_size;
}

INLINE void load_accumulators(const gemm_block *block, ptrdiff_t row, int vector_count, vec *sums) {
    UNROLL for (int v = 0; v < vector_count; v++) sums[v] = load(block->addend + row * block->addend_stride + v * LANES);
}

INLINE void store_accumulators(const gemm_block *block, ptrdiff_t row, int row_count, int vector_count, vec *sums) {
    real *c = block->c + row * block->c_stride;
    if (block->apply_relu)
        UNROLL for (int r = 0; r < row_count; r++)
            UNROLL for (int v = 0; v < vector_count; v++)
                sums[r * vector_count + v] = vec_max(sums[r * vector_count + v], splat(0));
    if (block->tail_lanes == LANES) {
        UNROLL for (int r = 0; r < row_count; r++, c += block->c_stride)
            UNROLL for (int v = 0; v < vector_count; v++) store(c + v * LANES, sums[r * vector_count + v]);
        return;
    }
    UNROLL for (int r = 0; r < row_count; r++, c += block->c_stride, sums += vector_count) {
        UNROLL for (int v = 0; v < vector_count - 1; v++) store(c + v * LANES, sums[v]);
        store_partial(c + (vector_count - 1) * LANES, sums[vector_count - 1], block->tail_lanes);
    }
}

static void pack_panel(const real *b, ptrdiff_t stride, ptrdiff_t depth, ptrdiff_t vector_count, real *panel) {
    for (ptrdiff_t k = 0; k < depth; k++, b += stride, panel += vector_count * LANES)
        UNROLL for (int v = 0; v < MAX_PANEL_VECTORS; v++)
            if (v < vector_count) store(panel + v * LANES, load(b + v * LANES));
}

/* Load column i of the next row_count rows into square[i]. Lanes past row_count are 0. */
INLINE void load_transposed(const real *source, ptrdiff_t stride, ptrdiff_t row_count, vec *square) {
    if (row_count >= LANES) {
        UNROLL for (int i = 0; i < LANES; i++, source += stride) square[i] = load(source);
    } else {
        UNROLL for (int i = 0; i < LANES; i++, source += stride) square[i] = i < row_count ? load(source) : splat(0);
    }
    transpose_square(square);
}

static void pack_transposed_panel(const real *b, ptrdiff_t stride, ptrdiff_t depth, ptrdiff_t width, real *panel) {
    const ptrdiff_t panel_stride = count_vectors(width) * LANES;
    for (ptrdiff_t column = 0; column < width; column += LANES)
        for (ptrdiff_t k = 0; k < depth; k += LANES) {
            vec square[LANES];
            load_transposed(b + column * stride + k, stride, width - column, square);
            real *target = panel + k * panel_stride + column;
            UNROLL for (int i = 0; i < LANES; i++, target += panel_stride) store(target, square[i]);
        }
}

static void transpose(const simd_matrix *matrix, int accumulate, void *out) {
    const simd_matrix a = *matrix;
    for (ptrdiff_t column = 0; column < a.width; column += LANES)
        for (ptrdiff_t row = 0; row < a.row_count; row += LANES) {
            vec square[LANES];
            const ptrdiff_t row_count = min_size(LANES, a.row_count - row);
            load_transposed(get_row(&a, row) + column, a.stride, row_count, square);
            real *target = (real *)out + column * a.row_count + row;
            UNROLL for (int i = 0; i < LANES; i++, target += a.row_count)
                if (column + i < a.width) store_or_add(target, square[i], row_count, accumulate);
        }
}

/* Return the block that covers the whole GEMM, with an addend of zeros. */
INLINE gemm_block make_block(const simd_gemm_args *args) {
    return (gemm_block){
        .a = args->a, .b = args->b, .addend = zero_addend, .c = args->c.data, .row_count = args->c.row_count,
        .depth = args->depth, .tail_lanes = LANES, .a_row_stride = args->a_row_stride,
        .a_depth_stride = args->a_depth_stride, .b_stride = args->b_stride, .c_stride = args->c.stride};
}

/* Point block->b at the panel of b that starts at row k and `column`: in place, or packed into `panel`. */
INLINE void select_panel(const simd_gemm_args *args, ptrdiff_t k, ptrdiff_t column, ptrdiff_t vector_count, int pack,
                         real *panel, gemm_block *block) {
    const real *b = args->b;
    block->b = panel, block->b_stride = vector_count * LANES;
    if (args->b_is_transposed)
        pack_transposed_panel(b + column * args->b_stride + k, args->b_stride, block->depth,
                              min_size(block->b_stride, args->c.width - column), panel);
    else if (pack)
        pack_panel(b + k * args->b_stride + column, args->b_stride, block->depth, vector_count, panel);
    else
        block->b = b + k * args->b_stride + column, block->b_stride = args->b_stride;
}
