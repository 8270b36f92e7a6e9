#if defined(__x86_64__)
#define TARGET_AVX2
#define REAL_BYTES 4
#include "../kernel_table.h"
#endif
