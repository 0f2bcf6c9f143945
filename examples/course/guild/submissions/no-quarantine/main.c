/* Releases a house as soon as the pair has left it. */
#define FAULT NO_QUARANTINE
#include "solution.c"
