/* Rank 0 forms teams of three, each with a new number. With "reused" all have number 0, and rank 0 waits until a team
 * has left. With "ends" there are six teams, and otherwise they never end.
 *   correct      pass.
 *   oversized    broken: the third team has four members.
 *   undersized   the third team has two members: stuck if its number stays unused in an endless run, else broken.
 *   early_reuse  broken: with "reused", rank 0 forms the next team while a member may still be in the last.
 */
#include "support.h"

enum { JOIN, ASSIGNMENT, LEFT };
enum { NO_TEAM = -1, TEAM_SIZE = 3, TEAM_COUNT = 6 };

static int waits_for_members(void) { return has_mode("reused") && !has_mode("early_reuse"); }

static void form_team(int number, int member_count) {
    MPI_Status joins[MAX_RANKS];
    for (int index = 0; index < member_count; index++) receive_value(MPI_ANY_SOURCE, JOIN, &joins[index]);
    for (int index = 0; index < member_count; index++) send_value(joins[index].MPI_SOURCE, ASSIGNMENT, number);
    if (number == NO_TEAM || !waits_for_members()) return;
    for (int index = 0; index < member_count; index++) receive_value(MPI_ANY_SOURCE, LEFT, MPI_STATUS_IGNORE);
}

static void run_coordinator(void) {
    for (int team = 0; team < TEAM_COUNT || !has_mode("ends"); team++) {
        int excess = team == 2 ? has_mode("oversized") - has_mode("undersized") : 0;
        form_team(has_mode("reused") ? 0 : team, TEAM_SIZE + excess);
    }
    form_team(NO_TEAM, size - 1);
}

static void run_member(void) {
    for (;;) {
        send_value(0, JOIN, 0);
        int number = receive_value(0, ASSIGNMENT, MPI_STATUS_IGNORE);
        if (number == NO_TEAM) return;
        printf("joins team %d\n", number);
        sleep(1 + rand() % 3);
        printf("leaves team %d\n", number);
        if (waits_for_members()) send_value(0, LEFT, 0);
    }
}

int main(int argc, char **argv) {
    start_mpi(argc, argv);
    if (rank == 0) run_coordinator();
    else run_member();
    MPI_Finalize();
}
