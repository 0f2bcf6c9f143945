/* A token ring of 5 rounds, in which a signal ends the work.
 *   interval     pass: setitimer ticks every 100 ms, and the rank calls pause until it has counted 5 ticks.
 *   spin         pass: the rank spins on a flag that the handler of a one-shot timer sets.
 *   sigwait      pass: SIGALRM is blocked, and sigwait accepts it.
 *   kill         pass: a second thread calls kill(getpid(), SIGALRM), and the main thread waits in sigsuspend.
 *   interrupt    pass: the signal interrupts a sleep of an hour, which returns the remaining time.
 *   lost_signal  stuck: the rank calls pause after it has sent the signal to itself.
 */
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

enum { ROUND_COUNT = 5 };
static volatile sig_atomic_t tick_count;

static void handle_alarm(int signal_number) { tick_count += signal_number == SIGALRM; }

static void set_timer(long delay_microseconds, long interval_microseconds) {
    struct itimerval timer = {.it_value.tv_usec = delay_microseconds, .it_interval.tv_usec = interval_microseconds};
    setitimer(ITIMER_REAL, &timer, NULL);
}

static void *send_signal(void *unused) {
    sleep(1);
    kill(getpid(), SIGALRM);
    return unused;
}

/* SIGALRM is blocked on entry and on return, so that the threads of the MPI library never receive it. */
static void wait_for_signal(const char *mode, const sigset_t *alarm_set) {
    tick_count = 0;
    if (!strcmp(mode, "sigwait")) {
        int signal_number;
        set_timer(500000, 0);
        sigwait(alarm_set, &signal_number);
    } else if (!strcmp(mode, "kill")) {
        pthread_t sender;
        sigset_t empty_set;
        sigemptyset(&empty_set);
        pthread_create(&sender, NULL, send_signal, NULL);
        while (!tick_count) sigsuspend(&empty_set);
        pthread_join(sender, NULL);
    } else {
        pthread_sigmask(SIG_UNBLOCK, alarm_set, NULL);
        if (!strcmp(mode, "interval")) for (set_timer(100000, 100000); tick_count < 5;) pause();
        if (!strcmp(mode, "spin")) for (set_timer(500000, 0); !tick_count;) {}
        if (!strcmp(mode, "interrupt") && (set_timer(500000, 500000), sleep(3600) == 0)) abort();
        if (!strcmp(mode, "lost_signal") && kill(getpid(), SIGALRM) == 0) pause();
        set_timer(0, 0);
        pthread_sigmask(SIG_BLOCK, alarm_set, NULL);
    }
}

int main(int argc, char **argv) {
    int provided, rank, size;
    sigset_t alarm_set;
    sigemptyset(&alarm_set);
    sigaddset(&alarm_set, SIGALRM);
    pthread_sigmask(SIG_BLOCK, &alarm_set, NULL);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = handle_alarm}, NULL);
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int turn = rank; turn < ROUND_COUNT * size; turn += size) {
        if (turn > 0) MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        printf("rank %d is inside the section\n", rank);
        wait_for_signal(argv[1], &alarm_set);
        printf("rank %d has left the section\n", rank);
        if (turn + 1 < ROUND_COUNT * size) MPI_Send(NULL, 0, MPI_INT, (rank + 1) % size, 0, MPI_COMM_WORLD);
    }
    MPI_Finalize();
    return 0;
}
