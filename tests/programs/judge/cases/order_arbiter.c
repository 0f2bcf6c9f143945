/* A request goes to all ranks, with a vector that counts each client's requests that its sender knows.
 * Rank 0 grants a request after all those in its vector. The modes combine.
 *   two_slots      the capacity is 2 instead of 1.
 *   heartbeat      other messages come between the request line and the request, so the rules need `tag`.
 *   sender_thread  another thread sends the request, so the rules need `tag`.
 *   newest_first   broken: rank 0 ignores the vectors, and grants the newest request. The capacity still holds.
 */
#include "support.h"
#include <pthread.h>

enum { HEARTBEAT, REQUEST, GRANT, RELEASE };
static int request_counts[MAX_RANKS], grant_counts[MAX_RANKS], vectors[MAX_RANKS][MAX_RANKS];

static MPI_Status receive_vector(void) {
    int vector[MAX_RANKS];
    MPI_Status status;
    MPI_Recv(vector, size, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
    if (status.MPI_TAG == REQUEST) {
        request_counts[status.MPI_SOURCE]++;
        memcpy(vectors[status.MPI_SOURCE], vector, size * sizeof(int));
    }
    return status;
}

static int has_waiting_predecessor(int client) {
    for (int other = 1; other < size; other++)
        if (other != client && grant_counts[other] < vectors[client][other]) return 1;
    return 0;
}

/* Returns the index in `queue` of the request to grant, or -1. */
static int choose_request(const int *queue, int length) {
    if (has_mode("newest_first")) return length - 1;
    for (int index = 0; index < length; index++)
        if (!has_waiting_predecessor(queue[index])) return index;
    return -1;
}

static void run_arbiter(void) {
    int queue[MAX_RANKS], length = 0, free_count = has_mode("two_slots") ? 2 : 1;
    for (;;) {
        MPI_Status status = receive_vector();
        if (status.MPI_TAG == REQUEST) queue[length++] = status.MPI_SOURCE;
        if (status.MPI_TAG == RELEASE) free_count++;
        for (int index; free_count > 0 && (index = choose_request(queue, length)) >= 0; free_count--) {
            grant_counts[queue[index]]++;
            send_value(queue[index], GRANT, 0);
            length--;
            memmove(queue + index, queue + index + 1, (length - index) * sizeof(int));
        }
    }
}

static void *broadcast_request(void *unused) {
    for (int peer = 0; peer < size; peer++)
        if (peer != rank) MPI_Bsend(request_counts, size, MPI_INT, peer, REQUEST, MPI_COMM_WORLD);
    return unused;
}

int main(int argc, char **argv) {
    start_mpi(argc, argv);
    if (rank == 0) run_arbiter();
    for (;;) {
        sleep(rand() % 8);
        for (int has_message = 1; has_message;) {
            MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &has_message, MPI_STATUS_IGNORE);
            if (has_message) receive_vector();
        }
        puts("requests the section");
        if (has_mode("heartbeat")) send_value(0, HEARTBEAT, 0);
        if (has_mode("sender_thread")) {
            pthread_t sender;
            pthread_create(&sender, NULL, broadcast_request, NULL);
            pthread_join(sender, NULL);
        } else {
            broadcast_request(NULL);
        }
        while (receive_vector().MPI_TAG != GRANT) continue;
        visit_section();
        send_value(0, RELEASE, 0);
    }
}
