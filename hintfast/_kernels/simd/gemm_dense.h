/* Dense GEMM microkernels, whose tiles of accumulators fill the vector registers. */

enum { DENSE_VECTORS = REGISTER_COUNT == 32 ? 4 : 3, DENSE_DEPTH = 128 };

INLINE void multiply_dense_tile(const gemm_block *block, ptrdiff_t row, int row_count, int vector_count) {
    vec sums[8 * DENSE_VECTORS];
    const real *a[3], *b = block->b; /* base-plus-stride addressing reaches three rows from one pointer */
    UNROLL for (int r = 0; r < row_count; r += 3) a[r / 3] = block->a + (row + r) * block->a_row_stride;
    UNROLL for (int r = 0; r < row_count; r++) load_accumulators(block, row + r, vector_count, sums + r * vector_count);
    ptrdiff_t remaining = block->depth;
    do {
        vec b_row[DENSE_VECTORS];
        UNROLL for (int v = 0; v < vector_count; v++) b_row[v] = load(b + v * LANES);
        UNROLL for (int r = 0; r < row_count; r++) {
            vec factor = splat(a[r / 3][r % 3 * block->a_row_stride]);
            UNROLL for (int v = 0; v < vector_count; v++)
                sums[r * vector_count + v] = multiply_add(factor, b_row[v], sums[r * vector_count + v]);
        }
        UNROLL for (int r = 0; r < row_count; r += 3) a[r / 3] = pin_to_register(a[r / 3] + block->a_depth_stride);
        b += block->b_stride;
    } while (--remaining);
    store_accumulators(block, row, row_count, vector_count, sums);
}

/* Accumulators take at most three quarters of the registers. */
#define MAX_TILE_ROWS(vector_count) \
    ((vector_count) * 8 <= REGISTER_COUNT * 3 / 4 ? 8 : REGISTER_COUNT * 3 / 4 / (vector_count))

/* Multiply tiles of row_count rows while that is the chunk size of the remaining rows. Return the next row. */
INLINE ptrdiff_t multiply_dense_tiles(const gemm_block *shared, ptrdiff_t row, int row_count, int vector_count) {
    if (vector_count > DENSE_VECTORS || row_count > MAX_TILE_ROWS(vector_count)) __builtin_unreachable();
    const gemm_block block = *shared; /* a local copy cannot alias the stores */
    do multiply_dense_tile(&block, row, row_count, vector_count), row += row_count;
    while (get_chunk_size(block.row_count - row, MAX_TILE_ROWS(vector_count)) == row_count);
    return row;
}

/* One function per tile shape. A single function would compute the addresses for all shapes on entry. */
#define EACH_TILE_HEIGHT(f, v) f(v, 1) f(v, 2) f(v, 3) f(v, 4) f(v, 5) f(v, 6) f(v, 7) f(v, 8)
#define EACH_TILE_SHAPE(f) EACH_TILE_HEIGHT(f, 1) EACH_TILE_HEIGHT(f, 2) EACH_TILE_HEIGHT(f, 3) EACH_TILE_HEIGHT(f, 4)
#define DEFINE_MICROKERNEL(vector_count, row_count)                                                        \
    static ptrdiff_t multiply_dense_##row_count##x##vector_count(const gemm_block *block, ptrdiff_t row) { \
        return multiply_dense_tiles(block, row, row_count, vector_count);                                  \
    }
#define LIST_MICROKERNEL(vector_count, row_count) \
    [vector_count - 1][row_count - 1] = multiply_dense_##row_count##x##vector_count,
EACH_TILE_SHAPE(DEFINE_MICROKERNEL)

INLINE void multiply_dense_block(const gemm_block *block, ptrdiff_t vector_count) {
    static ptrdiff_t (*const microkernels[4][8])(const gemm_block *, ptrdiff_t) = {EACH_TILE_SHAPE(LIST_MICROKERNEL)};
    static const int max_rows[] = {MAX_TILE_ROWS(1), MAX_TILE_ROWS(2), MAX_TILE_ROWS(3), MAX_TILE_ROWS(4)};
    for (ptrdiff_t row = 0; row < block->row_count;)
        row = microkernels[vector_count - 1][get_chunk_size(block->row_count - row, max_rows[vector_count - 1]) - 1](block, row);
}
