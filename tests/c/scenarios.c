/* Print named arrays as hexadecimal floats. tests/c/scenarios.py computes the same arrays in Python. */
#include "checks.h"

enum { ROWS = 53, INPUTS = 3, STEPS = 60, MAX_VALUES = 2 * ROWS * INPUTS };
static double X[ROWS * INPUTS], X2[ROWS * INPUTS], y[ROWS], fractions[ROWS], labels[ROWS];
static float X_f32[ROWS * INPUTS];

static void print_doubles(const char *name, const char *suffix, const double *values, size_t count) {
    printf("%s%s", name, suffix);
    for (size_t i = 0; i < count; i++) printf(" %a", values[i]);
    printf("\n");
}

static void print_floats(const char *name, const char *suffix, const float *values, size_t count) {
    double values_f64[MAX_VALUES];
    for (size_t i = 0; i < count; i++) values_f64[i] = values[i];
    print_doubles(name, suffix, values_f64, count);
}

static void make_data(void) {
    for (int i = 0; i < ROWS * INPUTS; i++) {
        X[i] = X_f32[i] = (float)(4 * hf_uniform(1, i) - 2);
        X2[i] = X[i] + hf_uniform(2, i);
    }
    for (int i = 0; i < ROWS; i++) {
        y[i] = X[INPUTS * i] * X[INPUTS * i + 1];
        fractions[i] = hf_uniform(3, i);
        labels[i] = y[i] > 0 ? 1 : -1;
    }
    print_doubles("X", "", X, LENGTH(X));
    print_doubles("X2", "", X2, LENGTH(X2));
    print_doubles("y", "", y, ROWS);
    print_doubles("fractions", "", fractions, ROWS);
}

#define KERNEL(name, arrays, call)                \
    EXPECT_OK(call);                              \
    print_doubles(name, ".error", &error, 1);     \
    PRINT(name, ".gradients", d, (arrays) * ROWS)
#define KERNELS(real, f)                                                                                       \
    static void apply_kernels_##f(void) {                                                                      \
        real a[ROWS], b[ROWS], p[ROWS], d[3 * ROWS], *d2 = d + ROWS, *d3 = d2 + ROWS, low = -0.5, high = 0.25; \
        double error;                                                                                          \
        for (int i = 0; i < ROWS; i++) a[i] = (real)X[i], b[i] = (real)y[i], p[i] = (real)fractions[i];        \
        KERNEL(#f ".examples", 1, hf_examples_##f(a, b, ROWS, &error, d));                                     \
        KERNEL(#f ".log_loss", 1, hf_log_loss_##f(a, p, ROWS, &error, d));                                     \
        KERNEL(#f ".oddness", 2, hf_oddness_##f(a, b, 1, ROWS, &error, d, d2));                                \
        KERNEL(#f ".invariance", 2, hf_invariance_##f(a, b, ROWS, &error, d, d2));                             \
        KERNEL(#f ".monotonicity", 2, hf_monotonicity_##f(a, b, ROWS, &error, d, d2));                         \
        KERNEL(#f ".approximation", 1, hf_approximation_##f(a, &low, &high, 1, ROWS, &error, d));              \
        KERNEL(#f ".row_bounds", 1, hf_approximation_##f(a, p, p, ROWS, ROWS, &error, d));                     \
        KERNEL(#f ".binary", 1, hf_binary_##f(p, ROWS, &error, d));                                            \
        KERNEL(#f ".convexity", 3, hf_convexity_##f(a, b, p, 1, ROWS, &error, d, d2, d3));                     \
    }
#define PRINT print_floats
KERNELS(float, f32)
#undef PRINT
#define PRINT print_doubles
KERNELS(double, f64)

static hf_network_settings network_settings;
static hf_learner_settings settings;
static hf_hint hints[8];
static size_t hint_count, width;

static hf_hint *add_hint(hf_hint_kind kind) {
    hints[hint_count] = hf_default_hint(kind);
    return &hints[hint_count++];
}

static void reset_scenario(hf_dtype dtype) {
    network_settings = hf_default_network_settings();
    network_settings.dtype = dtype, network_settings.seed = 5;
    settings = hf_default_learner_settings();
    settings.seed = 7;
    hint_count = 0, width = 19;
    add_hint(HF_EXAMPLES)->points = hf_table_f64(X, ROWS, INPUTS);
    hints->targets = hf_table_f64(y, ROWS, 1);
}

static void reset_scenario_with_hints(hf_dtype dtype, hf_schedule_kind schedule) {
    static const int32_t columns[] = {0, HF_REVERSED(2)};
    reset_scenario(dtype);
    settings.schedule.kind = schedule;
    /* Otherwise Adam amplifies the rounding errors of a nearly odd network, and instruction sets diverge. */
    if (dtype == HF_FLOAT32) settings.optimizer.epsilon = 1e-3;
    add_hint(HF_ODDNESS);
    add_hint(HF_MONOTONICITY)->columns = columns;
    hints[2].column_count = 2;
}

static void print_predictions(const char *name, const hf_network *network) {
    static double values_f64[ROWS * INPUTS];
    static float values_f32[ROWS * INPUTS];
    hf_workspace *workspace;
    EXPECT_OK(hf_workspace_create(network, 1, &workspace));
    if (network_settings.dtype == HF_FLOAT32) {
        EXPECT_OK(hf_predict_f32(network, workspace, X_f32, ROWS, values_f32));
        print_floats(name, ".predict", values_f32, ROWS);
        EXPECT_OK(hf_jacobian_f32(network, workspace, X_f32, ROWS, values_f32));
        print_floats(name, ".jacobian", values_f32, ROWS * INPUTS);
    } else {
        EXPECT_OK(hf_predict_f64(network, workspace, X, ROWS, values_f64));
        print_doubles(name, ".predict", values_f64, ROWS);
        EXPECT_OK(hf_jacobian_f64(network, workspace, X, ROWS, values_f64));
        print_doubles(name, ".jacobian", values_f64, ROWS * INPUTS);
    }
    hf_workspace_free(workspace);
}

static void train(const char *name) {
    const size_t layers[] = {INPUTS, width, width, 1};
    hf_network *network;
    hf_learner *learner;
    double errors[LENGTH(hints)];
    int64_t visits[LENGTH(hints)];
    EXPECT_OK(hf_network_create(layers, 4, &network_settings, &network));
    EXPECT_OK(hf_learner_create(network, &settings, &learner));
    for (size_t m = 0; m < hint_count; m++) EXPECT_OK(hf_learner_add(learner, &hints[m]));
    EXPECT_OK(hf_learner_run(learner, 7));
    EXPECT_OK(hf_learner_replace(learner, 0, hints));
    EXPECT_OK(hf_learner_run(learner, STEPS - 7));
    CHECK(hf_learner_step(learner) == STEPS);

    const size_t count = hf_network_parameter_count(network);
    double *parameters = malloc(count * sizeof(double));
    EXPECT_OK(hf_network_get_parameters(network, parameters, count));
    print_doubles(name, ".parameters", parameters, count);
    EXPECT_OK(hf_learner_errors(learner, errors, hint_count));
    print_doubles(name, ".errors", errors, hint_count);
    EXPECT_OK(hf_learner_visits(learner, visits, hint_count));
    for (size_t m = 0; m < hint_count; m++) errors[m] = (double)visits[m];
    print_doubles(name, ".visits", errors, hint_count);
    EXPECT_OK(hf_network_set_parameters(network, parameters, count));
    print_predictions(name, network);
    free(parameters);
    hf_network_free(network);
    hf_learner_free(learner);
}

static void train_with_each_schedule(void) {
    static const char *const names[] = {"simple", "weighted", "maximum", "maximum_weighted", "adaptive"};
    static const double weights[] = {1, 30, 200};
    for (int kind = HF_SIMPLE_ROTATION; kind <= HF_ADAPTIVE_MINIMIZATION; kind++) {
        reset_scenario_with_hints(HF_FLOAT32, (hf_schedule_kind)kind);
        if (kind % 2) settings.schedule.weights = weights, settings.schedule.weight_count = 3;
        settings.schedule.stochastic = kind == HF_WEIGHTED_ROTATION;
        train(names[kind]);
    }
}

static void train_with_each_hint(void) {
    static const int32_t swap[] = {1, 0, 2}, flip[] = {HF_REVERSED(0), 1, 2}, last[] = {2}, concave[] = {HF_REVERSED(1)};
    static const double low[] = {-1, -2, 0}, high[] = {1, 2, 3};
    static const hf_transform transforms[] = {{HF_SHIFT, last, 1, -1, 1}, {HF_SCALE, swap, 2, 0.5, 2}};
    hf_hint *hint;
    reset_scenario(HF_FLOAT64);
    network_settings.activation = HF_SILU;
    settings.optimizer = hf_default_optimizer(HF_SGD);
    hints->sample_weights = fractions;
    hint = add_hint(HF_INVARIANCE);
    hint->symmetries = swap, hint->symmetry_count = 1, hint->transforms = transforms, hint->transform_count = 2;
    hint = add_hint(HF_ODDNESS);
    hint->symmetries = flip, hint->symmetry_count = 1, hint->box_low = low, hint->box_high = high;
    hint = add_hint(HF_CONVEXITY);
    hint->columns = concave, hint->column_count = 1, hint->rows_only = 1, hint->weight = 0.5;
    hint = add_hint(HF_MONOTONICITY);
    hint->points = hints->points, hint->partners = hf_table_f64(X2, ROWS, INPUTS);
    add_hint(HF_APPROXIMATION)->high = 0.125;
    hint = add_hint(HF_APPROXIMATION);
    hint->points = hf_table_f64(X2, ROWS, INPUTS), hint->lows = hints->targets;
    train("every_hint");

    reset_scenario(HF_FLOAT32);
    network_settings.activation = HF_RELU, network_settings.output = HF_SIGMOID;
    settings.optimizer.weight_decay = 0.1, settings.optimizer.cosine_steps = 100, settings.optimizer.polyak = 0;
    hints->kind = HF_LOG_LOSS_EXAMPLES, hints->targets = hf_table_f64(fractions, ROWS, 1);
    add_hint(HF_BINARY);
    add_hint(HF_ODDNESS);
    train("probabilities");

    reset_scenario_with_hints(HF_FLOAT32, hf_default_learner_settings().schedule.kind);
    width = 130, settings.batch_size = 128, settings.threads = 2;
    train("threads");
}

/* Callbacks. The samplers return fixed points, so that Python can reproduce them. */

static int sample_fixed_rows(void *rows, uint64_t seed, hf_matrix points) {
    for (size_t i = 0; i < points.rows; i++)
        memcpy((double *)points.data + i * points.stride, (double *)rows + i % ROWS * INPUTS, INPUTS * sizeof(double));
    return (void)seed, 0;
}

static int halve_points(void *context, size_t which, uint64_t seed, hf_table points, hf_matrix images) {
    for (size_t i = 0; i < points.rows; i++)
        for (size_t j = 0; j < points.columns; j++)
            ((double *)images.data)[i * images.stride + j] = ((const double *)points.data)[i * points.stride + j] / 2;
    return (void)context, (void)seed, which != 0;
}

static int compute_invariance_error(void *context, hf_table g, double *error, hf_matrix dg) {
    const size_t n = g.rows / 2;
    return (void)context, hf_invariance_f64(g.data, (const double *)g.data + n, n, error, dg.data, (double *)dg.data + n).code;
}

static int apply_sgd_step(void *rate, size_t hint, hf_matrix parameters, hf_table gradient) {
    for (size_t i = 0; i < parameters.columns; i++) ((double *)parameters.data)[i] -= *(double *)rate * ((const double *)gradient.data)[i];
    return hint >= hint_count;
}

static int choose_hint(void *context, int64_t step, const double *errors, size_t count, size_t *hint) {
    *hint = step % 2 ? (size_t)step / 2 % count : errors[1] > errors[2] ? 1 : 2;
    return (void)context, 0;
}

static int get_frequencies(void *context, int64_t step, double *out, size_t count) {
    for (size_t m = 0; m < count; m++) out[m] = m ? (double)step : 20;
    return (void)context, 0;
}

static int estimate_error(void *context, const double *errors, size_t count, size_t omitted, double *total) {
    *total = 0;
    for (size_t m = 0; m < count; m++) *total += m == omitted ? 0 : errors[m] * (m ? 1024 : 1);
    return (void)context, 0;
}

static void train_with_callbacks(void) {
    static const hf_transform custom = {HF_OWN_TRANSFORM, NULL, 0, 0, 0};
    static double rate = 1.0 / 64;
    hf_hint *hint;
    reset_scenario(HF_FLOAT64);
    settings.schedule.kind = HF_OWN_SCHEDULE, settings.schedule.choose = choose_hint;
    settings.optimizer.kind = HF_OWN_OPTIMIZER, settings.optimizer.step = apply_sgd_step, settings.optimizer.context = &rate;
    hint = add_hint(HF_OWN_HINT);
    hint->sample = sample_fixed_rows, hint->error = compute_invariance_error, hint->points_per_example = 2, hint->context = X;
    hint = add_hint(HF_INVARIANCE);
    hint->sample = sample_fixed_rows, hint->context = X2, hint->transform = halve_points, hint->transforms = &custom, hint->transform_count = 1;
    train("callbacks");

    reset_scenario_with_hints(HF_FLOAT64, HF_WEIGHTED_ROTATION);
    settings.schedule.frequencies = get_frequencies;
    train("custom_frequencies");

    reset_scenario_with_hints(HF_FLOAT64, HF_ADAPTIVE_MINIMIZATION);
    settings.schedule.estimate = estimate_error;
    train("custom_estimate");
}

static double compute_step_factor(double d, void *context) { return (void)context, 1 / (2 + d); }

static void train_committees(void) {
    static const char *const names[] = {"least_wrong", "most_wrong", "exponential", "inverse", "inverse_square", "custom_rule"};
    for (int rule = HF_LEAST_WRONG; rule <= HF_OWN_RULE; rule++) {
        hf_committee_settings committee_settings = hf_default_committee_settings();
        hf_committee *committee;
        hf_workspace *workspace;
        hf_committee_outcome outcome;
        double weights[5 * (INPUTS + 1)], votes[ROWS];
        committee_settings.members = 5, committee_settings.rule = (hf_rule)rule, committee_settings.max_epochs = 3, committee_settings.seed = 9;
        committee_settings.share = rule == HF_OWN_RULE ? compute_step_factor : NULL;
        EXPECT_OK(hf_committee_create(INPUTS, &committee_settings, &committee));
        EXPECT_OK(hf_committee_fit(committee, X, labels, ROWS, &outcome));
        EXPECT_OK(hf_committee_get_weights(committee, weights, LENGTH(weights)));
        print_doubles(names[rule], ".weights", weights, LENGTH(weights));
        print_doubles(names[rule], ".outcome", (double[]){outcome.converged, (double)outcome.epochs}, 2);
        EXPECT_OK(hf_committee_set_weights(committee, weights, LENGTH(weights)));
        EXPECT_OK(hf_committee_workspace_create(committee, &workspace));
        EXPECT_OK(hf_committee_predict(committee, workspace, X2, ROWS, votes));
        print_doubles(names[rule], ".votes", votes, ROWS);
        for (int i = 0, corrected; i < ROWS; i++) {
            EXPECT_OK(hf_committee_correct(committee, X2 + i * INPUTS, labels[i], &corrected));
            votes[i] = corrected;
        }
        EXPECT_OK(hf_committee_get_weights(committee, weights, LENGTH(weights)));
        print_doubles(names[rule], ".corrections", votes, ROWS);
        print_doubles(names[rule], ".corrected", weights, LENGTH(weights));
        hf_committee_free(committee);
        hf_workspace_free(workspace);
    }
}

int main(void) {
    printf("%s %s\n", hf_version(), hf_simd());
    make_data();
    apply_kernels_f32();
    apply_kernels_f64();
    train_with_each_schedule();
    train_with_each_hint();
    train_with_callbacks();
    train_committees();
    return 0;
}
