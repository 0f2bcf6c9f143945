/* Each rank guards its own tool with a semaphore. A second thread returns the tool, and then prints the leave line,
 * which can therefore follow the main thread's next enter line.
 *   correct  pass: the tool is returned after its use.
 *   early    broken: the tool is returned before its use.
 */
#include <mpi.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { ROUND_COUNT = 20 };
static sem_t tool;
static int rank, is_early;

static void *use_tool(void *unused) {
    if (is_early) sem_post(&tool);
    sleep(1);
    if (!is_early) sem_post(&tool);
    printf("rank %d has left section %d\n", rank, rank);
    return unused;
}

int main(int argc, char **argv) {
    int provided;
    pthread_t threads[ROUND_COUNT];
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    is_early = !strcmp(argv[1], "early");
    sem_init(&tool, 0, 1);
    for (int round = 0; round < ROUND_COUNT; round++) {
        sem_wait(&tool);
        printf("rank %d is inside section %d\n", rank, rank);
        pthread_create(&threads[round], NULL, use_tool, NULL);
    }
    for (int round = 0; round < ROUND_COUNT; round++) pthread_join(threads[round], NULL);
    MPI_Finalize();
    return 0;
}
