/* Scores, votes and corrections of a committee. Each member occupies two lanes, for its even and its
 * odd inputs. That halves the dependency chain of multiply-adds, and the idle lanes of a small
 * committee. A score depends only on its member and its row, bitwise.
 *
 * `fixed_vectors` is the committee's vector count as a compile-time constant, or 0 in the generic version. */

enum { VOTE_TILE_VECTORS = REGISTER_COUNT == 32 ? 4 : 3 };

/* Rows after a misclassified one are discarded, so a large committee uses a lower tile. It still has
 * enough accumulators to fill the pipeline. */
INLINE int count_tile_rows(int fixed_vectors) {
    return REGISTER_COUNT == 16 && (!fixed_vectors || fixed_vectors > 6) ? SIMD_VOTE_ROWS - 1 : SIMD_VOTE_ROWS;
}

#if defined(TARGET_AVX512)
INLINE vec broadcast_pair(const real *x) { return _mm512_broadcast_f64x2(_mm_loadu_pd(x)); }
#elif defined(TARGET_AVX2)
INLINE vec broadcast_pair(const real *x) { return _mm256_broadcast_pd((const __m128d *)x); }
#else
INLINE vec broadcast_pair(const real *x) { return load(x); }
#endif

/* Broadcast the last input (0 if input_count is even) and the constant 1 that multiplies the bias. */
INLINE vec broadcast_bias_pair(const real *x, ptrdiff_t input_count) {
    const mask is_odd_lane = ((mask){LANE_INDICES} & 1) != 0;
    return (vec)(((mask)splat(x[input_count - 1]) & ~is_odd_lane & -(integer)(input_count & 1)) |
                 ((mask)splat(1) & is_odd_lane));
}

/* Bit i of the result is set if lane i is positive. */
INLINE unsigned get_positive_bits(vec x) {
#if defined(TARGET_AVX512)
    return _mm512_cmp_pd_mask(x, splat(0), _CMP_GT_OQ);
#elif defined(TARGET_AVX2)
    return (unsigned)_mm256_movemask_pd((vec)(x > 0));
#else
    return (x[0] > 0) | (x[1] > 0) << 1;
#endif
}

/* Overwrite the scores of the misclassified row with each member's step size. */
INLINE void compute_step_sizes(const simd_committee *committee, int decay) {
    const vec step_size = splat(committee->pending_correction.step_size);
    for (ptrdiff_t lane = 0; lane < committee->lane_count; lane += LANES) {
        vec even = load(committee->misclassified_scores + lane), odd = even;
        exchange_blocks(&even, &odd, 1);
        const vec scores = select_lanes((mask){0} - (integer)committee->misclassified_lane, odd, even);
        const vec d = vec_abs(scores), d_plus_one = 1 + d;
        const mask voted_wrongly = ((scores > 0) ^ (step_size > 0)) & make_prefix_mask(2 * committee->member_count - lane);
        vec steps = zero_unless(voted_wrongly, step_size);
        if (decay == SIMD_DECAY_PRECOMPUTED) steps = scores;
        else if (decay == SIMD_DECAY_EXPONENTIAL) steps = zero_unless(d < MAX_EXP_ARGUMENT, steps * vec_exp(-d));
        else steps /= decay == SIMD_DECAY_INVERSE ? d_plus_one : d_plus_one * d_plus_one;
        store(committee->misclassified_scores + lane, steps);
    }
}

enum { NO_UPDATE, UPDATE, CONSTRAINED_UPDATE };

/* Load the weights of slots k and k + 1, and apply the pending correction to them. Fusing the update
 * into the scoring loop hides the latency of its stores. */
INLINE void load_and_update_weights(const simd_committee *committee, real *source, ptrdiff_t k, int vector_count,
                                    int update_mode, const vec *steps, vec inputs, vec *weights) {
    UNROLL for (int v = 0; v < vector_count; v++, source += committee->slot_count * (LANES / 2)) {
        weights[v] = load(source);
        if (update_mode) weights[v] = multiply_add(steps[v], inputs, weights[v]);
        if (update_mode == CONSTRAINED_UPDATE)
            weights[v] = zero_unless(~(weights[v] * broadcast_pair(committee->sign_constraints + k) < 0), weights[v]);
        if (update_mode) store(source, weights[v]);
    }
}

/* Score the rows x for vector_count vectors of members. In the stored scores, a member's two lanes hold two rows. */
INLINE void score_tile(const simd_committee *committee, ptrdiff_t start_vector, int row_count, int vector_count,
                       int update_mode, const real *const *x) {
    const ptrdiff_t input_count = committee->input_count, last_pair = committee->slot_count - 2;
    const real *misclassified = update_mode ? committee->pending_correction.x : x[0];
    real *source = committee->weights + start_vector * committee->slot_count * (LANES / 2);
    vec sums[SIMD_VOTE_ROWS][VOTE_TILE_VECTORS], steps[VOTE_TILE_VECTORS], weights[VOTE_TILE_VECTORS];
    if (update_mode)
        UNROLL for (int v = 0; v < vector_count; v++)
            steps[v] = load(committee->misclassified_scores + (start_vector + v) * LANES);
    load_and_update_weights(committee, source + last_pair * (LANES / 2), last_pair, vector_count, update_mode, steps,
                            broadcast_bias_pair(misclassified, input_count), weights);
    UNROLL for (int r = 0; r < row_count; r++)
        UNROLL for (int v = 0; v < vector_count; v++) sums[r][v] = weights[v];
    if (input_count & 1)
        UNROLL for (int r = 0; r < row_count; r++)
            UNROLL for (int v = 0; v < vector_count; v++) sums[r][v] *= broadcast_bias_pair(x[r], input_count);
    for (ptrdiff_t k = 0; k < last_pair; k += 2, source += LANES) {
        load_and_update_weights(committee, source, k, vector_count, update_mode, steps, broadcast_pair(misclassified + k),
                                weights);
        UNROLL for (int r = 0; r < row_count; r++) {
            const vec inputs = broadcast_pair(x[r] + k);
            UNROLL for (int v = 0; v < vector_count; v++) sums[r][v] = multiply_add(inputs, weights[v], sums[r][v]);
        }
    }
    UNROLL for (int r = 0; r < row_count; r += 2)
        UNROLL for (int v = 0; v < vector_count; v++)
            store(committee->scores + r / 2 * committee->lane_count + (start_vector + v) * LANES,
                  add_adjacent_blocks(sums[r][v], sums[r + (r + 1 < row_count)][v], 1));
}

INLINE void score_members(const simd_committee *committee, int fixed_vectors, int update_mode, const real *const *x) {
    const int row_count = count_tile_rows(fixed_vectors);
    const int max_vectors = update_mode ? REGISTER_COUNT / 8 : VOTE_TILE_VECTORS; /* the step sizes need registers too */
    const ptrdiff_t total = fixed_vectors ? fixed_vectors : count_vectors(committee->lane_count);
    ptrdiff_t start = 0;
    for (; get_chunk_size(total - start, max_vectors) == max_vectors; start += max_vectors)
        score_tile(committee, start, row_count, max_vectors, update_mode, x);
    UNROLL for (int vector_count = max_vectors - 1; vector_count; vector_count--)
        for (; get_chunk_size(total - start, max_vectors) == vector_count; start += vector_count)
            score_tile(committee, start, row_count, vector_count, update_mode, x);
}

/* Not inlined into the loop over rows, so that the tiles can use all the registers. */
__attribute__((noinline)) static void score_members_generic(const simd_committee *shared, int update_mode,
                                                            const real *const *rows) {
    const simd_committee committee = *shared;
    const real *x[SIMD_VOTE_ROWS];
    UNROLL for (int r = 0; r < count_tile_rows(0); r++) x[r] = rows[r];
    UNROLL for (int constant_mode = NO_UPDATE; constant_mode <= CONSTRAINED_UPDATE; constant_mode++)
        if (update_mode == constant_mode) score_members(&committee, 0, constant_mode, x);
}

INLINE void count_positive_votes(const simd_committee *committee, int row_count, ptrdiff_t *counts) {
    for (ptrdiff_t lane = 0; lane < committee->lane_count; lane += LANES)
        UNROLL for (int r = 0; r < row_count; r++)
            counts[r] += __builtin_popcount(get_positive_bits(load(committee->scores + r / 2 * committee->lane_count + lane)) &
                                            (r % 2 ? 0xAA : 0x55));
}

/* Implements predict_votes if `votes` is not NULL, and find_first_misclassified otherwise. Rows after a
 * misclassified one are scored again after the correction: an incremental update of their scores
 * would round differently from prediction. */
INLINE ptrdiff_t scan_rows(simd_committee *shared, const simd_labeled_batch *shared_batch, ptrdiff_t start, ptrdiff_t end,
                           real *votes, int fixed_vectors) {
    simd_committee committee = *shared; /* local copies cannot alias the stores */
    if (fixed_vectors) committee.lane_count = fixed_vectors * LANES;
    const simd_labeled_batch batch = *shared_batch;
    const int row_count = count_tile_rows(fixed_vectors);
    int update_mode = votes || !committee.pending_correction.x ? NO_UPDATE
                      : committee.sign_constraints             ? CONSTRAINED_UPDATE
                                                               : UPDATE;
    if (update_mode && committee.pending_correction.decay == SIMD_DECAY_INVERSE_SQUARE)
        compute_step_sizes(&committee, SIMD_DECAY_INVERSE_SQUARE); /* specialized for the default rule */
    else if (update_mode)
        compute_step_sizes(&committee, committee.pending_correction.decay);
    for (ptrdiff_t index = start; index < end || update_mode; index += row_count, update_mode = NO_UPDATE) {
        const uint32_t *row_indices = batch.row_indices + index;
        const real *x[SIMD_VOTE_ROWS];
        UNROLL for (int r = 0; r < row_count; r++) x[r] = batch.x + row_indices[r] * committee.input_count;
        /* The hardware prefetcher handles short rows in sequential order. */
        if (committee.input_count > 40 || row_indices[2 * row_count] != row_indices[0] + 2 * row_count)
            for (ptrdiff_t k = 0; k < committee.input_count; k += SIMD_CACHE_LINE / REAL_BYTES)
                UNROLL for (int r = 0; r < row_count; r++)
                    __builtin_prefetch(batch.x + row_indices[2 * row_count + r] * committee.input_count + k);
        if (!fixed_vectors) score_members_generic(shared, update_mode, x);
        else if (update_mode) score_members(&committee, fixed_vectors, UPDATE, x);
        else score_members(&committee, fixed_vectors, NO_UPDATE, x);
        shared->pending_correction.x = NULL;
        ptrdiff_t positive_counts[SIMD_VOTE_ROWS] = {0};
        count_positive_votes(&committee, row_count, positive_counts);
        UNROLL for (int r = 0; r < row_count; r++) {
            const ptrdiff_t margin = 2 * positive_counts[r] - committee.member_count;
            if (votes) {
                if (index + r < end) votes[index + r - start] = margin > 0 ? 1 : -1;
                continue;
            }
            integer label_bits;
            memcpy(&label_bits, batch.labels + row_indices[r], sizeof label_bits);
            if ((margin ^ label_bits) >= 0) continue; /* the sign bits agree */
            shared->misclassified_scores = committee.scores + r / 2 * committee.lane_count;
            shared->misclassified_lane = r % 2;
            return min_size(index + r, end);
        }
    }
    return end;
}

#define DEFINE_SCAN(n)                                                                                           \
    static ptrdiff_t scan_rows_##n(simd_committee *committee, const simd_labeled_batch *batch, ptrdiff_t start,  \
                                   ptrdiff_t end, real *votes) {                                                 \
        return votes ? scan_rows(committee, batch, start, end, votes, n)                                         \
                     : scan_rows(committee, batch, start, end, NULL, n);                                         \
    }
DEFINE_SCAN(0) DEFINE_SCAN(1) DEFINE_SCAN(2) DEFINE_SCAN(3) DEFINE_SCAN(4)
DEFINE_SCAN(5) DEFINE_SCAN(6) DEFINE_SCAN(7) DEFINE_SCAN(8)

INLINE ptrdiff_t dispatch_scan(simd_committee *committee, const simd_labeled_batch *batch, ptrdiff_t start, ptrdiff_t end,
                               double *votes) {
    static const __typeof__(&scan_rows_0) scans[] = {scan_rows_0, scan_rows_1, scan_rows_2, scan_rows_3, scan_rows_4,
                                                     scan_rows_5, scan_rows_6, scan_rows_7, scan_rows_8};
    const size_t vector_count = (size_t)committee->lane_count / LANES;
    const int is_specialized = vector_count < sizeof scans / sizeof *scans && !committee->sign_constraints;
    return scans[is_specialized ? vector_count : 0](committee, batch, start, end, votes);
}

static void predict_votes(simd_committee *committee, const simd_labeled_batch *batch, ptrdiff_t start, ptrdiff_t end,
                          double *votes) {
    dispatch_scan(committee, batch, start, end, votes);
}

static ptrdiff_t find_first_misclassified(simd_committee *committee, const simd_labeled_batch *batch, ptrdiff_t start,
                                          ptrdiff_t end) {
    return dispatch_scan(committee, batch, start, end, NULL);
}
