/* Ricart-Agrawala, in the forms from which `order` must infer a request's messages. The modes combine.
 *   listener     a second thread receives. Otherwise the main thread polls.
 *   print_after  the request line follows the sends. Otherwise it precedes them.
 *   one_tag      all messages have tag 0, and only the payload has their kind.
 *   two_slots    a rank enters while one peer still owes a reply, so it may overtake one request.
 *   privileged   broken: waiting ranks yield to rank 0, which overtakes them. With one slot, exclusion still holds.
 */
#include "support.h"
#include <pthread.h>

/* YIELD is a reply that also asks for a new reply. */
enum { REQUEST, REPLY, YIELD, KIND_COUNT };
static enum { IDLE, WAITING, INSIDE } state;
static int highest_timestamp, own_timestamp, missing_counts[MAX_RANKS], deferred_counts[MAX_RANKS];
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t message_handled = PTHREAD_COND_INITIALIZER;

static void send_kind(int peer, int kind) {
    if (kind != REPLY) missing_counts[peer]++;
    send_value(peer, has_mode("one_tag") ? 0 : kind, own_timestamp * KIND_COUNT + kind);
}

static void answer_request(int peer, int timestamp) {
    int has_priority = own_timestamp * size + rank < timestamp * size + peer;
    if (has_mode("privileged") && (rank == 0 || peer == 0)) has_priority = rank == 0 || state == INSIDE;
    if (state == IDLE) send_kind(peer, REPLY);
    else if (has_priority) deferred_counts[peer]++;
    else send_kind(peer, has_mode("privileged") && peer == 0 ? YIELD : REPLY);
}

/* The caller holds the mutex, which is released during the receive. */
static void handle_message(void) {
    MPI_Status status;
    pthread_mutex_unlock(&mutex);
    int payload = receive_value(MPI_ANY_SOURCE, MPI_ANY_TAG, &status);
    pthread_mutex_lock(&mutex);
    int kind = payload % KIND_COUNT, timestamp = payload / KIND_COUNT;
    if (timestamp > highest_timestamp) highest_timestamp = timestamp;
    if (kind != REQUEST) missing_counts[status.MPI_SOURCE]--;
    if (kind != REPLY) answer_request(status.MPI_SOURCE, timestamp);
    pthread_cond_signal(&message_handled);
}

static void *run_listener(void *unused) {
    pthread_mutex_lock(&mutex);
    for (;;) handle_message();
    return unused;
}

static int count_missing_peers(void) {
    int count = 0;
    for (int peer = 0; peer < size; peer++) count += missing_counts[peer] > 0;
    return count;
}

static void handle_pending_messages(void) {
    for (int has_message;; handle_message()) {
        MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &has_message, MPI_STATUS_IGNORE);
        if (!has_message) return;
    }
}

static void acquire_section(void) {
    pthread_mutex_lock(&mutex);
    if (!has_mode("listener")) handle_pending_messages();
    state = WAITING;
    own_timestamp = ++highest_timestamp;
    if (!has_mode("print_after")) puts("requests the section");
    for (int peer = 0; peer < size; peer++)
        if (peer != rank) send_kind(peer, REQUEST);
    if (has_mode("print_after")) puts("requests the section");
    while (count_missing_peers() >= (has_mode("two_slots") ? 2 : 1)) {
        if (has_mode("listener")) pthread_cond_wait(&message_handled, &mutex);
        else handle_message();
    }
    state = INSIDE;
    pthread_mutex_unlock(&mutex);
}

static void release_section(void) {
    pthread_mutex_lock(&mutex);
    state = IDLE;
    for (int peer = 0; peer < size; peer++)
        for (; deferred_counts[peer] > 0; deferred_counts[peer]--) send_kind(peer, REPLY);
    pthread_mutex_unlock(&mutex);
}

int main(int argc, char **argv) {
    pthread_t listener;
    start_mpi(argc, argv);
    if (has_mode("listener")) pthread_create(&listener, NULL, run_listener, NULL);
    for (;;) {
        /* Rank 0 always pauses, so that its privilege starves nobody. */
        sleep(rank == 0 ? 5 : rand() % 3);
        acquire_section();
        visit_section();
        release_section();
    }
}
