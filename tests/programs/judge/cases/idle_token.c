/* The listeners forward a token with no sleep while no rank requests it. The main threads request it for ever.
 *   correct    pass: a listener keeps the token if its main thread has requested it.
 *   skip_rank  stuck: the listener of rank 1 always forwards the token, so its main thread starves.
 */
#include <mpi.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static int rank, size, ignores_requests;
static atomic_int is_requesting;
static sem_t granted, released;

static void *run_listener(void *unused) {
    if (rank == 0) MPI_Send(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD);
    for (;;) {
        MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (!ignores_requests && atomic_exchange(&is_requesting, 0)) {
            sem_post(&granted);
            sem_wait(&released);
        }
        MPI_Send(NULL, 0, MPI_INT, (rank + 1) % size, 0, MPI_COMM_WORLD);
    }
    return unused;
}

int main(int argc, char **argv) {
    int provided;
    pthread_t listener;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    ignores_requests = rank == 1 && !strcmp(argv[1], "skip_rank");
    sem_init(&granted, 0, 0);
    sem_init(&released, 0, 0);
    pthread_create(&listener, NULL, run_listener, NULL);
    for (;;) {
        sleep(5 + rank);
        is_requesting = 1;
        sem_wait(&granted);
        printf("rank %d is inside the section\n", rank);
        sleep(1);
        printf("rank %d has left the section\n", rank);
        sem_post(&released);
    }
}
