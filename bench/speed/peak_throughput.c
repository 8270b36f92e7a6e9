/* Independent multiply-adds on registers, to measure a core's peak throughput.
 * The compiler command defines VECTOR_BYTES, the width of a SIMD register. */

typedef float vector __attribute__((vector_size(VECTOR_BYTES)));

/* Enough to hide the latency on two execution units, and few enough for sixteen registers. */
enum { ACCUMULATOR_COUNT = 12 };

/* Volatile, so that the compiler can neither fold the inputs nor discard the result. */
volatile float opaque_value = 0.5f;

/* Return the number of scalar multiply-adds executed. */
double run_multiply_adds(long iteration_count)
{
    vector factor = (vector){0} + opaque_value, accumulators[ACCUMULATOR_COUNT];
    for (int i = 0; i < ACCUMULATOR_COUNT; i++)
        accumulators[i] = (vector){0} + opaque_value;
    for (long iteration = 0; iteration < iteration_count; iteration++)
#pragma GCC unroll ACCUMULATOR_COUNT
        for (int i = 0; i < ACCUMULATOR_COUNT; i++)
            accumulators[i] = accumulators[i] * factor + factor;
    for (int i = 1; i < ACCUMULATOR_COUNT; i++)
        accumulators[0] += accumulators[i];
    float total = 0;
    for (unsigned lane = 0; lane < VECTOR_BYTES / sizeof(float); lane++)
        total += accumulators[0][lane];
    opaque_value = total / total / 2;
    return (double)iteration_count * ACCUMULATOR_COUNT * (VECTOR_BYTES / sizeof(float));
}
