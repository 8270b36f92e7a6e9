#define TARGET_BASELINE
#define REAL_BYTES 4
#include "../kernel_table.h"
