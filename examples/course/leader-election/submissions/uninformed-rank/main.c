/* Stops the announcement too early, so the leader's predecessor never learns the result. */
#define FAULT UNINFORMED_RANK
#include "solution.c"
