/* Rank 0 grants the section in FIFO order and never enters. Every other rank has a listener, which receives its grants
 * and answers the heartbeats that its neighbour sends in each round. The rounds never end.
 *   correct         pass: every request is granted.
 *   finished        pass: rank 1 ends its rounds after the third, and joins its listener, which keeps answering.
 *   finished_sleep  pass: likewise, but it then sleeps in an infinite loop.
 *   late_leave      pass: the leave line follows the release, under a mutex that the listener also takes.
 *   starve          stuck: the third request of rank 1 is discarded, while its listener keeps answering.
 *   lock_order      stuck: the main thread and the listener of rank 1 lock two mutexes in opposite orders.
 */
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { REQUEST, GRANT, RELEASE, HEARTBEAT, ANSWER };
static const char *mode;
static char send_buffer[1 << 20];
static int rank, size, is_granted;
static pthread_mutex_t state_mutex = PTHREAD_MUTEX_INITIALIZER, clock_mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t grant_arrived = PTHREAD_COND_INITIALIZER;

static int has_mode(const char *name) { return !strcmp(mode, name); }

static void send_message(int destination, int tag) { MPI_Bsend(NULL, 0, MPI_INT, destination, tag, MPI_COMM_WORLD); }

static void serve_clients(void) {
    for (int request_count = 0;;) {
        MPI_Status status;
        MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, REQUEST, MPI_COMM_WORLD, &status);
        if (has_mode("starve") && status.MPI_SOURCE == 1 && ++request_count == 3) continue;
        send_message(status.MPI_SOURCE, GRANT);
        MPI_Recv(NULL, 0, MPI_INT, status.MPI_SOURCE, RELEASE, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
}

static void *run_listener(void *unused) {
    for (;;) {
        MPI_Status status;
        MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
        pthread_mutex_lock(&state_mutex);
        pthread_mutex_lock(&clock_mutex);
        if (status.MPI_TAG == HEARTBEAT) send_message(status.MPI_SOURCE, ANSWER);
        if (status.MPI_TAG == GRANT) is_granted = 1, pthread_cond_signal(&grant_arrived);
        pthread_mutex_unlock(&clock_mutex);
        pthread_mutex_unlock(&state_mutex);
    }
    return unused;
}

static void run_round(void) {
    int is_reversed = rank == 1 && has_mode("lock_order");
    send_message(rank % (size - 1) + 1, HEARTBEAT);
    pthread_mutex_lock(is_reversed ? &clock_mutex : &state_mutex);
    pthread_mutex_lock(is_reversed ? &state_mutex : &clock_mutex);
    send_message(0, REQUEST);
    pthread_mutex_unlock(&clock_mutex);
    while (!is_granted) pthread_cond_wait(&grant_arrived, &state_mutex);
    is_granted = 0;
    pthread_mutex_unlock(&state_mutex);
    printf("rank %d is inside the section\n", rank);
    sleep(1);
    if (has_mode("late_leave")) send_message(0, RELEASE);
    pthread_mutex_lock(&state_mutex);
    printf("rank %d has left the section\n", rank);
    pthread_mutex_unlock(&state_mutex);
    if (!has_mode("late_leave")) send_message(0, RELEASE);
    sleep(1 + rank);
}

int main(int argc, char **argv) {
    int provided;
    pthread_t listener;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Buffer_attach(send_buffer, sizeof send_buffer);
    mode = argv[1];
    if (rank == 0) serve_clients();
    pthread_create(&listener, NULL, run_listener, NULL);
    for (long round = 0; round < 3 || rank != 1 || !strstr(mode, "finished"); round++) run_round();
    while (has_mode("finished_sleep")) sleep(1);
    pthread_join(listener, NULL);
}
