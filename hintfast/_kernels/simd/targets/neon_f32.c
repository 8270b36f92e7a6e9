#if defined(__aarch64__)
#define TARGET_NEON
#define REAL_BYTES 4
#include "../kernel_table.h"
#endif
