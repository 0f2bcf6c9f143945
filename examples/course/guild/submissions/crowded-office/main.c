/* Counts one desk for a pair, instead of two. */
#define FAULT CROWDED_OFFICE
#include "solution.c"
