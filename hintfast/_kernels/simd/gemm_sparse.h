/* GEMM that skips the zeros in a, such as those of a ReLU layer. */

enum {
    MAX_PAIRED_VECTORS = 5, /* rows of up to this many vectors are processed two at a time */
    SPARSE_DEPTH = 64,      /* the bits of one uint64_t */
};

/* Set bit k of bitmasks[r] if a[row + r][k] is nonzero, for r < row_count <= LANES. */
INLINE void find_nonzeros(const gemm_block *block, ptrdiff_t row, ptrdiff_t row_count, uint64_t *bitmasks) {
    const real *a = block->a + row * block->a_row_stride;
    if (block->a_depth_stride == 1) {
        for (ptrdiff_t r = 0; r < row_count; r++, a += block->a_row_stride) {
            uint64_t bits = 0;
            UNROLL for (int k = 0; k < 64; k += LANES) {
                if (k >= block->depth) break;
                bits |= get_nonzero_bits(load(a + k)) << k;
            }
            bitmasks[r] = bits & (~(uint64_t)0 >> (64 - block->depth));
        }
        return;
    }
    mask halves[2] = {{0}, {0}};
    for (int half = 0; half < 2; half++)
        for (ptrdiff_t k = min_size(block->depth, 32 * half + 32) - 1; k >= 32 * half; k--)
            halves[half] = (halves[half] << 1) - (load(a + k * block->a_depth_stride) != 0);
    UNROLL for (int r = 0; r < LANES; r++) bitmasks[r] = (uint32_t)halves[0][r] | (uint64_t)halves[1][r] << 32;
}

/* sums += a[k] * b[k], where k is the lowest set bit. */
INLINE void add_sparse_term(const gemm_block *block, const real *a, uint64_t bits, int vector_count, vec *sums) {
    size_t k = (size_t)__builtin_ctzll(bits);
    const real *b = pin_to_register(block->b + k * block->b_stride);
    vec factor = splat(a[k * block->a_depth_stride]);
    UNROLL for (int v = 0; v < vector_count; v++) sums[v] = multiply_add(factor, load(b + v * LANES), sums[v]);
}

INLINE void multiply_sparse_row(const gemm_block *block, ptrdiff_t row, uint64_t bits, int vector_count) {
    vec sums[MAX_PANEL_VECTORS];
    load_accumulators(block, row, vector_count, sums);
    for (; bits; bits &= bits - 1) add_sparse_term(block, block->a + row * block->a_row_stride, bits, vector_count, sums);
    store_accumulators(block, row, 1, vector_count, sums);
}

/* One narrow row has too few accumulators to hide the FMA latency, so two are interleaved. The row
 * with fewer nonzeros also multiplies some zeros, so that both have the same number of terms. */
INLINE void multiply_sparse_pair(const gemm_block *block, ptrdiff_t row, const uint64_t *bitmasks, int vector_count) {
    vec sums[2][MAX_PANEL_VECTORS];
    const int difference = __builtin_popcountll(bitmasks[0]) - __builtin_popcountll(bitmasks[1]);
    uint64_t remaining[2] = {set_lowest_clear_bits(bitmasks[0], difference < 0 ? -difference : 0),
                             set_lowest_clear_bits(bitmasks[1], difference > 0 ? difference : 0)};
    UNROLL for (int r = 0; r < 2; r++) load_accumulators(block, row + r, vector_count, sums[r]);
    while (remaining[0])
        UNROLL for (int r = 0; r < 2; r++) {
            add_sparse_term(block, block->a + (row + r) * block->a_row_stride, remaining[r], vector_count, sums[r]);
            remaining[r] &= remaining[r] - 1;
        }
    UNROLL for (int r = 0; r < 2; r++) store_accumulators(block, row + r, 1, vector_count, sums[r]);
}

INLINE void multiply_sparse_block(const gemm_block *shared, int vector_count) {
    const gemm_block block = *shared; /* a local copy cannot alias the stores */
    for (ptrdiff_t start_row = 0; start_row < block.row_count; start_row += LANES) {
        uint64_t bitmasks[LANES];
        ptrdiff_t row_count = min_size(LANES, block.row_count - start_row), r = 0;
        find_nonzeros(&block, start_row, row_count, bitmasks);
        if (vector_count <= MAX_PAIRED_VECTORS)
            for (; r + 1 < row_count; r += 2) multiply_sparse_pair(&block, start_row + r, bitmasks + r, vector_count);
        for (; r < row_count; r++) multiply_sparse_row(&block, start_row + r, bitmasks[r], vector_count);
    }
}

#define DEFINE_SPARSE_KERNEL(vector_count) \
    static void multiply_sparse_##vector_count(const gemm_block *block) { multiply_sparse_block(block, vector_count); }
DEFINE_SPARSE_KERNEL(3) DEFINE_SPARSE_KERNEL(4) DEFINE_SPARSE_KERNEL(5)
DEFINE_SPARSE_KERNEL(6) DEFINE_SPARSE_KERNEL(7) DEFINE_SPARSE_KERNEL(8)

/* Indexed by the vector count. */
static void (*const sparse_kernels[])(const gemm_block *) = {
    [3] = multiply_sparse_3, multiply_sparse_4, multiply_sparse_5, multiply_sparse_6, multiply_sparse_7, multiply_sparse_8};
