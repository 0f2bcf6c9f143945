/* A token ring of 5 rounds, in which the listener and the main thread both advance a Lamport clock.
 *   correct  pass: the clock is accessed only under the mutex.
 *   race     crashed, with -fsanitize=thread: the main thread increments the clock with no lock and no call between
 *            the load and the store, while the listener handles a heartbeat.
 *   overrun  crashed, with -fsanitize=address: an array with an element for each rank is one element too short.
 */
#include <mpi.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { TOKEN, HEARTBEAT };
enum { ROUND_COUNT = 5 };
static int rank, size, lamport_clock, *last_timestamps;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static sem_t token_arrived;

static void *run_listener(void *unused) {
    for (int index = rank == 0, received; index < 2 * ROUND_COUNT; index++) {
        MPI_Status status;
        MPI_Recv(&received, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
        last_timestamps[status.MPI_SOURCE] = received;
        pthread_mutex_lock(&mutex);
        lamport_clock = (received > lamport_clock ? received : lamport_clock) + 1;
        pthread_mutex_unlock(&mutex);
        if (status.MPI_TAG == TOKEN) sem_post(&token_arrived);
    }
    return unused;
}

static void send_message(int tag, int destination, int uses_mutex) {
    if (uses_mutex) pthread_mutex_lock(&mutex);
    int timestamp = ++lamport_clock;
    if (uses_mutex) pthread_mutex_unlock(&mutex);
    MPI_Send(&timestamp, 1, MPI_INT, destination, tag, MPI_COMM_WORLD);
}

int main(int argc, char **argv) {
    int provided;
    pthread_t listener;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int uses_mutex = strcmp(argv[1], "race"), next = (rank + 1) % size;
    last_timestamps = calloc(size - !strcmp(argv[1], "overrun"), sizeof(int));
    sem_init(&token_arrived, 0, rank == 0);
    pthread_create(&listener, NULL, run_listener, NULL);
    for (int turn = rank; turn < ROUND_COUNT * size; turn += size) {
        send_message(HEARTBEAT, next, uses_mutex);
        sem_wait(&token_arrived);
        printf("rank %d is inside the section\n", rank);
        sleep(1);
        printf("rank %d has left the section\n", rank);
        if (turn + 1 < ROUND_COUNT * size) send_message(TOKEN, next, uses_mutex);
    }
    pthread_join(listener, NULL);
    free(last_timestamps);
    MPI_Finalize();
    return 0;
}
