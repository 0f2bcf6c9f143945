#include "solution.c"
