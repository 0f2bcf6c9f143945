/* Raymond's extension of Ricart-Agrawala to k slots: a rank enters once all but k - 1 peers have replied. */
#include "../messages.h"
#include <pthread.h>

#ifndef REQUEST_LINE
#define REQUEST_LINE "rank %d requests a slot\n"
#define ENTER_LINE "rank %d takes a slot\n"
#define LEAVE_LINE "rank %d returns its slot\n"
#endif

enum { NO_FAULT, ONE_SLOT, RANK_PRIORITY, LOST_REPLY, LISTENER_RACE };
enum { REQUEST, REPLY };
enum { SLOT_COUNT = 2 };

static int lamport_clock, timestamp, is_requesting;
/* These are counts, because a rank can enter, leave and request again before a peer has replied. */
static int missing_replies[MAX_RANKS], deferred_replies[MAX_RANKS];
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t reply_arrived = PTHREAD_COND_INITIALIZER;

static int has_priority_over(Message request) {
    if (FAULT == RANK_PRIORITY || timestamp == request.value)
        return rank < request.source;
    return timestamp < request.value;
}

static void handle_request(Message request) {
    if (request.value > lamport_clock)
        lamport_clock = request.value;
    if (!is_requesting || !has_priority_over(request))
        send_message(request.source, REPLY, 0);
    else
        deferred_replies[request.source]++;
}

static void *run_listener(void *unused) {
    for (;;) {
        Message message = receive_message(MPI_ANY_SOURCE, MPI_ANY_TAG);
        pthread_mutex_lock(&mutex);
        if (message.tag == REQUEST) {
            handle_request(message);
        } else {
            missing_replies[message.source]--;
            pthread_cond_signal(&reply_arrived);
        }
        pthread_mutex_unlock(&mutex);
    }
    return unused;
}

/* Any peer that owes a reply may hold a slot. */
static int has_free_slot(void) {
    int possible_holder_count = 0;
    for (int peer = 0; peer < size; peer++)
        if (missing_replies[peer] > 0)
            possible_holder_count++;
    return possible_holder_count < (FAULT == ONE_SLOT ? 1 : SLOT_COUNT);
}

static void acquire_slot(void) {
    pthread_mutex_lock(&mutex);
    is_requesting = 1;
    timestamp = ++lamport_clock;
    printf(REQUEST_LINE, rank);
    for (int peer = 0; peer < size; peer++) {
        if (peer != rank) {
            missing_replies[peer]++;
            send_message(peer, REQUEST, timestamp);
        }
    }
    while (!has_free_slot()) {
        if (FAULT == LISTENER_RACE) {
            pthread_mutex_unlock(&mutex);
            pthread_mutex_lock(&mutex);
        }
        pthread_cond_wait(&reply_arrived, &mutex);
    }
    pthread_mutex_unlock(&mutex);
}

static void release_slot(void) {
    pthread_mutex_lock(&mutex);
    is_requesting = 0;
    for (int peer = FAULT == LOST_REPLY ? 1 : 0; peer < size; peer++)
        for (; deferred_replies[peer] > 0; deferred_replies[peer]--)
            send_message(peer, REPLY, 0);
    pthread_mutex_unlock(&mutex);
}

int main(void) {
    pthread_t listener;
    start_mpi();
    pthread_create(&listener, NULL, run_listener, NULL);
    for (;;) {
        sleep_randomly(0, 6);
        acquire_slot();
        printf(ENTER_LINE, rank);
        sleep_randomly(1, 3);
        printf(LEAVE_LINE, rank);
        release_slot();
    }
}
