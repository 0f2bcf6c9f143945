/* Prints the one-way latency, in microseconds, of a small message between two ranks that use blocking calls. */
#include <mpi.h>
#include <stdio.h>

enum { WARM_UP_ROUND_TRIP_COUNT = 10000, ROUND_TRIP_COUNT = 1000000 };

static void exchange_messages(int rank, int round_trip_count) {
    int payload = 0;
    int peer_rank = 1 - rank;
    for (int round_trip = 0; round_trip < round_trip_count; round_trip++) {
        if (rank == 0) MPI_Send(&payload, 1, MPI_INT, peer_rank, 0, MPI_COMM_WORLD);
        MPI_Recv(&payload, 1, MPI_INT, peer_rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (rank == 1) MPI_Send(&payload, 1, MPI_INT, peer_rank, 0, MPI_COMM_WORLD);
    }
}

int main(int argc, char **argv) {
    int rank, rank_count;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &rank_count);
    if (rank_count != 2) {
        if (rank == 0) fprintf(stderr, "the rank count is %d, but must be 2\n", rank_count);
        MPI_Finalize();
        return 2;
    }

    exchange_messages(rank, WARM_UP_ROUND_TRIP_COUNT);
    double start_time = MPI_Wtime();
    exchange_messages(rank, ROUND_TRIP_COUNT);
    if (rank == 0) printf("%f\n", (MPI_Wtime() - start_time) * 1e6 / (2.0 * ROUND_TRIP_COUNT));
    return MPI_Finalize();
}
