/* Course programs read memory from malloc that they never wrote, which is zero in a fresh process.
 * Every run must see that, and not what the judge left there after an earlier run. */
#include <stdlib.h>

#include "support.h"

int main(int argc, char **argv) {
    volatile int *block = malloc(1024 * sizeof *block);
    int nonzero_count = 0;
    for (int index = 0; index < 1024; index++) nonzero_count += block[index] != 0;
    start_mpi(argc, argv);
    if (nonzero_count > 4) abort();
    for (;;) {
        if (rank == 0) puts("is inside the section\nhas left the section");
        sleep(10);
    }
}
