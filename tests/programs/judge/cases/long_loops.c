/* Rank 0 runs a long but finite loop inside the section, while rank 1 waits for the token. Every mode passes.
 *   delay      an empty loop on a volatile counter.
 *   sieve      a loop whose state is in an array on the heap.
 *   allocate   a loop that fills and frees a large block, so that the heap grows and shrinks.
 *   lock       100,000 increments under a mutex.
 *   probe      100,000 failed probes, as a bounded wait for an optional message.
 *   countdown  1,500 sleeps of a second, which outlast the default --time-limit.
 *   sleep      one sleep of an hour.
 */
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { TOKEN, OPTIONAL };
enum { SIEVE_SIZE = 4000000, CALL_COUNT = 100000 };
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static long result;

static void count_primes(void) {
    char *is_composite = calloc(SIEVE_SIZE, 1);
    for (long number = 2; number < SIEVE_SIZE; number++) {
        if (is_composite[number]) continue;
        result++;
        for (long multiple = 2 * number; multiple < SIEVE_SIZE; multiple += number) is_composite[multiple] = 1;
    }
    free(is_composite);
}

static void fill_block(void) {
    volatile char *block = malloc(SIEVE_SIZE);
    for (long index = 0; index < SIEVE_SIZE; index += 4096) block[index] = 1;
    free((char *)block);
}

static void run_loop(const char *mode) {
    if (!strcmp(mode, "delay")) for (volatile long index = 0; index < 30000000; index++) {}
    if (!strcmp(mode, "sieve")) count_primes();
    if (!strcmp(mode, "allocate")) for (int index = 0; index < 10; index++) fill_block();
    if (!strcmp(mode, "lock"))
        for (int index = 0; index < CALL_COUNT; index++) {
            pthread_mutex_lock(&mutex);
            result++;
            pthread_mutex_unlock(&mutex);
        }
    if (!strcmp(mode, "probe"))
        for (int index = 0, has_message = 0; index < CALL_COUNT && !has_message; index++)
            MPI_Iprobe(MPI_ANY_SOURCE, OPTIONAL, MPI_COMM_WORLD, &has_message, MPI_STATUS_IGNORE);
    if (!strcmp(mode, "countdown")) for (int remaining = 1500; remaining > 0; remaining--) sleep(1);
    if (!strcmp(mode, "sleep")) sleep(3600);
}

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 1) MPI_Recv(&result, 1, MPI_LONG, 0, TOKEN, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    printf("rank %d is inside the section\n", rank);
    if (rank == 0) run_loop(argv[1]);
    printf("rank %d has left the section with result %ld\n", rank, result);
    if (rank == 0) MPI_Send(&result, 1, MPI_LONG, 1, TOKEN, MPI_COMM_WORLD);
    MPI_Finalize();
    return 0;
}
