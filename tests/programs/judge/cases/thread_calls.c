/* A token ring of 5 rounds, in which each mode uses other thread functions.
 *   rwlock     pass: the main thread polls under a read lock, and the listener takes the write lock.
 *   upgrade    stuck: the main thread requests the write lock while it holds the read lock.
 *   once       pass: two threads call pthread_once, whose function sleeps.
 *   cancel     pass: the main thread cancels and joins a thread that blocks in sem_wait, then one in sleep.
 *   cancel_receive
 *              pass: the main thread asynchronously cancels and joins a listener that blocks in MPI_Recv.
 *   main_exit  pass: the main thread calls pthread_exit, and a second thread runs the ring.
 *   c11        pass: the listener uses thrd_create, mtx_lock and cnd_signal.
 */
#include <mpi.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <threads.h>
#include <unistd.h>

enum { ROUND_COUNT = 5 };
static const char *mode;
static int rank, size, token_count, is_initialized;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_once_t once = PTHREAD_ONCE_INIT;
static sem_t never_posted;
static mtx_t mutex;
static cnd_t token_arrived;

static int has_mode(const char *name) { return !strcmp(mode, name); }

static void initialize_state(void) {
    sleep(1);
    is_initialized = 1;
}

static void require_state(void) {
    pthread_once(&once, initialize_state);
    if (!is_initialized) abort();
}

static int run_listener(void *unused) {
    (void)unused;
    if (has_mode("once")) require_state();
    for (int round = rank == 0; round < ROUND_COUNT; round++) {
        MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (has_mode("rwlock") || has_mode("upgrade")) {
            pthread_rwlock_wrlock(&rwlock);
            token_count++;
            pthread_rwlock_unlock(&rwlock);
        } else {
            mtx_lock(&mutex);
            token_count++;
            cnd_signal(&token_arrived);
            mtx_unlock(&mutex);
        }
    }
    return 0;
}

static void wait_for_token(int round) {
    if (has_mode("rwlock") || has_mode("upgrade")) {
        for (int has_token = 0; !has_token; usleep(50000)) {
            pthread_rwlock_rdlock(&rwlock);
            has_token = token_count > round;
            if (has_token && round == 2 && has_mode("upgrade")) pthread_rwlock_wrlock(&rwlock);
            pthread_rwlock_unlock(&rwlock);
        }
    } else {
        mtx_lock(&mutex);
        while (token_count <= round) cnd_wait(&token_arrived, &mutex);
        mtx_unlock(&mutex);
    }
}

static void *wait_for_semaphore(void *unused) {
    for (;;) sem_wait(&never_posted);
    return unused;
}

static void *sleep_in_loop(void *unused) {
    for (;;) sleep(1);
    return unused;
}

static void *wait_for_message(void *unused) {
    pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL);
    MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return unused;
}

static void start_and_cancel(void *(*function)(void *)) {
    pthread_t thread;
    void *result;
    pthread_create(&thread, NULL, function, NULL);
    sleep(2);
    pthread_cancel(thread);
    pthread_join(thread, &result);
    if (result != PTHREAD_CANCELED) abort();
}

static void *run_ring(void *unused) {
    int provided;
    thrd_t listener;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    token_count = rank == 0;
    thrd_create(&listener, run_listener, NULL);
    if (has_mode("once")) require_state();
    for (int round = 0; round < ROUND_COUNT; round++) {
        wait_for_token(round);
        printf("rank %d is inside the section\n", rank);
        thrd_sleep(&(struct timespec){.tv_sec = 1}, NULL);
        printf("rank %d has left the section\n", rank);
        if (round + 1 < ROUND_COUNT || rank + 1 < size)
            MPI_Send(NULL, 0, MPI_INT, (rank + 1) % size, 0, MPI_COMM_WORLD);
    }
    thrd_join(listener, NULL);
    if (has_mode("cancel")) start_and_cancel(wait_for_semaphore), start_and_cancel(sleep_in_loop);
    if (has_mode("cancel_receive")) start_and_cancel(wait_for_message);
    MPI_Finalize();
    return unused;
}

int main(int argc, char **argv) {
    pthread_t worker;
    mode = argv[argc - 1];
    sem_init(&never_posted, 0, 0);
    mtx_init(&mutex, mtx_plain);
    cnd_init(&token_arrived);
    if (has_mode("main_exit")) {
        pthread_create(&worker, NULL, run_ring, NULL);
        pthread_exit(NULL);
    }
    run_ring(NULL);
    return 0;
}
