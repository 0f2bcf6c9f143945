/* Admits a writer whenever no reader is inside, even beside another writer. */
#define FAULT CONCURRENT_WRITERS
#include "solution.c"
