/* Make each allocation fail in turn, and check that steps and predictions do not allocate. */
#define _GNU_SOURCE
#include <dlfcn.h>

#include "checks.h"

/* The library allocates only through these two. A sanitizer calls them previous_count it is initialized. */
static long allocation_count, failing_index = -1;
#define INTERPOSE(name, first_type)                                              \
    __attribute__((no_sanitize("address"))) void *name(first_type a, size_t b) { \
        void *(*next)(first_type, size_t);                                       \
        *(void **)&next = dlsym(RTLD_NEXT, #name);                               \
        return allocation_count++ == failing_index ? NULL : next(a, b);          \
    }
INTERPOSE(calloc, size_t)
INTERPOSE(realloc, void *)

static long failure_count;

/* The call either succeeds, or reports the failed allocation and succeeds on the retry. */
#define RETRY_ON_NO_MEMORY(call)                           \
    do {                                                   \
        const hf_status status = call;                     \
        if (status.code) {                                 \
            EXPECT_STATUS(HF_NO_MEMORY, "memory", status); \
            failure_count++;                               \
            EXPECT_OK(call);                               \
        }                                                  \
    } while (0)
#define EXPECT_NO_ALLOCATION(call)                    \
    do {                                              \
        const long previous_count = allocation_count; \
        EXPECT_OK(call);                              \
        CHECK(allocation_count == previous_count);    \
    } while (0)

enum { RESULT_COUNT = 4 + 8 + 4 + 2 };

static void run_scenario(double *results) {
    static const double X[] = {-1, -1, -1, 1, 1, -1, 1, 1}, y[] = {1, -1, -1, 1};
    static const int32_t swap[] = {1, 0};
    hf_network_settings network_settings = hf_default_network_settings();
    hf_learner_settings settings = hf_default_learner_settings();
    hf_committee_settings committee_settings = hf_default_committee_settings();
    hf_hint examples = hf_default_hint(HF_EXAMPLES), symmetry = hf_default_hint(HF_INVARIANCE);
    hf_network *network;
    hf_learner *learner;
    hf_committee *committee;
    hf_workspace *workspace, *committee_workspace;
    network_settings.dtype = HF_FLOAT64, settings.schedule.kind = HF_ADAPTIVE_MINIMIZATION;
    examples.points = hf_table_f64(X, 4, 2), examples.targets = hf_table_f64(y, 4, 1);
    symmetry.symmetries = swap, symmetry.symmetry_count = 1;

    RETRY_ON_NO_MEMORY(hf_network_create((size_t[]){2, 5, 1}, 3, &network_settings, &network));
    RETRY_ON_NO_MEMORY(hf_learner_create(network, &settings, &learner));
    RETRY_ON_NO_MEMORY(hf_learner_add(learner, &examples));
    EXPECT_NO_ALLOCATION(hf_learner_run(learner, 10));
    RETRY_ON_NO_MEMORY(hf_learner_add(learner, &symmetry));
    RETRY_ON_NO_MEMORY(hf_learner_replace(learner, 0, &examples));
    EXPECT_NO_ALLOCATION(hf_learner_run(learner, 10));
    RETRY_ON_NO_MEMORY(hf_workspace_create(network, 1, &workspace));
    EXPECT_NO_ALLOCATION(hf_predict_f64(network, workspace, X, 4, results));
    EXPECT_NO_ALLOCATION(hf_jacobian_f64(network, workspace, X, 4, results + 4));
    EXPECT_NO_ALLOCATION(hf_learner_errors(learner, results + 16, 2));

    RETRY_ON_NO_MEMORY(hf_committee_create(2, &committee_settings, &committee));
    RETRY_ON_NO_MEMORY(hf_committee_set_weights(committee, (double[9]){1, 2, 0, -1, 3, 1, 2, -2, 1}, 9));
    EXPECT_NO_ALLOCATION(hf_committee_correct(committee, X, 1, NULL));
    RETRY_ON_NO_MEMORY(hf_committee_fit(committee, X, y, 4, NULL));
    RETRY_ON_NO_MEMORY(hf_committee_workspace_create(committee, &committee_workspace));
    EXPECT_NO_ALLOCATION(hf_committee_predict(committee, committee_workspace, X, 4, results + 12));

    hf_network_free(network);
    hf_learner_free(learner);
    hf_workspace_free(workspace);
    hf_committee_free(committee);
    hf_workspace_free(committee_workspace);
}

int main(void) {
    double expected[RESULT_COUNT], results[RESULT_COUNT];
    allocation_count = 0;
    run_scenario(expected);
    const long total_count = allocation_count;
    for (failing_index = 0; failing_index < total_count; failing_index++) {
        allocation_count = 0;
        run_scenario(results);
        CHECK(!memcmp(results, expected, sizeof results));
    }
    failing_index = -1;
    CHECK(total_count > 20 && failure_count == total_count);
    return 0;
}
