/* Every invalid call names its cause, and leaves the handles unchanged. */
#include <math.h>

#include "checks.h"

static const size_t layers[] = {2, 3, 1};
static const double X[] = {0, 1, 1, 0, 2, 2}, y[] = {1, -1, 1}, with_nan[] = {0, NAN, 0, 0, 0, 0};
static hf_network *network;
static hf_learner *learner;
static double out[13], error;

/* Copy the defaults to `s`, apply the change, and expect the call to fail with HF_INVALID. */
#define EXPECT_INVALID_CHANGE(type, defaults, change, substring, call) \
    do {                                                               \
        type s = defaults;                                             \
        change;                                                        \
        EXPECT_INVALID(substring, call);                               \
    } while (0)

static void test_kernels(void) {
    EXPECT_INVALID("NULL", hf_examples_f64(NULL, y, 3, &error, out));
    EXPECT_INVALID("NULL", hf_examples_f64(X, NULL, 3, &error, out));
    EXPECT_INVALID("NULL", hf_examples_f64(X, y, 3, NULL, out));
    EXPECT_INVALID("NULL", hf_invariance_f64(X, y, 3, &error, out, NULL));
    EXPECT_INVALID("NULL", hf_approximation_f64(X, y, NULL, 1, 3, &error, out));
    EXPECT_INVALID("count", hf_binary_f64(X, 0, &error, out));
    EXPECT_INVALID("count", hf_binary_f64(X, SIZE_MAX, &error, out));
    EXPECT_INVALID("between 0 and 1", hf_binary_f64(y, 3, &error, out));
    EXPECT_INVALID("NaN", hf_monotonicity_f64(X, with_nan, 3, &error, out, out + 3));
    EXPECT_INVALID("total", hf_oddness_f64(X, y, NAN, 3, &error, out, out + 3));
    EXPECT_INVALID("bounds", hf_approximation_f64(X, y, y, 2, 3, &error, out));
    EXPECT_INVALID("low at most high", hf_approximation_f64(X, y, y + 1, 1, 3, &error, out));
}

static void test_networks(void) {
    hf_network_settings defaults = hf_default_network_settings();
    hf_network *other = (hf_network *)out;
    hf_workspace *workspace;
    defaults.dtype = HF_FLOAT64;
    EXPECT_INVALID("NULL", hf_network_create(NULL, 3, &defaults, &other));
    CHECK(!other);
    EXPECT_INVALID("NULL", hf_network_create(layers, 3, NULL, &other));
    EXPECT_INVALID("NULL", hf_network_create(layers, 3, &defaults, NULL));
    EXPECT_INVALID("layers", hf_network_create(layers, 1, &defaults, &other));
    EXPECT_INVALID("layers", hf_network_create(layers, SIZE_MAX, &defaults, &other));
    EXPECT_INVALID("units", hf_network_create((size_t[]){2, 0}, 2, &defaults, &other));
    EXPECT_INVALID("units", hf_network_create((size_t[]){SIZE_MAX, 1}, 2, &defaults, &other));
    EXPECT_INVALID("parameters", hf_network_create((size_t[]){1 << 20, 1 << 20}, 2, &defaults, &other));
#define EXPECT_INVALID_NETWORK(change, substring) EXPECT_INVALID_CHANGE(hf_network_settings, defaults, change, substring, hf_network_create(layers, 3, &s, &other))
    EXPECT_INVALID_NETWORK(s.activation = (hf_activation)3, "unknown");
    EXPECT_INVALID_NETWORK(s.output = (hf_output)-1, "unknown");
    EXPECT_INVALID_NETWORK(s.output = HF_SOFTMAX, "two or more");
    EXPECT_INVALID_NETWORK(s.dtype = (hf_dtype)0, "float32");

    EXPECT_OK(hf_network_create(layers, 3, &defaults, &network));
    EXPECT_OK(hf_network_create(layers, 3, &defaults, &other));
    EXPECT_INVALID("count", hf_network_get_parameters(network, out, 12));
    EXPECT_INVALID("NULL", hf_network_get_parameters(NULL, out, 13));
    out[12] = INFINITY;
    EXPECT_INVALID("finite", hf_network_set_parameters(network, out, 13));
    EXPECT_INVALID("threads", hf_workspace_create(network, 0, &workspace));
    EXPECT_INVALID("threads", hf_workspace_create(network, SIZE_MAX / 2 + 2, &workspace));
    EXPECT_INVALID("NULL", hf_workspace_create(NULL, 1, &workspace));
    EXPECT_OK(hf_workspace_create(network, 1, &workspace));
    EXPECT_INVALID("NULL", hf_predict_f64(network, NULL, X, 3, out));
    EXPECT_INVALID("NULL", hf_jacobian_f64(network, workspace, NULL, 3, out));
    EXPECT_INVALID("another model", hf_predict_f64(other, workspace, X, 3, out));
    EXPECT_INVALID("dtype", hf_predict_f32(network, workspace, (float[2]){0}, 1, (float[1]){0}));
    EXPECT_INVALID("rows", hf_predict_f64(network, workspace, X, 0, out));
    EXPECT_INVALID("rows", hf_predict_f64(network, workspace, X, SIZE_MAX / 2, out));
    EXPECT_INVALID("NaN", hf_predict_f64(network, workspace, with_nan, 3, out));
    EXPECT_OK(hf_predict_f64(network, workspace, X, 3, out));
    CHECK(isfinite(out[2]) && out[2] != 0);
    hf_network_free(other);
    hf_workspace_free(workspace);
}

static int reenter_learner(void *context, uint64_t seed, hf_matrix points) {
    EXPECT_STATUS(HF_BUSY, "another call", hf_learner_run(learner, 1));
    EXPECT_STATUS(HF_BUSY, "another call", hf_learner_add(learner, context));
    EXPECT_STATUS(HF_BUSY, "another call", hf_network_set_parameters(network, (double[13]){0}, 13));
    return (void)seed, (void)points, 1;
}

static int choose_invalid_index(void *context, int64_t step, const double *errors, size_t count, size_t *hint) {
    return (void)context, (void)step, (void)errors, *hint = count, 0;
}

static hf_hint make_examples(void) {
    hf_hint hint = hf_default_hint(HF_EXAMPLES);
    hint.points = hf_table_f64(X, 3, 2), hint.targets = hf_table_f64(y, 3, 1);
    return hint;
}

static void recreate_learner(hf_learner_settings settings) {
    const hf_hint hint = make_examples();
    hf_learner_free(learner);
    EXPECT_OK(hf_learner_create(network, &settings, &learner));
    EXPECT_INVALID("hint", hf_learner_run(learner, 1));
    EXPECT_OK(hf_learner_add(learner, &hint));
}

static void test_hints(void) {
    recreate_learner(hf_default_learner_settings());
#define EXPECT_INVALID_EXAMPLES(change, substring) EXPECT_INVALID_CHANGE(hf_hint, make_examples(), change, substring, hf_learner_add(learner, &s))
#define EXPECT_INVALID_HINT(kind, change, substring) EXPECT_INVALID_CHANGE(hf_hint, hf_default_hint(kind), change, substring, hf_learner_add(learner, &s))
    EXPECT_INVALID_EXAMPLES(s.kind = (hf_hint_kind)0, "kind");
    EXPECT_INVALID_EXAMPLES((s.weight = 0, s.points_per_example = 0), "hf_default_hint");
    EXPECT_INVALID_EXAMPLES(s.weight = -1, "weight");
    EXPECT_INVALID_EXAMPLES(s.weight = INFINITY, "weight");
    EXPECT_INVALID_EXAMPLES(s.points.data = NULL, "need data");
    EXPECT_INVALID_EXAMPLES(s.points.data = with_nan, "NaN");
    EXPECT_INVALID_EXAMPLES(s.points.rows = 0, "rows");
    EXPECT_INVALID_EXAMPLES(s.points.rows = SIZE_MAX, "rows");
    EXPECT_INVALID_EXAMPLES(s.points.columns = 3, "each input");
    EXPECT_INVALID_EXAMPLES(s.points.stride = SIZE_MAX, "rows");
    EXPECT_INVALID_EXAMPLES(s.points.dtype = (hf_dtype)1, "rows");
    EXPECT_INVALID_EXAMPLES(s.targets.data = with_nan, "NaN");
    EXPECT_INVALID_EXAMPLES(s.targets.rows = 2, "one row for each");
    EXPECT_INVALID_EXAMPLES(s.targets.stride = 0, "each output");
    EXPECT_INVALID_EXAMPLES(s.sample_weights = y, "sample_weights");
    EXPECT_INVALID_EXAMPLES(s.box_low = X, "cannot be combined with points");
    EXPECT_INVALID_EXAMPLES(s.kind = HF_LOG_LOSS_EXAMPLES, "probabilities");
    EXPECT_INVALID_HINT(HF_EXAMPLES, (void)0, "explicit rows");
    EXPECT_INVALID_HINT(HF_OWN_HINT, (void)0, "callbacks");
    EXPECT_INVALID_HINT(HF_MONOTONICITY, (void)0, "must not be empty");
    EXPECT_INVALID_HINT(HF_MONOTONICITY, s.column_count = 1, "column");
    EXPECT_INVALID_HINT(HF_MONOTONICITY, s.column_count = SIZE_MAX, "must not exceed");
    EXPECT_INVALID_HINT(HF_MONOTONICITY, (s.columns = (int32_t[]){2}, s.column_count = 1), "below the number of inputs");
    EXPECT_INVALID_HINT(HF_ODDNESS, s.box_low = X, "both be set");
    EXPECT_INVALID_HINT(HF_ODDNESS, (s.symmetries = (int32_t[]){1, HF_REVERSED(1)}, s.symmetry_count = 1), "every column once");
    EXPECT_INVALID_HINT(HF_INVARIANCE, s.symmetry_count = 1, "NULL");
    EXPECT_INVALID_HINT(HF_INVARIANCE, s.transform_count = SIZE_MAX, "65,535");
    EXPECT_INVALID_HINT(HF_INVARIANCE, (s.transforms = &(hf_transform){.kind = HF_OWN_TRANSFORM}, s.transform_count = 1), "callback");
    EXPECT_INVALID_HINT(HF_INVARIANCE, (s.transforms = &(hf_transform){HF_SHIFT, NULL, 1, 0, 1}, s.transform_count = 1), "column");
    EXPECT_INVALID_HINT(HF_ODDNESS, (s.columns = (int32_t[]){1}, s.column_count = 1), "columns apply only");
    EXPECT_INVALID_HINT(HF_ODDNESS, s.low = 0, "bounds apply only");
    EXPECT_INVALID_HINT(HF_APPROXIMATION, s.targets = hf_table_f64(y, 3, 1), "targets apply only");
    EXPECT_INVALID_HINT(HF_APPROXIMATION, (s.symmetries = (int32_t[]){1, 0}, s.symmetry_count = 1), "transforms apply only");
    EXPECT_INVALID_HINT(HF_MONOTONICITY, (s.points = s.partners = make_examples().points, s.columns = (int32_t[]){1}, s.column_count = 1), "partners cannot be combined");
    EXPECT_INVALID_HINT(HF_APPROXIMATION, s.low = NAN, "bounds");
    EXPECT_INVALID_HINT(HF_APPROXIMATION, s.lows = hf_table_f64(y, 3, 1), "one row for each");

    hf_hint hint = hf_default_hint(HF_ODDNESS);
    EXPECT_INVALID("NULL", hf_learner_add(NULL, &hint));
    EXPECT_INVALID("NULL", hf_learner_add(learner, NULL));
    EXPECT_INVALID("position", hf_learner_replace(learner, 1, &hint));
    EXPECT_INVALID("count", hf_learner_errors(learner, out, 2));
    EXPECT_INVALID("NULL", hf_learner_visits(learner, NULL, 1));
    EXPECT_INVALID("steps", hf_learner_run(learner, -1));
    EXPECT_INVALID("steps", hf_learner_run(learner, INT64_MAX));
    hint.sample = reenter_learner, hint.context = &hint;
    EXPECT_OK(hf_learner_add(learner, &hint));
    const hf_status status = hf_learner_run(learner, 5);
    CHECK(status.code == HF_STOPPED && status.hint == 1 && hf_learner_step(learner) == 1);
    hint.sample = NULL;
    EXPECT_OK(hf_learner_replace(learner, 1, &hint));
    EXPECT_OK(hf_learner_run(learner, 5));
}

static void test_learners(void) {
    hf_learner *other;
    hf_learner_settings settings = hf_default_learner_settings();
    EXPECT_INVALID("NULL", hf_learner_create(NULL, &settings, &other));
#define EXPECT_INVALID_LEARNER(change, substring) EXPECT_INVALID_CHANGE(hf_learner_settings, settings, change, substring, hf_learner_create(network, &s, &other))
    EXPECT_INVALID_LEARNER(s.batch_size = 0, "batch_size");
    EXPECT_INVALID_LEARNER(s.batch_size = SIZE_MAX, "batch_size");
    EXPECT_INVALID_LEARNER(s.threads = 257, "threads");
    EXPECT_INVALID_LEARNER(s.optimizer.learning_rate = NAN, "learning_rate");
    EXPECT_INVALID_LEARNER(s.optimizer.kind = (hf_optimizer_kind)3, "unknown");
    EXPECT_INVALID_LEARNER(s.optimizer.kind = HF_OWN_OPTIMIZER, "callback");
    EXPECT_INVALID_LEARNER(s.schedule.kind = (hf_schedule_kind)-1, "unknown");
    EXPECT_INVALID_LEARNER(s.schedule.kind = HF_OWN_SCHEDULE, "callback");
    EXPECT_INVALID_LEARNER(s.schedule.kind = HF_MAXIMUM_WEIGHTED_ERROR, "weights");
    EXPECT_INVALID_LEARNER((s.schedule.kind = HF_MAXIMUM_ERROR, s.schedule.weights = X), "weights");
    EXPECT_INVALID_LEARNER((s.schedule.kind = HF_WEIGHTED_ROTATION, s.schedule.weights = X, s.schedule.weight_count = SIZE_MAX / 2 + 2), "each hint");
    EXPECT_INVALID_LEARNER((s.schedule.kind = HF_SIMPLE_ROTATION, s.schedule.stochastic = 1), "stochastic");

    settings.schedule = (hf_schedule){.kind = HF_WEIGHTED_ROTATION, .weights = X, .weight_count = 2};
    recreate_learner(settings);
    EXPECT_INVALID("for each hint", hf_learner_run(learner, 1));
    settings.schedule = (hf_schedule){.kind = HF_OWN_SCHEDULE, .choose = choose_invalid_index};
    recreate_learner(settings);
    EXPECT_INVALID("no hint", hf_learner_run(learner, 1));

    settings = hf_default_learner_settings();
    settings.optimizer.kind = HF_SGD, settings.optimizer.learning_rate = 1e30;
    recreate_learner(settings);
    EXPECT_STATUS(HF_DIVERGED, "learning rate", hf_learner_run(learner, 100));
    EXPECT_OK(hf_network_get_parameters(network, out, 13));
    EXPECT_OK(hf_network_set_parameters(network, out, 13));
}

/* A run that could not change the network fails before its first step. */
static void test_ineffective_runs(void) {
    hf_learner_settings settings = hf_default_learner_settings();
    hf_hint disabled = make_examples();
    int64_t visits[2];
    disabled.weight = 0;
    EXPECT_OK(hf_network_set_parameters(network, (double[13]){0}, 13));
    settings.optimizer.cosine_steps = 10;
    recreate_learner(settings);
    EXPECT_OK(hf_learner_add(learner, &disabled));
    EXPECT_OK(hf_learner_run(learner, 6));
    EXPECT_INVALID("cosine_steps", hf_learner_run(learner, 5));
    EXPECT_OK(hf_learner_visits(learner, visits, 2));
    CHECK(visits[0] == 6 && visits[1] == 0);
    EXPECT_OK(hf_learner_run(learner, 4));
    EXPECT_OK(hf_learner_replace(learner, 0, &disabled));
    EXPECT_INVALID("weight=0", hf_learner_run(learner, 0));
}

static double return_nan(double d, void *context) { return (void)d, (void)context, NAN; }

static void test_committees(void) {
    hf_committee_settings defaults = hf_default_committee_settings();
    hf_committee *committee;
    hf_workspace *workspace;
    const double weights[9] = {0, 0, 1, 0, 0, 1, 0, 0, 1};
    EXPECT_INVALID("NULL", hf_committee_create(2, NULL, &committee));
    EXPECT_INVALID("input", hf_committee_create(0, &defaults, &committee));
    EXPECT_INVALID("2^24", hf_committee_create(SIZE_MAX / 2, &defaults, &committee));
#define EXPECT_INVALID_COMMITTEE(change, substring) EXPECT_INVALID_CHANGE(hf_committee_settings, defaults, change, substring, hf_committee_create(2, &s, &committee))
    EXPECT_INVALID_COMMITTEE(s.members = 2, "odd");
    EXPECT_INVALID_COMMITTEE(s.members = SIZE_MAX, "odd");
    EXPECT_INVALID_COMMITTEE(s.rule = HF_OWN_RULE, "callback");
    EXPECT_INVALID_COMMITTEE(s.share = return_nan, "callback");
    EXPECT_INVALID_COMMITTEE(s.learning_rate = 0, "learning_rate");
    EXPECT_INVALID_COMMITTEE(s.max_epochs = 0, "max_epochs");
    for (int is_custom = 0; is_custom < 2; is_custom++) {
        const hf_code code = is_custom ? HF_STOPPED : HF_DIVERGED;
        defaults.learning_rate = 1e200, defaults.rule = is_custom ? HF_OWN_RULE : HF_INVERSE, defaults.share = is_custom ? return_nan : NULL;
        EXPECT_OK(hf_committee_create(2, &defaults, &committee));
        EXPECT_OK(hf_committee_set_weights(committee, weights, 9));
        EXPECT_INVALID("count", hf_committee_set_weights(committee, weights, 8));
        EXPECT_INVALID("finite", hf_committee_set_weights(committee, (double[9]){NAN}, 9));
        EXPECT_INVALID("labels", hf_committee_correct(committee, X, 0, NULL));
        EXPECT_INVALID("finite", hf_committee_correct(committee, with_nan, 1, NULL));
        EXPECT_INVALID("NULL", hf_committee_fit(committee, X, NULL, 3, NULL));
        EXPECT_INVALID("rows", hf_committee_fit(committee, X, y, 0, NULL));
        EXPECT_INVALID("rows", hf_committee_fit(committee, X, y, SIZE_MAX, NULL));
        EXPECT_STATUS(code, "", hf_committee_correct(committee, X, -1, NULL));
        EXPECT_STATUS(code, "", hf_committee_fit(committee, X, y, 3, NULL));
        EXPECT_OK(hf_committee_get_weights(committee, out, 9));
        CHECK(!memcmp(out, weights, sizeof weights));
        EXPECT_OK(is_custom ? hf_committee_workspace_create(committee, &workspace) : hf_workspace_create(network, 1, &workspace));
        EXPECT_INVALID(is_custom ? "finite" : "another model", hf_committee_predict(committee, workspace, with_nan, 3, out));
        hf_workspace_free(workspace);
        hf_committee_free(committee);
    }
}

int main(void) {
    test_kernels();
    test_networks();
    test_hints();
    test_learners();
    test_ineffective_runs();
    test_committees();
    hf_learner_free(learner);
    hf_network_free(network);
    hf_network_free(NULL), hf_workspace_free(NULL), hf_learner_free(NULL), hf_committee_free(NULL);
    CHECK(hf_network_parameter_count(NULL) == 0 && hf_learner_step(NULL) == 0);
    return 0;
}
