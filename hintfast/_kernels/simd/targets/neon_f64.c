#if defined(__aarch64__)
#define TARGET_NEON
#define REAL_BYTES 8
#include "../kernel_table.h"
#endif
