/* Five philosophers eat in rounds that barriers separate. Each prints its own meal, and rank 0 also prints all meals.
 *   correct     pass: two philosophers that are not neighbours eat in each round.
 *   wraparound  broken: even and odd ranks alternate, but ranks 4 and 0 are neighbours.
 *   serial      broken by `min_peak`: one philosopher eats in each round.
 */
#include "support.h"

static int is_eating(int philosopher, int round) {
    if (has_mode("wraparound")) return philosopher % 2 == round % 2;
    return philosopher == round % size || (!has_mode("serial") && philosopher == (round + 2) % size);
}

static void announce_meals(const char *action, int round) {
    for (int philosopher = 0; philosopher < size; philosopher++)
        if (rank == 0 && is_eating(philosopher, round)) printf("%s philosopher %d\n", action, philosopher);
    MPI_Barrier(MPI_COMM_WORLD);
}

int main(int argc, char **argv) {
    start_mpi(argc, argv);
    for (int round = 0;; round++) {
        announce_meals("seats", round);
        if (is_eating(rank, round)) {
            puts("eats");
            sleep(1);
            puts("thinks");
        }
        MPI_Barrier(MPI_COMM_WORLD);
        announce_meals("dismisses", round);
    }
}
