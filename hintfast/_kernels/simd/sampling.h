/* Primitives that fill a batch: random words, row gathering, uniform noise and interpolation. */

/* Word i of a stream is a hash of the key and i, so the stream does not depend on the vector length.
 * The multipliers are from Chris Wellons's hash-prospector (public domain). */
INLINE uint32_vec generate_random_words(uint64_t key, uint32_t start_index) {
    uint32_vec x = (uint32_vec){LANE_INDICES} + (start_index + (uint32_t)key);
    x = (x ^ (x >> 16)) * 0x21f0aaadu + (uint32_t)(key >> 32);
    x = (x ^ (x >> 15)) * 0x735a2d97u;
    return x ^ (x >> 15);
}

static void fill_random(uint64_t key, ptrdiff_t count, uint32_t *out) {
    for (ptrdiff_t i = 0; i < count; i += LANES) {
        uint32_vec x = generate_random_words(key, (uint32_t)i);
        memcpy(out + i, &x, sizeof x);
    }
}

static void gather_rows(const void *table, ptrdiff_t stride, ptrdiff_t element_size, const int64_t *row_indices,
                        const simd_matrix *matrix) {
    const simd_matrix out = *matrix;
    const ptrdiff_t tail_start = (count_vectors(out.width) - 1) * LANES, tail_lanes = out.width - tail_start;
    real *target = out.data;
    if (element_size != REAL_BYTES) {
        for (ptrdiff_t r = 0; r < out.row_count; r++, target += out.stride)
            for (ptrdiff_t j = 0; j < out.width; j++)
                target[j] = (real)((const BY_TYPE(double, float) *)table)[row_indices[r] * stride + j];
    } else if (out.width == 1) {
        for (ptrdiff_t r = 0; r < out.row_count; r++) target[r * out.stride] = ((const real *)table)[row_indices[r] * stride];
    } else if (!tail_start && out.stride % LANES == 0) {
        for (ptrdiff_t r = 0; r < out.row_count; r++, target += out.stride)
            store(target, load_short_row((const real *)table + row_indices[r] * stride, tail_lanes));
    } else {
        for (ptrdiff_t r = 0; r < out.row_count; r++, target += out.stride) {
            const real *source = (const real *)table + row_indices[r] * stride;
            for (ptrdiff_t j = 0; j < tail_start; j += LANES) store(target + j, load(source + j));
            store_partial(target + tail_start, load_partial(source + tail_start, tail_lanes),
                          out.stride % LANES ? tail_lanes : LANES);
        }
    }
}

/* Noise is added one vector of columns at a time, in blocks of rows that fit in the L1 cache. */
enum { NOISE_BLOCK_ROWS = 32 };

static void add_uniform_noise(uint64_t key, const simd_matrix *matrix, const void *keep, const void *low, const void *span) {
    const simd_matrix x = *matrix;
    for (ptrdiff_t start = 0; start < x.row_count; start += NOISE_BLOCK_ROWS)
        for (ptrdiff_t column = 0, end = min_size(start + NOISE_BLOCK_ROWS, x.row_count); column < x.width; column += LANES) {
            const mask keep_mask = load((const real *)keep + column) != 0;
            const vec scale = load((const real *)span + column) * (real)0x1p-32;
            const vec center = load((const real *)low + column) + load((const real *)span + column) * (real)0.5;
            real *target = get_row(&x, start) + column;
            /* One random word serves two rows: the second row uses it rotated by 16 bits. */
            for (ptrdiff_t r = start; r < end; r += 2) {
                uint32_vec words = generate_random_words(key, (uint32_t)(r * x.width + column));
                UNROLL for (int i = 0; i < 2; i++, target += x.stride, words = words << 16 | words >> 16) {
                    vec noise = multiply_add(__builtin_convertvector((int32_vec)words, vec), scale, center);
                    if (r + i < end) store(target, zero_unless(keep_mask, load(target)) + noise);
                }
            }
        }
}

static void interpolate_rows(const uint32_t *random_words, const simd_matrix *matrix, const void *other_rows,
                             const void *column_mask) {
    const simd_matrix x = *matrix;
    for (ptrdiff_t r = 0; r < x.row_count; r++) {
        const real fraction = (real)(int32_t)(random_words[r] >> 8) * (real)0x1p-24;
        for (ptrdiff_t column = 0, offset = r * x.stride; column < x.width; column += LANES, offset += LANES) {
            vec value = load((real *)x.data + offset), difference = load((const real *)other_rows + offset) - value;
            mask is_interpolated = (load((const real *)column_mask + column) > 0) & (difference == difference);
            store((real *)x.data + offset, value + zero_unless(is_interpolated, fraction * difference));
        }
    }
}
