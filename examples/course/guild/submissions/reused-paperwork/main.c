/* Visits the office only before a thief's first robbery. */
#define FAULT REUSED_PAPERWORK
#include "solution.c"
