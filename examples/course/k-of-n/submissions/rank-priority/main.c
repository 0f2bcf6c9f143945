/* Compares ranks instead of timestamps, so a lower rank overtakes requests that it has already approved. */
#define FAULT RANK_PRIORITY
#include "solution.c"
