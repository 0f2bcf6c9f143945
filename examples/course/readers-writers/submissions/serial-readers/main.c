/* Treats readers as writers, so they never share the library. */
#define FAULT SERIAL_READERS
#include "solution.c"
