/* Two ranks enter the section in turn, and then exchange data. Each faulty mode misuses MPI in one call.
 *   correct          pass: small and large exchanges, a broadcast and a reduction.
 *   root             crashed: each rank names itself as the root of MPI_Bcast.
 *   operation        crashed: the ranks pass different operations to MPI_Allreduce.
 *   truncation       crashed: the receive buffer is shorter than the message.
 *   changed_buffer   crashed: the buffer of MPI_Isend is modified before MPI_Wait.
 *   thread_level     crashed: a second thread calls MPI after MPI_Init.
 *   invalid_rank     crashed: the destination is the size of the communicator.
 *   unreceived       warning: a message is never received.
 *   pending_receive  warning: an MPI_Irecv is still pending at MPI_Finalize.
 *   head_to_head     stuck: both ranks send 8 KiB before they receive.
 */
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { LARGE_COUNT = 2048 };
static const char *mode;
static int rank, sent[LARGE_COUNT], received[LARGE_COUNT];

static int has_mode(const char *name) { return !strcmp(mode, name); }

static void *exchange_values(void *unused) {
    MPI_Request request;
    MPI_Isend(sent, 4, MPI_INT, has_mode("invalid_rank") ? 2 : 1 - rank, 0, MPI_COMM_WORLD, &request);
    if (has_mode("changed_buffer")) sent[0]++;
    MPI_Recv(received, has_mode("truncation") ? 2 : 4, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    return unused;
}

int main(int argc, char **argv) {
    pthread_t thread;
    MPI_Request request;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    mode = argv[1];
    for (int turn = 0; turn < 2; turn++, MPI_Barrier(MPI_COMM_WORLD)) {
        if (turn != rank) continue;
        printf("rank %d is inside the section\n", rank);
        sleep(1);
        printf("rank %d has left the section\n", rank);
    }
    if (!has_mode("thread_level")) exchange_values(NULL);
    else if (pthread_create(&thread, NULL, exchange_values, NULL) == 0) pthread_join(thread, NULL);
    MPI_Bcast(sent, 1, MPI_INT, has_mode("root") ? rank : 0, MPI_COMM_WORLD);
    MPI_Allreduce(sent, received, 1, MPI_INT, has_mode("operation") && rank ? MPI_MAX : MPI_SUM, MPI_COMM_WORLD);
    int sends_first = rank == 0 || has_mode("head_to_head");
    if (sends_first) MPI_Send(sent, LARGE_COUNT, MPI_INT, 1 - rank, 1, MPI_COMM_WORLD);
    MPI_Recv(received, LARGE_COUNT, MPI_INT, 1 - rank, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (!sends_first) MPI_Send(sent, LARGE_COUNT, MPI_INT, 1 - rank, 1, MPI_COMM_WORLD);
    if (rank == 0 && has_mode("unreceived")) MPI_Send(sent, 1, MPI_INT, 1, 2, MPI_COMM_WORLD);
    if (rank == 0 && has_mode("pending_receive")) MPI_Irecv(received, 1, MPI_INT, 1, 2, MPI_COMM_WORLD, &request);
    MPI_Finalize();
    return 0;
}
