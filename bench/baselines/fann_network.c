/* FANN baseline in single precision, which bench/speed/test_c_library.py calls through ctypes. */
#include <stdlib.h>

#include <floatfann.h>

enum { MAX_LAYERS = 8 };

typedef struct {
    struct fann *network;
    struct fann_train_data *data;
} Model;

Model *create_model(const size_t *layers, size_t layer_count, float *X, float *y, size_t row_count, int use_rprop) {
    Model *model = malloc(sizeof *model);
    unsigned widths[MAX_LAYERS];
    for (size_t i = 0; i < layer_count; i++) widths[i] = (unsigned)layers[i];
    model->network = fann_create_standard_array((unsigned)layer_count, widths);
    fann_set_activation_function_hidden(model->network, FANN_SIGMOID_SYMMETRIC);
    fann_set_activation_function_output(model->network, FANN_LINEAR);
    fann_set_activation_steepness_hidden(model->network, 1); /* the symmetric sigmoid is then tanh */
    fann_set_activation_steepness_output(model->network, 1);
    fann_set_train_error_function(model->network, FANN_ERRORFUNC_LINEAR);
    fann_set_training_algorithm(model->network, use_rprop ? FANN_TRAIN_RPROP : FANN_TRAIN_INCREMENTAL);
    fann_set_learning_rate(model->network, 0.01f); /* the default of 0.7 diverges with a linear output */
    model->data = fann_create_train((unsigned)row_count, widths[0], 1);
    for (size_t i = 0; i < row_count; i++) {
        for (size_t j = 0; j < layers[0]; j++) model->data->input[i][j] = X[i * layers[0] + j];
        model->data->output[i][0] = y[i];
    }
    return model;
}

void train_epoch(Model *model) { fann_train_epoch(model->network, model->data); }

void predict_each_row(Model *model, float *y) {
    for (unsigned i = 0; i < model->data->num_data; i++) y[i] = *fann_run(model->network, model->data->input[i]);
}
