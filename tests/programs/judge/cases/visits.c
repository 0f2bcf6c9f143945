/* A token carries a job number around a ring. Its holder enters the hall, and does the job in the section.
 * A rank prints "is idle" both before and after each visit. The faults occur at one job.
 *   correct       pass.
 *   repeat_job    broken by `once`: the number is not incremented, so the next rank repeats the job.
 *   skip_hall     broken by `requires`: the holder has left the hall when it enters the section.
 *   enter_twice   broken by reenter = "error": the enter line is printed twice.
 *   forward_early broken: the token is passed on before the work, and so before "is idle".
 *   rests_first   pass with an optional leave: the rank passes the token on, and rests before it prints "is idle".
 */
#include "support.h"

enum { FAULTY_JOB = 7 };

static void do_job(int job, const char *fault) {
    int successor = (rank + 1) % size;
    puts("enters the hall");
    if (!strcmp(fault, "skip_hall")) puts("leaves the hall");
    puts("is inside the section");
    if (!strcmp(fault, "enter_twice")) puts("is inside the section");
    printf("does job %d\n", job);
    if (!strcmp(fault, "forward_early")) send_value(successor, 0, job + 1);
    sleep(1);
    if (!strcmp(fault, "rests_first")) {
        send_value(successor, 0, job + 1);
        sleep(2);
        return;
    }
    puts("has left the section, and is idle");
    if (strcmp(fault, "skip_hall")) puts("leaves the hall");
    if (strcmp(fault, "forward_early")) send_value(successor, 0, strcmp(fault, "repeat_job") ? job + 1 : job);
}

int main(int argc, char **argv) {
    start_mpi(argc, argv);
    if (rank == 0) send_value(1, 0, 0);
    for (;;) {
        puts("is idle");
        int job = receive_value(MPI_ANY_SOURCE, 0, MPI_STATUS_IGNORE);
        do_job(job, job == FAULTY_JOB && rank == (FAULTY_JOB + 1) % size ? argv[1] : "");
    }
}
