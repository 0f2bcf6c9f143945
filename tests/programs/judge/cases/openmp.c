/* A token ring of 5 rounds, built with -fopenmp.
 *   sections    pass: one section is the listener, and the other polls its counter in a critical construct.
 *   lost_token  stuck: like sections, but the fifth turn does not forward the token.
 *   barrier     pass: a team of three works in the section, and a barrier precedes the master's send.
 *   no_barrier  broken: the master sends the token while thread 1, which prints the leave line, still works.
 */
#include <mpi.h>
#include <omp.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { ROUND_COUNT = 5 };
static int rank, size, token_count;

static void receive_token(void) { MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE); }

static void forward_token(int turn) {
    if (turn + 1 < ROUND_COUNT * size) MPI_Send(NULL, 0, MPI_INT, (rank + 1) % size, 0, MPI_COMM_WORLD);
}

static void run_sections(int lost_turn) {
    token_count = rank == 0;
#pragma omp parallel sections num_threads(2)
    {
#pragma omp section
        for (int round = rank == 0; round < ROUND_COUNT; round++) {
            receive_token();
#pragma omp critical
            token_count++;
        }
#pragma omp section
        for (int round = 0; round < ROUND_COUNT; round++) {
            for (int has_token = 0; !has_token;) {
#pragma omp critical
                has_token = token_count > round;
            }
            printf("rank %d is inside the section\n", rank);
            sleep(1);
            printf("rank %d has left the section\n", rank);
            if (round * size + rank != lost_turn) forward_token(round * size + rank);
        }
    }
}

static void run_team(int has_barrier) {
#pragma omp parallel num_threads(3)
    for (int turn = rank; turn < ROUND_COUNT * size; turn += size) {
#pragma omp master
        {
            if (turn > 0) receive_token();
            printf("rank %d is inside the section\n", rank);
        }
#pragma omp barrier
        sleep(1 + omp_get_thread_num() % 2);
        if (omp_get_thread_num() == 1) printf("rank %d has left the section\n", rank);
        if (has_barrier) {
#pragma omp barrier
        }
#pragma omp master
        forward_token(turn);
#pragma omp barrier
    }
}

int main(int argc, char **argv) {
    int provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (strstr(argv[1], "barrier")) run_team(!strcmp(argv[1], "barrier"));
    else run_sections(!strcmp(argv[1], "lost_token") ? 4 : -1);
    MPI_Finalize();
    return 0;
}
