/* Takes the announcement's MPI_SOURCE for the leader, instead of its payload. */
#define FAULT SENDER_AS_LEADER
#include "solution.c"
