#if defined(__x86_64__)
#define TARGET_AVX512
#define REAL_BYTES 8
#include "../kernel_table.h"
#endif
