/* Start-up, modes and messages of one integer, for the cases of the rules file. Each program argument is a mode. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_RANKS = 16 };
static int rank, size;
static char **modes;

static inline void start_mpi(int argc, char **argv) {
    static char send_buffer[1 << 20];
    int thread_level;
    modes = argv + 1;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &thread_level);
    MPI_Buffer_attach(send_buffer, sizeof send_buffer);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    srand(rank + 1);
}

static inline int has_mode(const char *name) {
    for (char **mode = modes; *mode; mode++)
        if (!strcmp(*mode, name)) return 1;
    return 0;
}

static inline void send_value(int destination, int tag, int value) {
    MPI_Bsend(&value, 1, MPI_INT, destination, tag, MPI_COMM_WORLD);
}

static inline int receive_value(int source, int tag, MPI_Status *status) {
    int value;
    MPI_Recv(&value, 1, MPI_INT, source, tag, MPI_COMM_WORLD, status);
    return value;
}

static inline void visit_section(void) {
    puts("is inside the section");
    sleep(1 + rand() % 2);
    puts("has left the section");
}

/* Passes a token around the ring for ever. In the mode forward_early, a holder passes it on before its work. */
static inline void run_token_ring(void (*write_line)(const char *)) {
    int is_early = has_mode("forward_early");
    if (rank == size - 1) send_value(0, 0, 0);
    for (;;) {
        receive_value((rank + size - 1) % size, 0, MPI_STATUS_IGNORE);
        write_line("is inside the section");
        if (is_early) send_value((rank + 1) % size, 0, 0);
        sleep(1);
        write_line("has left the section");
        if (!is_early) send_value((rank + 1) % size, 0, 0);
    }
}
