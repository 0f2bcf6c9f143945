/* What the four solutions share: messages of one integer, and the selection of a fault. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

/* A faulty submission defines FAULT as one of its solution's faults. */
#ifndef FAULT
#define FAULT NO_FAULT
#endif

enum { MAX_RANKS = 256 };

typedef struct {
    int source, tag, value;
} Message;

static int rank, size;

static inline void start_mpi(void) {
    static char send_buffer[1 << 20];
    int provided;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Buffer_attach(send_buffer, sizeof send_buffer);
    srand(time(NULL) + rank);
}

/* The send is buffered, so it cannot block while the caller holds a mutex. */
static inline void send_message(int destination, int tag, int value) {
    MPI_Bsend(&value, 1, MPI_INT, destination, tag, MPI_COMM_WORLD);
}

static inline Message receive_message(int source, int tag) {
    int value;
    MPI_Status status;
    MPI_Recv(&value, 1, MPI_INT, source, tag, MPI_COMM_WORLD, &status);
    return (Message){status.MPI_SOURCE, status.MPI_TAG, value};
}

static inline void sleep_randomly(int min_seconds, int max_seconds) {
    int milliseconds = min_seconds * 1000 + rand() % ((max_seconds - min_seconds) * 1000);
    usleep(milliseconds * 1000);
}
