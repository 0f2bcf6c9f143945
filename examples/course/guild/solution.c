/* Rank 0 pairs the thieves, and grants the office and each house in FIFO order. The lower rank of a pair acts for
 * both, and keeps the house locked until its quarantine has ended.
 */
#include "../messages.h"

enum { NO_FAULT, NO_QUARANTINE, CROWDED_OFFICE, REUSED_PAPERWORK, UNRELEASED_HOUSE };
enum { JOIN, PARTNER, READY, REQUEST, GRANT, RELEASE, DONE };
enum { COORDINATOR = 0, NO_RANK = -1, DESK_COUNT = 2, HOUSE_COUNT = 2, QUARANTINE_SECONDS = 3 };
/* A resource's index is a house number, or this. */
enum { OFFICE = HOUSE_COUNT };

typedef struct {
    int free_count, queue[MAX_RANKS];
    unsigned head, tail;
} Resource;

static void pair_thief(int thief) {
    static int waiting_thief = NO_RANK;
    if (waiting_thief == NO_RANK) {
        waiting_thief = thief;
        return;
    }
    send_message(thief, PARTNER, waiting_thief);
    send_message(waiting_thief, PARTNER, thief);
    waiting_thief = NO_RANK;
}

static void update_resource(Resource *resource, Message message) {
    if (message.tag == REQUEST)
        resource->queue[resource->tail++ % MAX_RANKS] = message.source;
    else
        resource->free_count++;
    if (resource->free_count > 0 && resource->head != resource->tail) {
        resource->free_count--;
        send_message(resource->queue[resource->head++ % MAX_RANKS], GRANT, message.value);
    }
}

static void run_coordinator(void) {
    static Resource resources[HOUSE_COUNT + 1];
    for (int house = 0; house < HOUSE_COUNT; house++)
        resources[house].free_count = 1;
    resources[OFFICE].free_count = FAULT == CROWDED_OFFICE ? DESK_COUNT : DESK_COUNT / 2;
    for (;;) {
        Message message = receive_message(MPI_ANY_SOURCE, MPI_ANY_TAG);
        if (message.tag == JOIN)
            pair_thief(message.source);
        else
            update_resource(&resources[message.value], message);
    }
}

static void acquire_resource(int index) {
    send_message(COORDINATOR, REQUEST, index);
    receive_message(COORDINATOR, GRANT);
}

static void do_paperwork(void) {
    acquire_resource(OFFICE);
    printf("thief %d enters the office\n", rank);
    sleep_randomly(1, 2);
    printf("thief %d leaves the office\n", rank);
    send_message(COORDINATOR, RELEASE, OFFICE);
}

static void rob_house(int house, int partner) {
    acquire_resource(house);
    printf("thief %d enters house %d\n", rank, house);
    sleep_randomly(1, 3);
    printf("thief %d leaves house %d\n", rank, house);
    send_message(partner, DONE, house);
    if (FAULT != NO_QUARANTINE)
        sleep(QUARANTINE_SECONDS);
    if (FAULT != UNRELEASED_HOUSE)
        send_message(COORDINATOR, RELEASE, house);
}

int main(void) {
    start_mpi();
    if (rank == COORDINATOR)
        run_coordinator();
    for (int has_paperwork = 0;;) {
        sleep_randomly(0, 3);
        send_message(COORDINATOR, JOIN, 0);
        int partner = receive_message(COORDINATOR, PARTNER).value;
        printf("thief %d pairs with thief %d\n", rank, partner);
        if (rank < partner) {
            receive_message(partner, READY);
            if (!has_paperwork)
                do_paperwork();
            rob_house(rand() % HOUSE_COUNT, partner);
            has_paperwork = FAULT == REUSED_PAPERWORK;
        } else {
            send_message(partner, READY, 0);
            receive_message(partner, DONE);
        }
    }
}
