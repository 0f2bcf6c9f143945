/* Waits for the replies of all peers, so the second slot is never used. */
#define FAULT ONE_SLOT
#include "solution.c"
