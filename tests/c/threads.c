/* Threads can share a model, results do not depend on the thread count, and HF_STACK_BYTES suffices. */
#define _POSIX_C_SOURCE 200809L
#include <pthread.h>

#include "checks.h"

enum { ROWS = 601, INPUTS = 70, STACK_SIZE = 1 << 20, FILL_BYTE = 0xA5 };
static float X[ROWS * INPUTS], expected[ROWS], actual[2][ROWS];
static hf_network *network;

static void predict(size_t threads, size_t rows_per_call, float *y) {
    hf_workspace *workspace;
    EXPECT_OK(hf_workspace_create(network, threads, &workspace));
    for (size_t i = 0; i < ROWS; i += rows_per_call) EXPECT_OK(hf_predict_f32(network, workspace, X + i * INPUTS, rows_per_call, y + i));
    hf_workspace_free(workspace);
}

static void *predict_row_by_row(void *y) { return predict(1, 1, y), NULL; }

static void *train_and_predict(void *stack_top) {
    hf_learner_settings settings = hf_default_learner_settings();
    hf_hint examples = hf_default_hint(HF_EXAMPLES);
    hf_learner *learner;
    *(uintptr_t *)stack_top = (uintptr_t)__builtin_frame_address(0);
    examples.points = hf_table_f32(X, ROWS, INPUTS), examples.targets = hf_table_f32(X, ROWS, 1);
    EXPECT_OK(hf_learner_create(network, &settings, &learner));
    EXPECT_OK(hf_learner_add(learner, &examples));
    EXPECT_OK(hf_learner_run(learner, 2));
    hf_learner_free(learner);
    return predict(1, ROWS, expected), NULL;
}

static size_t measure_stack_usage(void *(*function)(void *)) {
    unsigned char *stack;
    uintptr_t stack_top;
    pthread_attr_t attributes;
    pthread_t thread;
    CHECK(!posix_memalign((void **)&stack, 4096, STACK_SIZE));
    memset(stack, FILL_BYTE, STACK_SIZE);
    CHECK(!pthread_attr_init(&attributes) && !pthread_attr_setstack(&attributes, stack, STACK_SIZE));
    CHECK(!pthread_create(&thread, &attributes, function, &stack_top) && !pthread_join(thread, NULL));
    pthread_attr_destroy(&attributes);
    size_t untouched_bytes = 0;
    while (stack[untouched_bytes] == FILL_BYTE) untouched_bytes++;
    const size_t used_bytes = stack_top - (uintptr_t)(stack + untouched_bytes);
    free(stack);
    return used_bytes;
}

int main(void) {
    hf_network_settings settings = hf_default_network_settings();
    settings.activation = HF_RELU; /* its backward pass has the largest stack frames */
    pthread_t threads[2];
    for (int i = 0; i < ROWS * INPUTS; i++) X[i] = (float)hf_uniform(0, i);
    EXPECT_OK(hf_network_create((size_t[]){INPUTS, 300, 130, 1}, 4, &settings, &network));
#ifdef __SANITIZE_ADDRESS__ /* its frames are larger, and it poisons the stack */
    (void)measure_stack_usage, train_and_predict(&(uintptr_t){0});
#else
    const size_t used_bytes = measure_stack_usage(train_and_predict);
    printf("%zu bytes of stack\n", used_bytes);
    CHECK(0 < used_bytes && used_bytes <= HF_STACK_BYTES);
#endif

    for (int t = 0; t < 2; t++) CHECK(!pthread_create(&threads[t], NULL, predict_row_by_row, actual[t]));
    for (int t = 0; t < 2; t++) CHECK(!pthread_join(threads[t], NULL) && !memcmp(expected, actual[t], sizeof expected));
    memset(actual, 0, sizeof actual);
    predict(3, ROWS, actual[0]);
    CHECK(!memcmp(expected, actual[0], sizeof expected));
    hf_network_free(network);
    return 0;
}
