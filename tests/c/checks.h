#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <hintfast.h>

#define LENGTH(array) (sizeof(array) / sizeof *(array))
#define CHECK(condition) check(condition, #condition, "", __LINE__)
#define EXPECT_STATUS(code, substring, call) check_status(call, code, substring, #call, __LINE__)
#define EXPECT_INVALID(substring, call) EXPECT_STATUS(HF_INVALID, substring, call)
#define EXPECT_OK(call) EXPECT_STATUS(HF_OK, "success", call)

static inline void check(int is_true, const char *condition, const char *detail, int line) {
    if (is_true) return;
    fprintf(stderr, "line %d: %s %s\n", line, condition, detail);
    exit(1);
}

static inline void check_status(hf_status status, hf_code code, const char *substring, const char *call, int line) {
    check(status.code == code && strstr(status.message, substring), call, status.message, line);
}
