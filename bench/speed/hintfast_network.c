/* Training and prediction with libhintfast, which test_c_library.py calls through ctypes. */
#include <stdio.h>
#include <stdlib.h>

#include <hintfast.h>

typedef struct {
    hf_network *network;
    hf_learner *learner;
    hf_workspace *workspace;
    hf_table X;
} Model;

static void check_status(hf_status status) {
    if (status.code == HF_OK) return;
    fprintf(stderr, "%s\n", status.message);
    abort();
}

/* If use_hints is non-zero, this is the workload of bench/workloads.py. Otherwise it has only the examples. */
Model *create_model(const size_t *layers, size_t layer_count, int use_relu, const double *parameters, const float *X,
                    const float *y, size_t row_count, size_t batch_size, int use_hints, size_t seed) {
    static const int32_t increasing_columns[] = {0};
    Model *model = malloc(sizeof *model);
    model->X = hf_table_f32(X, row_count, layers[0]);

    hf_network_settings network_settings = hf_default_network_settings();
    network_settings.activation = use_relu ? HF_RELU : HF_TANH;
    check_status(hf_network_create(layers, layer_count, &network_settings, &model->network));
    check_status(hf_network_set_parameters(model->network, parameters, hf_network_parameter_count(model->network)));
    check_status(hf_workspace_create(model->network, 1, &model->workspace));

    hf_learner_settings learner_settings = hf_default_learner_settings();
    learner_settings.batch_size = batch_size;
    learner_settings.seed = seed;
    check_status(hf_learner_create(model->network, &learner_settings, &model->learner));

    hf_hint hints[] = {hf_default_hint(HF_EXAMPLES), hf_default_hint(HF_ODDNESS), hf_default_hint(HF_MONOTONICITY)};
    hints[0].points = model->X;
    hints[0].targets = hf_table_f32(y, row_count, 1);
    hints[2].columns = increasing_columns;
    hints[2].column_count = 1;
    for (int i = 0; i < (use_hints ? 3 : 1); i++) check_status(hf_learner_add(model->learner, &hints[i]));
    return model;
}

void run_steps(Model *model, size_t step_count) { check_status(hf_learner_run(model->learner, (int64_t)step_count)); }

void predict_each_row(Model *model, float *y) {
    const float *X = model->X.data;
    for (size_t i = 0; i < model->X.rows; i++)
        check_status(hf_predict_f32(model->network, model->workspace, X + i * model->X.columns, 1, y + i));
}
