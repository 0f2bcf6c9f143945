/* Never releases a house, so all pairs end up waiting. */
#define FAULT UNRELEASED_HOUSE
#include "solution.c"
