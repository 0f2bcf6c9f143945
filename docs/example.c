/* A minimal MPI program that writes a gildia trace: two ranks, three robberies, no request queue.
 *
 *     mpicc docs/example.c -o example && mkdir -p trace && mpirun -np 2 ./example trace && gildia audit trace
 *
 * To audit your own program, copy write_event(), send_message() and receive_message(), and record facts as below.
 */
#include <mpi.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>

enum { DESK_COUNT = 2, HOUSE_COUNT = 1, ROBBERY_COUNT = 3, QUARANTINE_NS = 10 * 1000 * 1000 };

static FILE *trace_file;
static int rank, next_message_id;

/* Writes one event to the trace. `format` is a printf format for the JSON members after "rank" and "t". */
static void write_event(const char *format, ...) {
    struct timespec now;
    va_list arguments;
    clock_gettime(CLOCK_MONOTONIC, &now);
    fprintf(trace_file, "{\"rank\":%d,\"t\":%lld,", rank, now.tv_sec * 1000000000LL + now.tv_nsec);
    va_start(arguments, format);
    vfprintf(trace_file, format, arguments);
    va_end(arguments);
    fputs("}\n", trace_file);
    fflush(trace_file); /* Preserves the trace if the job hangs and is killed. */
}

/* The payload is the message id, so that the receiver's "recv" event can reference the matching "send" event. */
static void send_message(int to, const char *kind) {
    int id = next_message_id++;
    write_event("\"ev\":\"send\",\"id\":%d,\"to\":%d,\"kind\":\"%s\"", id, to, kind);
    MPI_Send(&id, 1, MPI_INT, to, 0, MPI_COMM_WORLD);
}

static void receive_message(int from) {
    int id;
    MPI_Recv(&id, 1, MPI_INT, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    write_event("\"ev\":\"recv\",\"from\":%d,\"id\":%d", from, id);
}

static void run_clerk(void) {
    write_event("\"ev\":\"paired\",\"partner\":1");
    write_event("\"ev\":\"office_enter\"");
    write_event("\"ev\":\"office_leave\""); /* Record a fact before sending a message that depends on it. */
    send_message(1, "papers_done");
    receive_message(1);
}

static void run_burglar(void) {
    write_event("\"ev\":\"paired\",\"partner\":0");
    receive_message(0); /* Wait for the papers_done message. */
    write_event("\"ev\":\"house_enter\",\"house\":0");
    write_event("\"ev\":\"house_leave\",\"house\":0");
    send_message(0, "robbery_done");
    nanosleep(&(struct timespec){.tv_nsec = QUARANTINE_NS}, NULL);
    write_event("\"ev\":\"house_reopen\",\"house\":0");
}

int main(int argc, char **argv) {
    char path[4096];
    int thief_count;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &thief_count);
    snprintf(path, sizeof path, "%s/rank-%d.jsonl", argc > 1 ? argv[1] : ".", rank);
    if (thief_count != 2 || !(trace_file = fopen(path, "w"))) {
        fputs("usage: mpirun -np 2 ./example DIRECTORY (the directory must exist)\n", stderr);
        MPI_Abort(MPI_COMM_WORLD, 2);
    }
    setvbuf(trace_file, NULL, _IOLBF, 0); /* Line buffering lets `gildia watch` read each line immediately. */
    fprintf(trace_file, "{\"gildia_trace\":1,\"thieves\":%d,\"desks\":%d,\"houses\":%d,\"quarantine_ns\":%d}\n",
            thief_count, DESK_COUNT, HOUSE_COUNT, QUARANTINE_NS);

    for (int robbery = 0; robbery < ROBBERY_COUNT; robbery++)
        rank == 0 ? run_clerk() : run_burglar();

    write_event("\"ev\":\"end\"");
    MPI_Finalize();
}
