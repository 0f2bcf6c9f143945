/* A reduction elects the highest rank. With "terms" there are three elections, each with another winner.
 * With "runs_on" the ranks then meet at barriers for ever.
 *   correct      pass: one rank takes office, and all name it.
 *   disagree     broken: in the last term, rank 1 names another leader.
 *   undecided    broken if it ends, else stuck: in the last term, rank 1 names no leader.
 *   lowest       broken only by `value`: all agree on the lowest rank.
 *   two_leaders  broken: rank 1 also takes office, after a barrier that follows the winner's line.
 *   abstains     broken: in about half of the runs, the election ends with no line at all.
 */
#include <time.h>

#include "support.h"

static void run_election(int term, int is_faulty) {
    int bid[2] = {(rank + term) % size, rank}, best_bid[2];
    MPI_Allreduce(bid, best_bid, 1, MPI_2INT, has_mode("lowest") ? MPI_MINLOC : MPI_MAXLOC, MPI_COMM_WORLD);
    int leader = best_bid[1];
    if (rank == leader) printf("takes office in term %d\n", term);
    sleep(1);
    MPI_Barrier(MPI_COMM_WORLD);
    if (is_faulty && has_mode("two_leaders")) printf("takes office in term %d\n", term);
    if (is_faulty && has_mode("disagree")) leader = rank;
    if (is_faulty && has_mode("undecided")) return;
    printf("the leader of term %d is %d\n", term, leader);
}

int main(int argc, char **argv) {
    start_mpi(argc, argv);
    int term_count = has_mode("terms") ? 3 : 1;
    if (has_mode("abstains") && time(0) % 2) term_count = 0;
    for (int term = 0; term < term_count; term++) run_election(term, rank == 1 && term == term_count - 1);
    while (has_mode("runs_on")) {
        sleep(1);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    MPI_Finalize();
}
