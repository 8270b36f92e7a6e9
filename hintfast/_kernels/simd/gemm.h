/* The GEMM driver: selection of the dense, sparse or narrow variant, and the loop over the panels. */

enum { MIN_ROWS_TO_PACK = 24 };

/* Skipping zeros gives a bitwise identical result, so a sample of 8 rows may decide. The sparse variant
 * loads one vector per multiply-add, and is faster only if fewer than 5/8 of the entries are nonzero. */
static int should_use_sparse(const simd_gemm_args *args) {
    const ptrdiff_t vector_count = count_vectors(args->c.width);
    if (vector_count < 3 || args->c.row_count < MIN_ROWS_TO_PACK || args->depth < 16) return 0;
    const int is_row_major = args->a_depth_stride == 1;
    const ptrdiff_t stride = is_row_major ? args->a_row_stride : args->a_depth_stride;
    const ptrdiff_t length = (is_row_major ? args->depth : args->c.row_count) / LANES * LANES;
    ptrdiff_t nonzero_count = 0;
    for (ptrdiff_t r = 0; r < 8; r++)
        for (ptrdiff_t k = 0; k < length; k += LANES)
            nonzero_count += __builtin_popcountll(get_nonzero_bits(load((const real *)args->a + r * stride + k)));
    return nonzero_count < length * 5;
}

/* Packing avoids unaligned loads, and the cache-set conflicts of a stride that is an even number of cache lines. */
INLINE int should_pack(const simd_gemm_args *args, ptrdiff_t vector_count) {
    const size_t stride_bytes = (size_t)args->b_stride * REAL_BYTES;
    if (args->c.row_count < MIN_ROWS_TO_PACK) return 0;
    if (((uintptr_t)args->b | stride_bytes) % VECTOR_BYTES) return 1;
    return args->b_stride != vector_count * LANES && stride_bytes % (2 * SIMD_CACHE_LINE) == 0 &&
           args->depth * args->b_stride > PANEL_ELEMENTS / 2;
}

/* The narrow variant has another summation order, so this choice must not depend on the row count. */
INLINE int should_use_narrow(const simd_gemm_args *args) {
    return args->c.width < LANES && args->a_depth_stride == 1 &&
           args->c.width * (count_vectors(args->depth) + 4) + 6 < args->depth;
}

static void gemm(const simd_gemm_args *args) {
    _Alignas(SIMD_CACHE_LINE) real panel[PANEL_ELEMENTS];
    const int use_narrow = should_use_narrow(args), use_sparse = args->a_is_sparse && should_use_sparse(args);
    const ptrdiff_t max_depth = use_narrow ? NARROW_DEPTH : use_sparse ? SPARSE_DEPTH : DENSE_DEPTH;
    gemm_block block = make_block(args);
    for (ptrdiff_t column = 0, vector_count; column < args->c.width; column += vector_count * LANES) {
        vector_count = get_chunk_size(count_vectors(args->c.width - column), use_sparse ? MAX_PANEL_VECTORS : DENSE_VECTORS);
        block.c = (real *)args->c.data + column;
        block.tail_lanes = args->c.stride % LANES ? min_size(LANES, args->c.width - column - (vector_count - 1) * LANES) : LANES;
        block.addend = args->addend ? (const real *)args->addend + column : zero_addend;
        block.addend_stride = args->addend ? args->addend_stride : 0;
        for (ptrdiff_t k = 0; k < args->depth; k += max_depth) {
            block.a = (const real *)args->a + k * args->a_depth_stride;
            block.depth = min_size(max_depth, args->depth - k);
            block.apply_relu = args->apply_relu && k + max_depth >= args->depth;
            if (use_narrow) {
                select_transposed_panel(args, k, panel, &block);
                multiply_narrow_block(&block, args->c.width);
            } else {
                select_panel(args, k, column, vector_count, should_pack(args, vector_count), panel, &block);
                if (use_sparse) sparse_kernels[vector_count](&block);
                else multiply_dense_block(&block, vector_count);
            }
            block.addend = block.c, block.addend_stride = block.c_stride;
        }
    }
}
