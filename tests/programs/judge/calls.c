/* Each mode makes one kind of call. The first argument names the mode. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE
#define CHECK(condition) ((condition) ? 0 : (printf("failed: %s\n", #condition), MPI_Abort(WORLD, 1)))

static int rank, flag, values[8];
static MPI_Request requests[8];

static void send_value(int value, int to, int tag) { MPI_Send(&value, 1, MPI_INT, to, tag, WORLD); }

static void post_receive(int index, int from, int tag) {
    MPI_Irecv(values + index, 1, MPI_INT, from, tag, WORLD, requests + index);
}

static int receive_value(int from, int tag) {
    int value = -1;
    MPI_Recv(&value, 1, MPI_INT, from, tag, WORLD, IGNORE);
    return value;
}

static void use_send_modes(void) {
    static char buffer[1000];
    if (rank == 0) {
        MPI_Buffer_attach(buffer, sizeof buffer);
        send_value(0, MPI_PROC_NULL, 9);
        send_value(0, 1, 1);
        MPI_Bsend(values, 1, MPI_INT, 1, 2, WORLD);
        MPI_Ssend(values, 1, MPI_INT, 1, 3, WORLD);
        MPI_Rsend(values, 1, MPI_INT, 1, 4, WORLD);
        MPI_Isend(values, 1, MPI_INT, 0, 5, WORLD, requests);
        receive_value(0, 5);
        MPI_Wait(requests, IGNORE);
    } else {
        post_receive(0, 0, 4);
        receive_value(MPI_PROC_NULL, 9);
        receive_value(0, 2);
        receive_value(MPI_ANY_SOURCE, MPI_ANY_TAG);
        receive_value(0, 3);
        MPI_Wait(requests, IGNORE);
    }
}

static void complete_requests(void) {
    int index, count, indices[2];
    if (rank == 0) {
        for (int i = 0; i < 10; i++) send_value(i, 1, 1);
        return;
    }
    post_receive(0, 0, 7);
    MPI_Cancel(requests);
    MPI_Wait(requests, IGNORE);
    post_receive(0, MPI_ANY_SOURCE, MPI_ANY_TAG);
    post_receive(1, 0, 1);
    do MPI_Test(requests + 1, &flag, IGNORE); while (!flag);
    MPI_Waitany(2, requests, &index, IGNORE);
    CHECK(index == 0 && values[0] == 0 && values[1] == 1);
    MPI_Testany(2, requests, &index, &flag, IGNORE);
    CHECK(flag && index == MPI_UNDEFINED);
    post_receive(2, 0, 1);
    MPI_Request_free(requests + 2);
    post_receive(1, 0, 1);
    do MPI_Testany(2, requests, &index, &flag, IGNORE); while (!flag);
    CHECK(index == 1 && values[1] == 3);
    post_receive(0, 0, 1);
    MPI_Waitsome(2, requests, &count, indices, MPI_STATUSES_IGNORE);
    post_receive(1, 0, 1);
    do MPI_Testsome(2, requests, &count, indices, MPI_STATUSES_IGNORE); while (count == 0);
    CHECK(count == 1 && indices[0] == 1);
    post_receive(0, 0, 1);
    post_receive(1, 0, 1);
    do MPI_Testall(2, requests, &flag, MPI_STATUSES_IGNORE); while (!flag);
    post_receive(0, 0, 1);
    post_receive(1, 0, 1);
    do MPI_Request_get_status(requests[1], &flag, IGNORE); while (!flag);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    CHECK(values[0] == 8 && values[1] == 9);
}

static void exchange_messages(void) {
    if (rank == 0) MPI_Send_init(values, 1, MPI_INT, 1, 1, WORLD, requests);
    else MPI_Recv_init(values, 1, MPI_INT, 0, 1, WORLD, requests);
    for (int i = 0; i < 2; i++) {
        MPI_Startall(1, requests);
        MPI_Wait(requests, IGNORE);
        MPI_Wait(requests, IGNORE);
    }
    MPI_Request_free(requests);
    MPI_Sendrecv(&rank, 1, MPI_INT, 1 - rank, 2, values, 1, MPI_INT, 1 - rank, 2, WORLD, IGNORE);
    MPI_Sendrecv_replace(values, 1, MPI_INT, 1 - rank, 3, 1 - rank, 3, WORLD, IGNORE);
    CHECK(values[0] == rank);
}

static void probe_messages(void) {
    MPI_Status status;
    MPI_Message message;
    if (rank == 0) {
        for (int i = 0; i < 4; i++) send_value(i, 1, 1);
        return;
    }
    MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
    CHECK(status.MPI_SOURCE == 0 && status.MPI_TAG == 1);
    puts("probed");
    receive_value(0, 1);
    MPI_Mprobe(0, 1, WORLD, &message, IGNORE);
    do MPI_Iprobe(0, 1, WORLD, &flag, IGNORE); while (!flag);
    puts("probed");
    CHECK(receive_value(0, 1) == 2);
    MPI_Mrecv(values, 1, MPI_INT, &message, IGNORE);
    do MPI_Improbe(0, 1, WORLD, &flag, &message, IGNORE); while (!flag);
    MPI_Imrecv(values + 1, 1, MPI_INT, &message, requests);
    MPI_Wait(requests, IGNORE);
    CHECK(values[0] == 1 && values[1] == 3);
}

static void create_communicators(void) {
    MPI_Comm reversed, copy, ring;
    int size = 2, is_periodic = 1;
    MPI_Comm_split(WORLD, 0, -rank, &reversed);
    MPI_Comm_idup(reversed, &copy, requests);
    MPI_Wait(requests, IGNORE);
    MPI_Cart_create(WORLD, 1, &size, &is_periodic, 0, &ring);
    if (rank == 0) {
        MPI_Send(values, 1, MPI_INT, 0, 1, reversed);
        MPI_Send(values, 1, MPI_INT, 0, 1, copy);
        MPI_Send(values, 1, MPI_INT, 1, 1, ring);
    } else {
        MPI_Recv(values, 1, MPI_INT, 0, 1, ring, IGNORE);
        MPI_Recv(values, 1, MPI_INT, 1, 1, copy, IGNORE);
        MPI_Recv(values, 1, MPI_INT, MPI_ANY_SOURCE, 1, reversed, IGNORE);
    }
}

static void call_collectives(void) {
    int counts[] = {0, 0, 1}, offsets[] = {0, 0, 0};
    MPI_Bcast(values, 0, MPI_INT, 0, WORLD);
    MPI_Bcast(values, 1, MPI_INT, 1, WORLD);
    MPI_Reduce(&rank, values, 1, MPI_INT, MPI_SUM, 0, WORLD);
    CHECK(rank != 0 || values[0] == 3);
    MPI_Gatherv(&rank, counts[rank], MPI_INT, values, counts, offsets, MPI_INT, 1, WORLD);
    MPI_Scan(&rank, values, 1, MPI_INT, MPI_SUM, WORLD);
    MPI_Ibarrier(WORLD, requests);
    puts("between");
    MPI_Wait(requests, IGNORE);
}

static void *print_text(void *text) {
    puts(text);
    return NULL;
}

static void print_lines(void) {
    pthread_t thread;
    setvbuf(stdout, NULL, _IOFBF, 4096);
    printf("one %d", 1);
    pthread_create(&thread, NULL, print_text, "another thread");
    pthread_join(thread, NULL);
    printf(" line\r\n");
    fputs("error\n", stderr);
    CHECK(write(fileno(stdout), "a\nb\n", 4) == 4);
    if (fork() == 0) {
        puts("child");
        _exit(0);
    }
    wait(NULL);
    printf("\nnewline first");
    MPI_Isend(values, 1, MPI_INT, 0, 1, WORLD, requests);
    printf("\n%02000d\n", 0);
    receive_value(0, 1);
    MPI_Wait(requests, IGNORE);
    printf("unfinished");
}

static void wait_for_hours(void) {
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
    struct timespec deadline;
    time_t start = time(NULL);
    double wtime = MPI_Wtime();
    sleep(3600);
    poll(NULL, 0, 3600 * 1000);
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += 3600;
    pthread_mutex_lock(&mutex);
    pthread_cond_timedwait(&condition, &mutex, &deadline);
    CHECK(time(NULL) - start >= 3 * 3600 && MPI_Wtime() - wtime >= 3 * 3600);
    MPI_Isend(values, 1, MPI_INT, 0, 1, WORLD, requests);
    puts("awake");
    receive_value(0, 1);
    MPI_Wait(requests, IGNORE);
}

static void *listen_for_ever(void *unused) {
    receive_value(MPI_ANY_SOURCE, 1);
    return unused;
}

static void abandon_listeners(void) {
    pthread_t cancelled, abandoned;
    pthread_create(&cancelled, NULL, listen_for_ever, NULL);
    pthread_create(&abandoned, NULL, listen_for_ever, NULL);
    sleep(60);
    pthread_cancel(cancelled);
    pthread_join(cancelled, NULL);
}

static void check_interception(char **names) {
    for (Dl_info info; *names; names++)
        if (!dladdr(dlsym(RTLD_DEFAULT, *names), &info) || strstr(info.dli_fname, "libmpi"))
            printf("%s is not intercepted\n", *names);
}

int main(int argc, char **argv) {
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &flag);
    MPI_Comm_rank(WORLD, &rank);
    if (!strcmp(argv[1], "modes")) use_send_modes();
    if (!strcmp(argv[1], "completions")) complete_requests();
    if (!strcmp(argv[1], "exchanges")) exchange_messages();
    if (!strcmp(argv[1], "probes")) probe_messages();
    if (!strcmp(argv[1], "communicators")) create_communicators();
    if (!strcmp(argv[1], "collectives")) call_collectives();
    if (!strcmp(argv[1], "lines")) print_lines();
    if (!strcmp(argv[1], "hours")) wait_for_hours();
    if (!strcmp(argv[1], "listeners")) abandon_listeners();
    if (!strcmp(argv[1], "exports")) check_interception(argv + 2);
    return MPI_Finalize();
}
