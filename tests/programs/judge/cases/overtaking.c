/* Rank 0 leaves the section, and sends DATA and then NOTICE. Rank 1 waits for NOTICE, and enters.
 *   ordered  pass: it receives with MPI_ANY_TAG, so it gets DATA first.
 *   assumed  crashed: it probes once for DATA after NOTICE. MPI orders only messages that one receive can match.
 */
#include <mpi.h>
#include <stdio.h>
#include <string.h>

enum { DATA, NOTICE };

int main(int argc, char **argv) {
    int rank, has_data = 0;
    MPI_Status status;
    MPI_Request requests[2];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int round = 0; round < 50; round++) {
        if (rank == 1 && !strcmp(argv[1], "ordered")) {
            MPI_Recv(NULL, 0, MPI_INT, 0, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
            has_data = status.MPI_TAG == DATA;
            MPI_Recv(NULL, 0, MPI_INT, 0, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
        } else if (rank == 1) {
            MPI_Recv(NULL, 0, MPI_INT, 0, NOTICE, MPI_COMM_WORLD, &status);
            MPI_Iprobe(0, DATA, MPI_COMM_WORLD, &has_data, &status);
            if (has_data) MPI_Recv(NULL, 0, MPI_INT, 0, DATA, MPI_COMM_WORLD, &status);
        }
        if (rank == 1 && !has_data) MPI_Abort(MPI_COMM_WORLD, 1);
        printf("rank %d is inside the section\nrank %d has left the section\n", rank, rank);
        if (rank == 0) {
            MPI_Isend(NULL, 0, MPI_INT, 1, DATA, MPI_COMM_WORLD, &requests[0]);
            MPI_Isend(NULL, 0, MPI_INT, 1, NOTICE, MPI_COMM_WORLD, &requests[1]);
            MPI_Waitall(2, requests, (MPI_Status[2]){0});
        }
        MPI_Barrier(MPI_COMM_WORLD);
    }
    MPI_Finalize();
    return 0;
}
