/* hintfast: learning from hints and committees, for C99 and C++.
 *
 * Errors.      Every function that can fail returns an hf_status. A failed call leaks nothing and
 *              leaves its handles usable. The library never prints and never exits.
 * Memory.      Handles may be freed in any order, and freeing NULL does nothing. With one thread,
 *              steps, corrections and predictions do not allocate.
 * Stack.       A call needs at most HF_STACK_BYTES (64 KiB), plus what your callbacks use.
 * Threads.     Several threads may predict from one model at once, each with its own workspace,
 *              while nothing modifies the model. The library joins its threads within each call.
 * Determinism. With the same seed and instruction set, results are bitwise identical to those of
 *              the Python package, for any number of threads.
 */
#ifndef HINTFAST_H
#define HINTFAST_H

#include <stddef.h>
#include <stdint.h>

#define HF_VERSION "0.1.0"
#define HF_STACK_BYTES 65536

#if defined(__GNUC__)
#pragma GCC visibility push(default)
#endif
#ifdef __cplusplus
extern "C" {
#endif

/* ---- Statuses and tables ---- */

typedef enum hf_code {
    HF_OK,
    HF_INVALID,   /* an invalid argument */
    HF_NO_MEMORY,
    HF_DIVERGED,  /* the model keeps finite weights */
    HF_STOPPED,   /* a callback returned a nonzero value */
    HF_BUSY       /* another thread, or the call that invoked this callback, is using the network */
} hf_code;

typedef struct hf_status {
    hf_code code;
    int hint;            /* the index of the hint that caused the failure, or -1 */
    const char *message; /* a static string, never NULL */
} hf_status;

/* The HF_VERSION that the library was built with. Before 1.0, it must equal this header's. */
const char *hf_version(void);

/* "avx512", "avx2", "neon" or "baseline". The environment variable HINTFAST_SIMD, read once,
 * selects a narrower instruction set. If its value is unknown, this returns NULL and calls fail
 * with HF_INVALID. */
const char *hf_simd(void);

typedef enum hf_dtype { HF_FLOAT32 = 4, HF_FLOAT64 = 8 } hf_dtype;

/* A read-only row-major matrix. Element (i, j) is data[i * stride + j]. */
typedef struct hf_table {
    const void *data;
    size_t rows, columns, stride;
    hf_dtype dtype;
} hf_table;

/* A matrix for a callback to fill, in the network's dtype. stride may exceed columns. */
typedef struct hf_matrix {
    void *data;
    size_t rows, columns, stride;
    hf_dtype dtype;
} hf_matrix;

/* Return a view of a contiguous matrix, without copying it. */
hf_table hf_table_f32(const float *data, size_t rows, size_t columns);
hf_table hf_table_f64(const double *data, size_t rows, size_t columns);

/* Return element `index` of the random stream `seed`, uniform in [0, 1). */
double hf_uniform(uint64_t seed, uint64_t index);

/* ---- Hint kernels, for any model ----
 *
 * Each takes `count` outputs g, and writes the mean error and its gradient with respect to each
 * array of outputs. The arrays that it writes must not overlap any other argument. */

/* (g - y)^2 */
hf_status hf_examples_f32(const float *g, const float *y, size_t count, double *error, float *dg);
hf_status hf_examples_f64(const double *g, const double *y, size_t count, double *error,
                          double *dg);

/* The cross-entropy of sigmoid(z) against y in [0, 1] */
hf_status hf_log_loss_f32(const float *z, const float *y, size_t count, double *error, float *dz);
hf_status hf_log_loss_f64(const double *z, const double *y, size_t count, double *error,
                          double *dz);

/* (g + g2 - total)^2, where total is 0, or 1 for probabilities */
hf_status hf_oddness_f32(const float *g, const float *g2, double total, size_t count, double *error,
                         float *dg, float *dg2);
hf_status hf_oddness_f64(const double *g, const double *g2, double total, size_t count,
                         double *error, double *dg, double *dg2);

/* (g - g2)^2 */
hf_status hf_invariance_f32(const float *g, const float *g2, size_t count, double *error, float *dg,
                            float *dg2);
hf_status hf_invariance_f64(const double *g, const double *g2, size_t count, double *error,
                            double *dg, double *dg2);

/* max(g - g2, 0)^2 */
hf_status hf_monotonicity_f32(const float *g, const float *g2, size_t count, double *error,
                              float *dg, float *dg2);
hf_status hf_monotonicity_f64(const double *g, const double *g2, size_t count, double *error,
                              double *dg, double *dg2);

/* The squared distance from g to [low, high]. `bounds` is the length of each: 1 or `count`. */
hf_status hf_approximation_f32(const float *g, const float *low, const float *high, size_t bounds,
                               size_t count, double *error, float *dg);
hf_status hf_approximation_f64(const double *g, const double *low, const double *high,
                               size_t bounds, size_t count, double *error, double *dg);

/* g (1 - g), for g in [0, 1] */
hf_status hf_binary_f32(const float *g, size_t count, double *error, float *dg);
hf_status hf_binary_f64(const double *g, size_t count, double *error, double *dg);

/* max(middle - (left + right) / 2, 0)^2, with the difference negated if `concave` */
hf_status hf_convexity_f32(const float *left, const float *middle, const float *right, int concave,
                           size_t count, double *error, float *dleft, float *dmiddle,
                           float *dright);
hf_status hf_convexity_f64(const double *left, const double *middle, const double *right,
                           int concave, size_t count, double *error, double *dleft, double *dmiddle,
                           double *dright);

/* ---- Networks ---- */

typedef struct hf_network hf_network;
typedef struct hf_workspace hf_workspace;

typedef enum hf_activation { HF_TANH, HF_RELU, HF_SILU } hf_activation;
typedef enum hf_output { HF_LINEAR, HF_SIGMOID, HF_SOFTMAX } hf_output;

/* In each settings struct, a value in a comment is the default. */
typedef struct hf_network_settings {
    hf_activation activation; /* HF_TANH */
    hf_output output;         /* HF_LINEAR */
    hf_dtype dtype;           /* HF_FLOAT32 */
    uint64_t seed;            /* 0 */
} hf_network_settings;

hf_network_settings hf_default_network_settings(void);

/* `layers` lists 2 to 65 widths of at most 2^20, from the inputs to the outputs. A network has
 * at most 2^28 parameters. After a failure of any hf_*_create, the new handle is NULL. */
hf_status hf_network_create(const size_t *layers, size_t layer_count,
                            const hf_network_settings *settings, hf_network **network);
void hf_network_free(hf_network *network);

/* Parameters are stored layer by layer: the weights as inputs x outputs in row-major order, then
 * the biases. `count` must be hf_network_parameter_count, which is 0 for NULL. */
size_t hf_network_parameter_count(const hf_network *network);
hf_status hf_network_get_parameters(const hf_network *network, double *parameters, size_t count);
hf_status hf_network_set_parameters(hf_network *network, const double *parameters, size_t count);

/* Allocate scratch memory for one call at a time on this network, with any number of rows. Large
 * calls use up to `threads` threads. */
hf_status hf_workspace_create(const hf_network *network, size_t threads, hf_workspace **workspace);
void hf_workspace_free(hf_workspace *workspace);

/* x is rows x inputs, and y is rows x outputs. The suffix must match the network's dtype. */
hf_status hf_predict_f32(const hf_network *network, hf_workspace *workspace, const float *x,
                         size_t rows, float *y);
hf_status hf_predict_f64(const hf_network *network, hf_workspace *workspace, const double *x,
                         size_t rows, double *y);

/* The Jacobian of the outputs with respect to the inputs, as rows x outputs x inputs. */
hf_status hf_jacobian_f32(const hf_network *network, hf_workspace *workspace, const float *x,
                          size_t rows, float *jacobian);
hf_status hf_jacobian_f64(const hf_network *network, hf_workspace *workspace, const double *x,
                          size_t rows, double *jacobian);

/* ---- Hints ---- */

typedef enum hf_hint_kind {
    HF_EXAMPLES = 1,
    HF_LOG_LOSS_EXAMPLES,
    HF_ODDNESS,
    HF_INVARIANCE,
    HF_MONOTONICITY,
    HF_APPROXIMATION,
    HF_BINARY,
    HF_CONVEXITY,
    HF_OWN_HINT
} hf_hint_kind;

/* Marks a column as decreasing or concave in `columns`, or as negated in `symmetries`. */
#define HF_REVERSED(column) (~(int32_t)(column))

typedef enum hf_transform_kind { HF_SHIFT, HF_SCALE, HF_OWN_TRANSFORM } hf_transform_kind;

/* Shifts or scales all its columns by one amount, which is uniform in [low, high]. */
typedef struct hf_transform {
    hf_transform_kind kind;
    const int32_t *columns;
    size_t column_count;
    double low, high;
} hf_transform;

/* Start from hf_default_hint, and set only the fields that the kind uses. The data of the tables
 * and sample_weights are not copied: keep them alive and unchanged while the hint is registered.
 * All other arrays are copied. Tables may have either dtype, and at most 2^32 - 1 rows.
 *
 * Callbacks run on the calling thread. They return 0 on success, or nonzero to stop the run. */
typedef struct hf_hint {
    hf_hint_kind kind;
    double weight;          /* 1; scales the hint's steps. With 0, built-in schedules skip it. */
    const uint8_t *outputs; /* per output: whether the hint applies to it; NULL for all */

    /* The domain: `points`, a box, or the points from `sample`. With none of these, points are
     * sampled on and around the examples' rows, or only on them if `rows_only` is set, which is
     * the default for HF_BINARY. */
    hf_table points;
    hf_table partners;                /* explicit pairs: a second point for each of `points` */
    const double *box_low, *box_high; /* per input; NaN takes that bound from the data */
    int rows_only;

    hf_table targets;             /* examples: one row for each of `points` */
    const double *sample_weights; /* one for each of `points`, or NULL */

    double low, high;     /* approximation: -inf and inf */
    hf_table lows, highs; /* instead of low and high: one row for each of `points` */

    const int32_t *columns; /* monotonicity and convexity; see HF_REVERSED */
    size_t column_count;

    /* Signed permutations, concatenated. Each lists the source column of every input.
     * Invariance uses the group that they generate. Oddness takes one, or none to negate all. */
    const int32_t *symmetries;
    size_t symmetry_count;
    const hf_transform *transforms; /* invariance */
    size_t transform_count;

    /* Fill `points`. For a built-in kind that steps along columns, also give a typical sample as
     * hint.points, which sets the step sizes. For HF_OWN_HINT, `points` consists of
     * points_per_example blocks: the first points of all examples, then the second, and so on. */
    int (*sample)(void *context, uint64_t seed, hf_matrix points);
    /* Write transforms[which], an HF_OWN_TRANSFORM, of each row of `points` to `images`. */
    int (*transform)(void *context, size_t which, uint64_t seed, hf_table points, hf_matrix images);
    /* HF_OWN_HINT: from the outputs g, in those blocks, write the mean error and its gradient. */
    int (*error)(void *context, hf_table g, double *error, hf_matrix dg);
    size_t points_per_example; /* 1 */
    void *context;
} hf_hint;

hf_hint hf_default_hint(hf_hint_kind kind);

/* ---- Learning from hints ---- */

typedef struct hf_learner hf_learner;

typedef enum hf_schedule_kind {
    HF_SIMPLE_ROTATION,
    HF_WEIGHTED_ROTATION,
    HF_MAXIMUM_ERROR,
    HF_MAXIMUM_WEIGHTED_ERROR,
    HF_ADAPTIVE_MINIMIZATION,
    HF_OWN_SCHEDULE
} hf_schedule_kind;

/* Arrays have one entry for each hint, in the order of registration. */
typedef struct hf_schedule {
    hf_schedule_kind kind; /* HF_WEIGHTED_ROTATION */
    /* For the two weighted kinds: the frequencies, or the weights of the errors. They are copied.
     * With NULL, frequencies are equal, except that examples get at least half of all steps. */
    const double *weights;
    size_t weight_count;
    int stochastic; /* HF_WEIGHTED_ROTATION: sample each step's hint at random */
    /* HF_WEIGHTED_ROTATION, instead of `weights` */
    int (*frequencies)(void *context, int64_t step, double *frequencies, size_t count);
    /* HF_ADAPTIVE_MINIMIZATION, optional: estimate the true error without errors[omitted] */
    int (*estimate)(void *context, const double *errors, size_t count, size_t omitted,
                    double *estimate);
    /* HF_OWN_SCHEDULE */
    int (*choose)(void *context, int64_t step, const double *errors, size_t count, size_t *hint);
    void *context;
} hf_schedule;

typedef enum hf_optimizer_kind { HF_ADAM, HF_SGD, HF_OWN_OPTIMIZER } hf_optimizer_kind;

/* Each hint has its own optimizer state. Weight decay applies only in steps on examples. */
typedef struct hf_optimizer {
    hf_optimizer_kind kind;
    double learning_rate;            /* 1e-3 */
    double momentum;                 /* 0.9 for Adam, 0 for SGD */
    double second_momentum, epsilon; /* 0.999 and 1e-8 */
    double weight_decay;             /* 0 */
    int polyak;                      /* 1: cap Adam's steps on hints by Polyak's step size */
    int64_t cosine_steps;            /* 0 (off), or the length of the cosine decay to 0 */
    /* HF_OWN_OPTIMIZER: update the single row of `parameters` in place. */
    int (*step)(void *context, size_t hint, hf_matrix parameters, hf_table gradient);
    void *context;
} hf_optimizer;

hf_optimizer hf_default_optimizer(hf_optimizer_kind kind);

typedef struct hf_learner_settings {
    hf_schedule schedule;
    hf_optimizer optimizer; /* Adam */
    size_t batch_size;      /* 64; at most 2^20 */
    size_t threads;         /* 1; at most 256; only large steps use several */
    uint64_t seed;          /* 0 */
} hf_learner_settings;

hf_learner_settings hf_default_learner_settings(void);

hf_status hf_learner_create(hf_network *network, const hf_learner_settings *settings,
                            hf_learner **learner);
void hf_learner_free(hf_learner *learner); /* must not be called from its own callbacks */

/* Hints get the indices 0 to 1,023 in order. A replacement keeps the optimizer state. */
hf_status hf_learner_add(hf_learner *learner, const hf_hint *hint);
hf_status hf_learner_replace(hf_learner *learner, size_t position, const hf_hint *hint);

/* One step is one batch of one hint. Runs of a and b steps are bitwise identical to one run of
 * a + b. A run that would pass cosine_steps, or in which no hint of positive weight can be
 * selected, fails with HF_INVALID before its first step. */
hf_status hf_learner_run(hf_learner *learner, int64_t steps);

/* Return the number of completed steps. After a failure, that is the index of the failed step. */
int64_t hf_learner_step(const hf_learner *learner);

/* For each of the `count` hints: its number of steps so far, or a new estimate of its error. */
hf_status hf_learner_visits(hf_learner *learner, int64_t *visits, size_t count);
hf_status hf_learner_errors(hf_learner *learner, double *errors, size_t count);

/* ---- Committees ---- */

typedef struct hf_committee hf_committee;

/* The step factor of a member that voted wrongly, where d is the absolute value of its score. */
typedef enum hf_rule {
    HF_LEAST_WRONG,    /* 1 for the member with the smallest d, otherwise 0 */
    HF_MOST_WRONG,     /* 1 for the member with the largest d, otherwise 0 */
    HF_EXPONENTIAL,    /* exp(-d) */
    HF_INVERSE,        /* 1 / (1 + d) */
    HF_INVERSE_SQUARE, /* 1 / (1 + d)^2 */
    HF_OWN_RULE        /* the result of `share`; a negative number or NaN stops the call */
} hf_rule;

typedef struct hf_committee_settings {
    size_t members;       /* 3; odd, with at most 2^24 weights in all */
    hf_rule rule;         /* HF_INVERSE_SQUARE */
    double learning_rate; /* 1 */
    size_t max_epochs;    /* 5000 */
    int shuffle;          /* 1 */
    uint64_t seed;        /* 0 */
    double (*share)(double d, void *context);
    void *context;
} hf_committee_settings;

typedef struct hf_committee_outcome {
    int converged; /* an epoch had no misclassified row */
    size_t epochs; /* including that epoch */
} hf_committee_outcome;

hf_committee_settings hf_default_committee_settings(void);

/* The initial weights are standard normal. Only one thread at a time may modify them. */
hf_status hf_committee_create(size_t inputs, const hf_committee_settings *settings,
                              hf_committee **committee);
void hf_committee_free(hf_committee *committee);

/* Weights are members x (inputs + 1), bias last, and `count` must be that product. */
hf_status hf_committee_get_weights(const hf_committee *committee, double *weights, size_t count);
hf_status hf_committee_set_weights(hf_committee *committee, const double *weights, size_t count);

/* Apply the correction rule to one row, whose label is -1 or +1. `corrected` may be NULL. */
hf_status hf_committee_correct(hf_committee *committee, const double *x, double label,
                               int *corrected);

/* Train from the current weights, which a failure leaves unchanged. `outcome` may be NULL. */
hf_status hf_committee_fit(hf_committee *committee, const double *x, const double *labels,
                           size_t rows, hf_committee_outcome *outcome);

/* Write the majority vote, -1 or +1, on each row. Free the workspace with hf_workspace_free. */
hf_status hf_committee_workspace_create(const hf_committee *committee, hf_workspace **workspace);
hf_status hf_committee_predict(const hf_committee *committee, hf_workspace *workspace,
                               const double *x, size_t rows, double *votes);

#ifdef __cplusplus
}
#endif
#if defined(__GNUC__)
#pragma GCC visibility pop
#endif

#endif
