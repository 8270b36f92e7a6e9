/* Loops that call an exported model once per row, for test_c_library.py. */
#include <stddef.h>

#include "model.h"

void predict_each_row(const double *X, size_t row_count, double *y) {
    for (size_t i = 0; i < row_count; i++) model_predict(X + i * MODEL_INPUTS, y + i * MODEL_OUTPUTS);
}

void differentiate_each_row(const double *X, size_t row_count, double *jacobians) {
    for (size_t i = 0; i < row_count; i++)
        model_jacobian(X + i * MODEL_INPUTS, jacobians + i * MODEL_OUTPUTS * MODEL_INPUTS);
}
