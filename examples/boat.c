/* Lamport's queue for a shared resource: sailors share a boat with a capacity of six bags. Like a typical course
 * program, it has a listener thread, whole-second sleeps, printf logging and an infinite loop. It does not use gildia.
 *
 *     mpicc examples/boat.c -o boat -pthread
 *     gildia judge -n 5 --rules examples/boat.toml -- ./boat          passes
 *     gildia judge -n 5 --rules examples/boat.toml -- ./boat hasty    has a race condition
 */
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { CAPACITY = 6, MAX_RANKS = 256 };
enum { REQUEST, REPLY, RELEASE };

static int rank, size, lamport, reply_count;
/* The request queue, indexed by rank: Lamport timestamp and bag count. A timestamp of 0 means no request. */
static int stamps[MAX_RANKS], bags[MAX_RANKS];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t state_changed = PTHREAD_COND_INITIALIZER;

static void send_message(int to, int tag) {
    int message[2] = {lamport, bags[rank]};
    MPI_Send(message, 2, MPI_INT, to, tag, MPI_COMM_WORLD);
}

static void broadcast_message(int tag) {
    for (int other = 0; other < size; other++)
        if (other != rank)
            send_message(other, tag);
}

static void *handle_messages(void *unused) {
    for (;;) {
        int message[2];
        MPI_Status status;
        MPI_Recv(message, 2, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
        int from = status.MPI_SOURCE;
        pthread_mutex_lock(&lock);
        lamport = (message[0] > lamport ? message[0] : lamport) + 1;
        if (status.MPI_TAG == REQUEST) {
            stamps[from] = message[0];
            bags[from] = message[1];
            send_message(from, REPLY);
        } else if (status.MPI_TAG == REPLY) {
            reply_count++;
        } else {
            stamps[from] = 0;
        }
        pthread_cond_signal(&state_changed);
        pthread_mutex_unlock(&lock);
    }
    return unused;
}

/* Returns the total bag count of this rank's request and of all requests that precede it in (timestamp, rank) order. */
static int count_bags_up_to_own_request(void) {
    int total = 0;
    for (int other = 0; other < size; other++)
        if (stamps[other] && (stamps[other] < stamps[rank] || (stamps[other] == stamps[rank] && other <= rank)))
            total += bags[other];
    return total;
}

static void board_boat(int is_hasty) {
    pthread_mutex_lock(&lock);
    stamps[rank] = ++lamport;
    bags[rank] = 2 + rand() % 3;
    reply_count = 0;
    broadcast_message(REQUEST);
    if (is_hasty) { /* The deliberate bug: assumes that all replies arrive within 1 s, and does not count them. */
        pthread_mutex_unlock(&lock);
        sleep(1);
        pthread_mutex_lock(&lock);
    }
    while ((!is_hasty && reply_count < size - 1) || count_bags_up_to_own_request() > CAPACITY)
        pthread_cond_wait(&state_changed, &lock);
    pthread_mutex_unlock(&lock);
    printf("[%d] boards with %d bags\n", rank, bags[rank]);
}

static void leave_boat(void) {
    pthread_mutex_lock(&lock);
    stamps[rank] = 0;
    lamport++;
    broadcast_message(RELEASE);
    pthread_mutex_unlock(&lock);
    printf("[%d] is ashore\n", rank);
}

int main(int argc, char **argv) {
    int provided;
    pthread_t listener;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    srand(rank + 1);
    pthread_create(&listener, NULL, handle_messages, NULL);
    for (;;) {
        sleep(rand() % 12);
        board_boat(argc > 1);
        sleep(1 + rand() % 2);
        leave_boat();
    }
}
