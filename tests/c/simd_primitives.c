/* The SIMD primitives that hintfast.h cannot reach, against scalar formulas: the encoding, the lookup
 * tables, and the mixed and sorted activations. It links with the objects of _kernels/simd, so that it
 * can run under emulation, where there is no Python. */
#include <math.h>

#include "checks.h"
#include "simd/simd.h"

enum { ROWS = 11, WIDTH = 22, STRIDE = 32, TABLE_SIZE = 5, FEATURES = 2 + 2 * TABLE_SIZE, TABLE_ROWS = 3 + 2 * TABLE_SIZE };

/* An array of either dtype, with room for tail padding. */
typedef union {
    float f32[2 * ROWS * STRIDE + 16];
    double f64[2 * ROWS * STRIDE + 16];
} buffer;

static const simd_kernels *kernels;

static double get_element(const buffer *array, int i) { return kernels->element_size == 4 ? array->f32[i] : array->f64[i]; }

static void fill_uniform(buffer *array, int seed) {
    for (size_t i = 0; i < LENGTH(array->f32); i++) {
        const float value = (float)(6 * hf_uniform(seed, i) - 3);
        if (kernels->element_size == 4) array->f32[i] = value;
        else array->f64[i] = value;
    }
}

static int is_close(double actual, double expected) { return fabs(actual - expected) < (kernels->element_size == 4 ? 1e-4 : 1e-8); }

static double compute_activation(simd_activation activation, int column, double z, double other_z) {
    if (activation == SIMD_MIXED) return column % 4 == 3 ? (z + hypot(z, 1)) / 2 : tanh(z);
    return (z + other_z + (column % 2 ? -1 : 1) * (hypot(z - other_z, 1) - 1)) / 2;
}

static void test_activation(simd_activation activation) {
    static buffer z, activations, upstream, deltas;
    const int stride = STRIDE * simd_count_stored_values(activation);
    const simd_matrix activation_matrix = {&activations, ROWS, WIDTH, stride}, delta_matrix = {&deltas, ROWS, WIDTH, stride};
    const double h = 1e-5;
    fill_uniform(&z, 1), fill_uniform(&upstream, 2);
    activations = z, deltas = upstream;
    kernels->activate(activation, &activation_matrix);
    kernels->backpropagate_activation(activation, &(simd_activation_backward_args){.activations = &activation_matrix, .deltas = &delta_matrix});
    for (int r = 0; r < ROWS; r++)
        for (int j = 0; j < WIDTH; j++) {
            const int i = r * stride + j;
            const double a = get_element(&z, i), b = get_element(&z, i ^ 1);
            const double own_change = compute_activation(activation, j, a + h, b) - compute_activation(activation, j, a - h, b);
            const double other_change = compute_activation(activation, j ^ 1, b, a + h) - compute_activation(activation, j ^ 1, b, a - h);
            CHECK(is_close(get_element(&activations, i), compute_activation(activation, j, a, b)));
            CHECK(is_close(get_element(&deltas, i),
                           (get_element(&upstream, i) * own_change + get_element(&upstream, i ^ 1) * other_change) / (2 * h)));
        }
}

/* One column. Feature 0 is linear, 1 is an embedding, and the rest are ramps and then hat functions or
 * one-hot features, which all have the origins 0, 1, 2, ... */
static void test_lookup_tables(int second_kind) {
    static const double embedding[] = {3, 1, 4, 1, 5};
    static buffer encoded, weights, units, initial_units, gradient;
    static double table[TABLE_ROWS * SIMD_LOOKUP_VECTORS * 8] __attribute__((aligned(SIMD_CACHE_LINE)));
    double x[ROWS] = {-INFINITY, -0.5, 0, 0.875, 1, 2.25, 3.5, 4.125, 5, 1e300, NAN}, features[ROWS][FEATURES];
    double origin[FEATURES] = {0}, slope[FEATURES], high[FEATURES], zeros[FEATURES] = {0};
    int32_t embedding_offsets[FEATURES];
    simd_segment segments[] = {{SIMD_DENSE_FEATURE, 0, 0, 1, 0}, {SIMD_DENSE_FEATURE, 0, 1, 1, 1}, {SIMD_RAMP_TABLE, 0, 2, TABLE_SIZE, 1},
                               {second_kind, 0, 2 + TABLE_SIZE, TABLE_SIZE, 2 + TABLE_SIZE}};
    for (int f = 0; f < FEATURES; f++)
        origin[f] = f < 2 ? 0 : (f - 2) % TABLE_SIZE, slope[f] = 1, high[f] = f < 2 ? 4 : 1, embedding_offsets[f] = f == 1 ? 0 : -1;
    for (int r = 0; r < ROWS; r++)
        for (int f = 0; f < FEATURES; f++) {
            double u = fmin(fmax(x[r] - origin[f], 0), high[f]);
            if (f == 1) u = embedding[(int)u];
            else if (f >= 2 + TABLE_SIZE && second_kind == SIMD_ONE_HOT_TABLE) u = floor(x[r]) == origin[f];
            else if (f >= 2 + TABLE_SIZE && f + 1 < FEATURES) u -= fmin(fmax(x[r] - origin[f + 1], 0), 1);
            features[r][f] = isnan(x[r]) ? 0 : u;
        }
    const simd_encoding encoding = {
        .column_count = 1, .is_one_hot = (uint8_t[]){0}, .origin = origin, .slope = slope, .low = zeros, .high = high,
        .softness = zeros, .missing = zeros, .embedding_offsets = embedding_offsets, .embedding_values = embedding,
        .ramp_start = origin, .segments = segments, .segment_count = 4, .dense_count = 2, .table_count = 2, .table_row_count = TABLE_ROWS};
    const simd_matrix feature_matrix = {&encoded, ROWS, 2, STRIDE}, unit_matrix = {&units, ROWS, WIDTH, STRIDE};
    simd_select_kernels(8)->encode(&encoding, &(simd_matrix){x, ROWS, 1, 1}, &feature_matrix, kernels->element_size);
    fill_uniform(&weights, 3), fill_uniform(&initial_units, 4);
    units = initial_units;
    kernels->backpropagate_lookup(&(simd_lookup_args){&encoding, &feature_matrix, &unit_matrix, &gradient, table, 0});
    kernels->add_lookup(&(simd_lookup_args){&encoding, &feature_matrix, &unit_matrix, &weights, table, 0});
    for (int j = 0; j < WIDTH; j++) {
        for (int r = 0; r < ROWS; r++) {
            double expected = get_element(&initial_units, r * STRIDE + j);
            for (int f = 2; f < FEATURES; f++) expected += features[r][f] * get_element(&weights, f * WIDTH + j);
            CHECK(is_close(get_element(&units, r * STRIDE + j), expected));
            CHECK(get_element(&encoded, r * STRIDE + j % 2) == features[r][j % 2]);
        }
        for (int f = 2; f < FEATURES; f++) {
            double expected = 0;
            for (int r = 0; r < ROWS; r++) expected += features[r][f] * get_element(&initial_units, r * STRIDE + j);
            CHECK(is_close(get_element(&gradient, f * WIDTH + j), expected));
        }
    }
}

int main(void) {
    for (int element_size = 4; element_size <= 8; element_size += 4) {
        kernels = simd_select_kernels(element_size);
        test_activation(SIMD_MIXED);
        test_activation(SIMD_SORTED);
        test_lookup_tables(SIMD_ONE_HOT_TABLE);
        test_lookup_tables(SIMD_HAT_TABLE);
    }
    puts(kernels->name);
    return 0;
}
