/* A guild in the polling style: one thread, MPI_Iprobe, and time() in whole seconds. Rank 0 grants one slot in the
 * office and two houses, numbered from 1, to pairs that last. Each leaving is printed after its release.
 * With an argument, it has that bug: "crowd" or "early". */
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

enum { REQUEST, GRANT, RELEASE, PAPERS, DONE };
enum { OFFICE, HOUSES = 2, QUARANTINE = 3 };

static void send_message(int to, int tag, int resource) { MPI_Send(&resource, 1, MPI_INT, to, tag, MPI_COMM_WORLD); }

static int receive_message(int from, int tag) {
    int resource, has_message = 0;
    while (!has_message)
        MPI_Iprobe(from, tag, MPI_COMM_WORLD, &has_message, MPI_STATUS_IGNORE);
    MPI_Recv(&resource, 1, MPI_INT, from, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return resource;
}

static void poll_for_seconds(int seconds) {
    int has_message;
    for (time_t deadline = time(NULL) + seconds; time(NULL) < deadline;)
        MPI_Iprobe(MPI_ANY_SOURCE, 99, MPI_COMM_WORLD, &has_message, MPI_STATUS_IGNORE);
}

static void run_coordinator(int size, const char *bug) {
    int requests[64], free_slots[] = {strcmp(bug, "crowd") ? 1 : 2, 1, 1};
    time_t closed_until[] = {0, 0, 0};
    memset(requests, -1, sizeof requests);
    for (;;) {
        int has_message;
        MPI_Status status;
        MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &has_message, &status);
        if (has_message) {
            int resource = receive_message(status.MPI_SOURCE, status.MPI_TAG);
            if (status.MPI_TAG == REQUEST) {
                requests[status.MPI_SOURCE] = resource;
            } else {
                free_slots[resource]++;
                closed_until[resource] = resource == OFFICE || !strcmp(bug, "early") ? 0 : time(NULL) + QUARANTINE;
            }
        }
        for (int rank = 1; rank < size; rank++) {
            int resource = requests[rank];
            if (resource >= 0 && free_slots[resource] > 0 && time(NULL) >= closed_until[resource]) {
                free_slots[resource]--;
                requests[rank] = -1;
                send_message(rank, GRANT, resource);
            }
        }
    }
}

int main(int argc, char **argv) {
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (rank == 0)
        run_coordinator(size, argc > 1 ? argv[1] : "");
    int partner = rank % 2 ? rank + 1 : rank - 1;
    printf("\033[1;32mmy partner is %d\033[0m\n", partner);
    for (int round = 0;; round++) {
        if (rank % 2) {
            send_message(0, REQUEST, OFFICE);
            receive_message(0, GRANT);
            puts("does the paperwork");
            poll_for_seconds(2);
            send_message(0, RELEASE, OFFICE);
            send_message(partner, PAPERS, 1 + round / 2 % HOUSES);
            puts("has the papers");
            receive_message(partner, DONE);
        } else {
            int house = receive_message(partner, PAPERS);
            printf("wants house %d\n", house);
            send_message(0, REQUEST, house);
            receive_message(0, GRANT);
            puts("breaks in");
            poll_for_seconds(3);
            send_message(0, RELEASE, house);
            send_message(partner, DONE, house);
            puts("runs off");
        }
    }
}
