/* Sends the deferred replies from rank 1 on, so those for rank 0 are lost. */
#define FAULT LOST_REPLY
#include "solution.c"
