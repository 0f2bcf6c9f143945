/* A token ring of 5 rounds. The first argument selects how the main thread waits for the token:
 *   spin           a loop on a volatile flag that the listener sets.
 *   lock           a loop that reads the flag under a mutex.
 *   usleep, print  a loop that sleeps for 10 ms; print also writes a line in each iteration.
 *   flood          a loop that writes a line in each iteration, with no sleep.
 *   test           MPI_Test on an MPI_Irecv, with no listener.
 *   test_count     likewise, and it counts its iterations.
 *   wtime, time    the flag is read once a second, by a loop on MPI_Wtime or time(), which also times the work.
 * The second argument:
 *   correct   pass: every rank forwards the token after it leaves.
 *   deadlock  stuck: the fifth turn does not forward the token.
 */
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { ROUND_COUNT = 5 };
static const char *style;
static int rank, size;
static volatile int token_count;
static long poll_count;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static int has_style(const char *name) { return !strcmp(style, name); }

static void *run_listener(void *unused) {
    for (int round = rank == 0; round < ROUND_COUNT; round++) {
        MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        pthread_mutex_lock(&mutex);
        token_count++;
        pthread_mutex_unlock(&mutex);
    }
    return unused;
}

static void wait_one_second(void) {
    if (has_style("wtime")) for (double start = MPI_Wtime(); MPI_Wtime() - start < 1;) {}
    else if (has_style("time")) for (time_t start = time(NULL); time(NULL) - start < 1;) {}
    else sleep(1);
}

static void wait_for_token(int round) {
    if (has_style("spin")) {
        while (token_count <= round) {}
    } else if (has_style("lock")) {
        for (int has_token = 0; !has_token;) {
            pthread_mutex_lock(&mutex);
            has_token = token_count > round;
            pthread_mutex_unlock(&mutex);
        }
    } else if (has_style("usleep") || has_style("print")) {
        for (; token_count <= round; usleep(10000))
            if (has_style("print")) printf("rank %d waits for the token\n", rank);
    } else if (has_style("flood")) {
        while (token_count <= round) printf("rank %d waits for the token\n", rank);
    } else if (strstr(style, "test")) {
        MPI_Request request;
        MPI_Irecv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &request);
        for (int has_token = 0; !has_token; poll_count += has_style("test_count"))
            MPI_Test(&request, &has_token, MPI_STATUS_IGNORE);
    } else {
        while (token_count <= round) wait_one_second();
    }
}

int main(int argc, char **argv) {
    int provided;
    pthread_t listener;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    style = argv[1];
    token_count = rank == 0;
    if (!strstr(style, "test")) pthread_create(&listener, NULL, run_listener, NULL);
    for (int round = 0; round < ROUND_COUNT; round++) {
        int turn = round * size + rank;
        if (turn > 0) wait_for_token(round);
        printf("rank %d is inside the section after %ld polls\n", rank, poll_count);
        wait_one_second();
        printf("rank %d has left the section\n", rank);
        if (turn == 4 && !strcmp(argv[2], "deadlock")) continue;
        if (turn + 1 < ROUND_COUNT * size) MPI_Send(NULL, 0, MPI_INT, (rank + 1) % size, 0, MPI_COMM_WORLD);
    }
    if (!strstr(style, "test")) pthread_join(listener, NULL);
    MPI_Finalize();
    return 0;
}
