/* Exits without MPI_Finalize. */
#define FAULT NO_FINALIZE
#include "solution.c"
