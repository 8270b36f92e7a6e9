#define TARGET_BASELINE
#define REAL_BYTES 8
#include "../kernel_table.h"
