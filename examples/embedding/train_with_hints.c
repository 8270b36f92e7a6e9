/* Learn tanh from examples with x > 0. The oddness and monotonicity hints determine x < 0. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include <hintfast.h>

static void check_status(hf_status status) {
    if (status.code == HF_OK) return;
    fprintf(stderr, "hintfast: %s\n", status.message);
    exit(EXIT_FAILURE);
}

int main(void) {
    enum { ROW_COUNT = 40 };
    float x[ROW_COUNT], y[ROW_COUNT];
    for (int i = 0; i < ROW_COUNT; i++) {
        x[i] = (float)(2 * hf_uniform(0, i));
        y[i] = tanhf(x[i]);
    }

    const size_t layers[] = {1, 16, 1};
    const hf_network_settings network_settings = hf_default_network_settings();
    hf_network *network;
    check_status(hf_network_create(layers, 3, &network_settings, &network));

    hf_learner_settings learner_settings = hf_default_learner_settings();
    learner_settings.schedule.kind = HF_ADAPTIVE_MINIMIZATION;
    hf_learner *learner;
    check_status(hf_learner_create(network, &learner_settings, &learner));

    hf_hint examples = hf_default_hint(HF_EXAMPLES);
    examples.points = hf_table_f32(x, ROW_COUNT, 1);
    examples.targets = hf_table_f32(y, ROW_COUNT, 1);
    check_status(hf_learner_add(learner, &examples));

    const hf_hint oddness = hf_default_hint(HF_ODDNESS);
    check_status(hf_learner_add(learner, &oddness));

    const int32_t increasing[] = {0};
    hf_hint monotonicity = hf_default_hint(HF_MONOTONICITY);
    monotonicity.columns = increasing;
    monotonicity.column_count = 1;
    check_status(hf_learner_add(learner, &monotonicity));

    check_status(hf_learner_run(learner, 30000));

    const float test_input = -1.5f;
    float prediction;
    hf_workspace *workspace;
    check_status(hf_workspace_create(network, 1, &workspace));
    check_status(hf_predict_f32(network, workspace, &test_input, 1, &prediction));
    printf("tanh(%.1f) is %.3f, and the network predicts %.3f\n", test_input, tanhf(test_input),
           prediction);

    hf_workspace_free(workspace);
    hf_learner_free(learner);
    hf_network_free(network);
    return 0;
}
