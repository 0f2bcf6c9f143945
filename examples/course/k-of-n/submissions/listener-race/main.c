/* Unlocks the mutex between the check and the wait, so the listener's last signal can be lost. */
#define FAULT LISTENER_RACE
#include "solution.c"
