/* Rank 0 keeps one FIFO queue of readers and writers, so a waiting writer blocks the readers that arrive after it. */
#include "../messages.h"

enum { NO_FAULT, SERIAL_READERS, WRITER_STARVATION, CONCURRENT_WRITERS };
enum { READ_REQUEST, WRITE_REQUEST, GRANT, READ_RELEASE, WRITE_RELEASE };
enum { COORDINATOR = 0 };

static Message queue[MAX_RANKS];
static int queue_length, reader_count, writer_count;

static int can_grant(Message request) {
    if (request.tag == READ_REQUEST && FAULT != SERIAL_READERS)
        return writer_count == 0;
    if (request.tag == WRITE_REQUEST && FAULT == CONCURRENT_WRITERS)
        return reader_count == 0;
    return reader_count == 0 && writer_count == 0;
}

static void grant_request(Message request) {
    if (request.tag == READ_REQUEST)
        reader_count++;
    else
        writer_count++;
    send_message(request.source, GRANT, 0);
}

/* Grants requests from the head of the queue, up to the first that must wait. */
static void serve_queue(void) {
    int waiting_count = 0;
    for (int index = 0; index < queue_length; index++) {
        int is_next = waiting_count == 0 || FAULT == WRITER_STARVATION;
        if (is_next && can_grant(queue[index]))
            grant_request(queue[index]);
        else
            queue[waiting_count++] = queue[index];
    }
    queue_length = waiting_count;
}

static void run_coordinator(void) {
    for (;;) {
        Message message = receive_message(MPI_ANY_SOURCE, MPI_ANY_TAG);
        if (message.tag == READ_RELEASE)
            reader_count--;
        else if (message.tag == WRITE_RELEASE)
            writer_count--;
        else
            queue[queue_length++] = message;
        serve_queue();
    }
}

static void visit_library(const char *activity, int request_tag, int release_tag) {
    printf("rank %d requests %s\n", rank, activity);
    send_message(COORDINATOR, request_tag, 0);
    receive_message(COORDINATOR, GRANT);
    printf("rank %d starts %s\n", rank, activity);
    sleep_randomly(1, 3);
    printf("rank %d stops %s\n", rank, activity);
    send_message(COORDINATOR, release_tag, 0);
}

int main(void) {
    start_mpi();
    if (rank == COORDINATOR)
        run_coordinator();
    for (;;) {
        if (rank % 2 == 1) {
            visit_library("reading", READ_REQUEST, READ_RELEASE);
        } else {
            sleep_randomly(2, 8);
            visit_library("writing", WRITE_REQUEST, WRITE_RELEASE);
        }
    }
}
