/* The forward and backward pass of a layer over its piecewise-linear lookup tables. */

INLINE int32_t load_table_row_index(const real *source) {
    int32_t index;
    memcpy(&index, source, sizeof index);
    return index;
}

/* vector_count vectors of units that start at `column`. The last vector has tail_lanes valid lanes. */
typedef struct {
    ptrdiff_t column, tail_lanes;
    int vector_count;
} unit_strip;

INLINE ptrdiff_t count_valid_lanes(unit_strip strip, int v) { return v + 1 < strip.vector_count ? LANES : strip.tail_lanes; }

/* Row 0 is zeros. Each segment then has one row for its weighted sum below all its features, and one
 * row for the weighted sum where each feature reaches its maximum. */
INLINE void build_tables(const simd_encoding *encoding, const real *weights, ptrdiff_t width, unit_strip strip, vec *table) {
    UNROLL for (int v = 0; v < strip.vector_count; v++) *table++ = splat(0);
    for (const simd_segment *segment = encoding->segments; segment < encoding->segments + encoding->segment_count;
         segment++) {
        if (segment->kind == SIMD_DENSE_FEATURE) continue;
        const real *segment_weights = weights + segment->start_feature * width + strip.column;
        const int is_cumulative = segment->kind == SIMD_RAMP_TABLE;
        vec sums[SIMD_LOOKUP_VECTORS] = {{0}};
        if (is_cumulative)
            for (ptrdiff_t i = 0; i < segment->feature_count; i++)
                UNROLL for (int v = 0; v < strip.vector_count; v++)
                    sums[v] = multiply_add(splat((real)encoding->low[segment->start_feature + i]),
                                           load(segment_weights + i * width + v * LANES), sums[v]);
        UNROLL for (int v = 0; v < strip.vector_count; v++) *table++ = sums[v];
        for (ptrdiff_t i = 0; i < segment->feature_count; i++)
            UNROLL for (int v = 0; v < strip.vector_count; v++) {
                const vec weight = load(segment_weights + i * width + v * LANES);
                *table++ = is_cumulative ? sums[v] += weight : weight;
            }
    }
}

/* The adjoint of build_tables: convert the gradient of the table rows to that of the weights. */
INLINE void backpropagate_tables(const simd_encoding *encoding, const vec *table, ptrdiff_t width, unit_strip strip,
                                 int accumulate, real *gradient) {
    for (const simd_segment *segment = encoding->segments; segment < encoding->segments + encoding->segment_count;
         segment++) {
        if (segment->kind == SIMD_DENSE_FEATURE) continue;
        const vec *entry = table + segment->offset * strip.vector_count;
        const int is_cumulative = segment->kind == SIMD_RAMP_TABLE;
        vec totals[SIMD_LOOKUP_VECTORS] = {{0}}, prefix_sums[SIMD_LOOKUP_VECTORS] = {{0}};
        if (is_cumulative)
            for (ptrdiff_t i = 0; i <= segment->feature_count; i++)
                UNROLL for (int v = 0; v < strip.vector_count; v++) totals[v] += entry[i * strip.vector_count + v];
        for (ptrdiff_t f = segment->start_feature; f < segment->start_feature + segment->feature_count; f++)
            UNROLL for (int v = 0; v < strip.vector_count; v++, entry++) {
                const vec value = is_cumulative ? splat((real)encoding->high[f]) * totals[v] - (prefix_sums[v] += *entry)
                                                : entry[strip.vector_count];
                store_or_add(gradient + f * width + strip.column + v * LANES, value, count_valid_lanes(strip, v), accumulate);
            }
    }
}

INLINE void add_lookup_strip(const simd_lookup_args *args, unit_strip strip) {
    const simd_matrix features = *args->features, out = *args->units;
    const ptrdiff_t table_count = args->encoding->table_count;
    const vec *table = args->table;
    build_tables(args->encoding, args->weights, out.width, strip, args->table);
    for (ptrdiff_t r = 0; r < features.row_count; r++) {
        const real *key = get_row(&features, r) + features.width; /* a row index and a fraction per table */
        vec lower[SIMD_LOOKUP_VECTORS] = {{0}}, upper[SIMD_LOOKUP_VECTORS] = {{0}};
        for (ptrdiff_t k = 0; k < table_count; k++, key += 2) {
            const vec *table_row = table + (ptrdiff_t)load_table_row_index(key) * strip.vector_count, fraction = splat(key[1]);
            UNROLL for (int v = 0; v < strip.vector_count; v++) {
                lower[v] = multiply_add(1 - fraction, table_row[v], lower[v]);
                upper[v] = multiply_add(fraction, table_row[strip.vector_count + v], upper[v]);
            }
        }
        UNROLL for (int v = 0; v < strip.vector_count; v++)
            store_or_add(get_row(&out, r) + strip.column + v * LANES, lower[v] + upper[v], count_valid_lanes(strip, v), 1);
    }
}

INLINE void backpropagate_lookup_strip(const simd_lookup_args *args, unit_strip strip) {
    const simd_matrix features = *args->features, deltas = *args->units;
    const ptrdiff_t table_count = args->encoding->table_count;
    vec *table = memset(args->table, 0, args->encoding->table_row_count * strip.vector_count * sizeof(vec));
    for (ptrdiff_t r = 0; r < features.row_count; r++) {
        const real *key = get_row(&features, r) + features.width;
        vec delta[SIMD_LOOKUP_VECTORS];
        UNROLL for (int v = 0; v < strip.vector_count; v++)
            delta[v] = load_partial(get_row(&deltas, r) + strip.column + v * LANES, count_valid_lanes(strip, v));
        for (ptrdiff_t k = 0; k < table_count; k++, key += 2) {
            vec *table_row = table + (ptrdiff_t)load_table_row_index(key) * strip.vector_count, fraction = splat(key[1]);
            UNROLL for (int v = 0; v < strip.vector_count; v++) {
                table_row[v] = multiply_add(1 - fraction, delta[v], table_row[v]);
                table_row[strip.vector_count + v] = multiply_add(fraction, delta[v], table_row[strip.vector_count + v]);
            }
        }
    }
    backpropagate_tables(args->encoding, table, deltas.width, strip, args->accumulate, args->weights);
}

INLINE void for_each_strip(void (*function)(const simd_lookup_args *, unit_strip), const simd_lookup_args *args) {
    ptrdiff_t column = 0, width = args->units->width;
    for (; column + SIMD_LOOKUP_VECTORS * LANES <= width; column += SIMD_LOOKUP_VECTORS * LANES)
        function(args, (unit_strip){column, LANES, SIMD_LOOKUP_VECTORS});
    for (; column + 2 * LANES <= width; column += 2 * LANES) function(args, (unit_strip){column, LANES, 2});
    if (width == 1) function(args, (unit_strip){0, 1, 1});
    else for (; column < width; column += LANES) function(args, (unit_strip){column, min_size(LANES, width - column), 1});
}

static void add_lookup(const simd_lookup_args *args) { for_each_strip(add_lookup_strip, args); }
static void backpropagate_lookup(const simd_lookup_args *args) { for_each_strip(backpropagate_lookup_strip, args); }
