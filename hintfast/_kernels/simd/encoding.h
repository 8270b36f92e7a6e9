/* Encoding of raw columns as dense features and lookup-table indices. Each lane processes one row. */
#if REAL_BYTES == 8

/* Arguments for EACH_LANE. They read the local variables `rows` and `indices`. */
#define LOAD_COLUMN(i, column) rows[i][column]
#define GATHER(i, array) (array)[indices[i]]

INLINE void store_column(char *const *rows, ptrdiff_t column, ptrdiff_t element_size, vec x) {
    const float_vec as_float = __builtin_convertvector(x, float_vec);
    UNROLL for (int i = 0; i < LANES; i++)
        if (element_size == REAL_BYTES) ((double *)rows[i])[column] = x[i];
        else ((float *)rows[i])[column] = as_float[i];
}

/* Adding and subtracting 2^52 rounds to an integer, and larger values are integers already. */
INLINE vec vec_floor(vec x) {
    const vec shift = select_lanes(x < 0, splat(-0x1p52), splat(0x1p52));
    const vec nearest = select_lanes(vec_abs(x) < 0x1p52, (x + shift) - shift, x);
    return nearest - zero_unless(nearest > x, splat(1));
}

/* u lies in [low, high] or is NaN, which selects the entry at low. */
INLINE vec gather_embedding(const simd_encoding *encoding, ptrdiff_t f, vec u) {
    const int32_vec indices = __builtin_convertvector(select_lanes(u == u, u, splat(encoding->low[f])), int32_vec);
    return (vec){EACH_LANE(GATHER, encoding->embedding_values + encoding->embedding_offsets[f])};
}

INLINE vec compute_dense_feature(const simd_encoding *encoding, ptrdiff_t f, int is_one_hot, vec x) {
    vec u = (x - encoding->origin[f]) * encoding->slope[f];
    u = vec_min(vec_max(u, splat(encoding->low[f])), splat(encoding->high[f]));
    if (simd_is_embedding(encoding, f)) u = gather_embedding(encoding, f, u);
    else if (is_one_hot) u = zero_unless(vec_floor(x) == encoding->origin[f], splat(1));
    else if (encoding->softness[f] != 0) u /= multiply_add(splat(encoding->softness[f]), vec_abs(u), splat(1));
    return select_lanes(x == x, u, splat(encoding->missing[f]));
}

/* Set the table row of each x, and return the interpolation fraction towards the next row. Missing
 * values and unknown categories get row 0, which is all zeros. */
INLINE vec find_table_rows(const simd_encoding *encoding, const simd_segment *segment, vec x, mask *table_rows) {
    const ptrdiff_t start = segment->start_feature;
    if (segment->kind == SIMD_ONE_HOT_TABLE) {
        x = vec_floor(x);
        const vec relative = x - encoding->origin[start];
        const vec in_range = zero_unless((relative >= 0) & (relative < segment->feature_count), relative);
        const int32_vec category = __builtin_convertvector(in_range, int32_vec);
        const mask is_known = __builtin_convertvector(category, vec) + encoding->origin[start] == x;
        *table_rows = is_known & (__builtin_convertvector(category, mask) + segment->offset);
        return zero_unless(is_known, splat(1));
    }
    mask indices = (mask){0} + start; /* of the last ramp that starts at or below x; a true comparison is -1 */
    for (ptrdiff_t f = start + 1; f < segment->start_feature + segment->feature_count; f++)
        indices -= x >= encoding->ramp_start[f];
    const vec origin = {EACH_LANE(GATHER, encoding->origin)}, slope = {EACH_LANE(GATHER, encoding->slope)};
    const vec low = {EACH_LANE(GATHER, encoding->low)};
    *table_rows = (x == x) & (indices + (segment->offset - segment->start_feature));
    return zero_unless(x == x, vec_min(vec_max((x - origin) * slope - low, splat(0)), splat(1)));
}

/* Lanes past the last row repeat that row. */
INLINE void encode_rows(const simd_encoding *encoding, simd_matrix raw, simd_matrix out, ptrdiff_t element_size) {
    for (ptrdiff_t r = 0; r < raw.row_count; r += LANES) {
        const real *rows[LANES];
        char *out_rows[LANES];
        UNROLL for (int i = 0; i < LANES; i++) {
            rows[i] = get_row(&raw, min_size(r + i, raw.row_count - 1));
            out_rows[i] = (char *)out.data + min_size(r + i, raw.row_count - 1) * out.stride * element_size;
        }
        ptrdiff_t index_column = out.width;
        for (const simd_segment *segment = encoding->segments; segment < encoding->segments + encoding->segment_count;
             segment++) {
            const vec x = {EACH_LANE(LOAD_COLUMN, segment->column)};
            if (segment->kind == SIMD_DENSE_FEATURE) {
                store_column(out_rows, segment->offset, element_size,
                             compute_dense_feature(encoding, segment->start_feature, encoding->is_one_hot[segment->column], x));
                continue;
            }
            mask table_rows;
            store_column(out_rows, index_column + 1, element_size, find_table_rows(encoding, segment, x, &table_rows));
            UNROLL for (int i = 0; i < LANES; i++)
                memcpy(out_rows[i] + index_column * element_size, &(int32_t){(int32_t)table_rows[i]}, sizeof(int32_t));
            index_column += 2;
        }
    }
}

static void encode(const simd_encoding *shared, const simd_matrix *raw, const simd_matrix *out, ptrdiff_t element_size) {
    const simd_encoding encoding = *shared; /* a local copy cannot alias the stores */
    if (element_size == REAL_BYTES) encode_rows(&encoding, *raw, *out, REAL_BYTES);
    else encode_rows(&encoding, *raw, *out, sizeof(float));
}

#endif
