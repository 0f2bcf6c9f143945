/* Lets readers overtake a waiting writer, so overlapping readers exclude it for ever. */
#define FAULT WRITER_STARVATION
#include "solution.c"
