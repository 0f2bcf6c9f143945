/* Rank 0 grants or rejects each request. With "ends" a client has three rounds, and otherwise they never end.
 *   correct       pass: every request is granted.
 *   reject_once   pass: the second request of rank 2 is rejected, and its next entry serves both.
 *   reject_later  broken if it ends, else stuck: the requests of rank 2 are rejected from the third on.
 *   give_up       stuck: with reject_once, rank 2 then sleeps for ever, although its request is open.
 *   absent        broken if it ends, else stuck: rank 2 never requests, which violates only `ranks`.
 */
#include "support.h"

enum { REQUEST, ANSWER, RELEASE };
enum { FINISHED = -1, ROUND_COUNT = 3 };

static int is_rejected(int client, int round) {
    if (client != 2) return 0;
    return (has_mode("reject_once") && round == 2) || (has_mode("reject_later") && round >= 3);
}

static void run_coordinator(void) {
    for (int client_count = size - 1; client_count > 0;) {
        MPI_Status status;
        int round = receive_value(MPI_ANY_SOURCE, REQUEST, &status);
        if (round == FINISHED) {
            client_count--;
            continue;
        }
        int is_granted = !is_rejected(status.MPI_SOURCE, round);
        send_value(status.MPI_SOURCE, ANSWER, is_granted);
        if (is_granted) receive_value(status.MPI_SOURCE, RELEASE, MPI_STATUS_IGNORE);
    }
}

static void run_client(void) {
    for (int round = 1; round <= ROUND_COUNT || !has_mode("ends"); round++) {
        sleep(1 + rand() % 3);
        if (rank == 2 && has_mode("absent")) continue;
        puts("requests the section");
        send_value(0, REQUEST, round);
        if (receive_value(0, ANSWER, MPI_STATUS_IGNORE)) {
            visit_section();
            send_value(0, RELEASE, 0);
        } else {
            while (has_mode("give_up")) sleep(1);
        }
    }
    send_value(0, REQUEST, FINISHED);
}

int main(int argc, char **argv) {
    start_mpi(argc, argv);
    if (rank == 0) run_coordinator();
    else run_client();
    MPI_Finalize();
}
