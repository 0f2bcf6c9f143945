/* Does not compile: slot_queue.h was not submitted. */
#include "slot_queue.h"
#include "solution.c"
