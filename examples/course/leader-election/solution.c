/* Chang-Roberts on a ring: a rank forwards only bids above its own, so only the highest bid returns to its sender.
 * The winner then sends its rank around the ring. Links are FIFO, so this announcement is the last message of a term.
 */
#include "../messages.h"

enum { NO_FAULT, TWO_LEADERS, SENDER_AS_LEADER, UNINFORMED_RANK, NO_FINALIZE };
enum { BID, ELECTED };
enum { TERM_COUNT = 3, PRIORITY_COUNT = 4 };

static int predecessor, successor;

/* The rank breaks ties between equal priorities. */
static int draw_bid(void) {
    int priority = rand() % PRIORITY_COUNT;
    return FAULT == TWO_LEADERS ? priority : priority * size + rank;
}

static int announce_victory(int term) {
    printf("rank %d takes office in term %d\n", rank, term);
    send_message(successor, ELECTED, rank);
    receive_message(predecessor, ELECTED);
    return rank;
}

static int forward_announcement(Message announcement) {
    int leader = announcement.value;
    int is_dropped = FAULT == UNINFORMED_RANK && (successor + 1) % size == leader;
    if (!is_dropped)
        send_message(successor, ELECTED, leader);
    return FAULT == SENDER_AS_LEADER ? announcement.source : leader;
}

/* Returns the leader's rank. */
static int elect_leader(int term) {
    int own_bid = draw_bid();
    send_message(successor, BID, own_bid);
    for (;;) {
        Message message = receive_message(predecessor, MPI_ANY_TAG);
        if (message.tag == ELECTED)
            return forward_announcement(message);
        if (message.value == own_bid)
            return announce_victory(term);
        if (message.value > own_bid)
            send_message(successor, BID, message.value);
    }
}

int main(void) {
    start_mpi();
    predecessor = (rank + size - 1) % size;
    successor = (rank + 1) % size;
    for (int term = 1; term <= TERM_COUNT; term++) {
        sleep_randomly(0, 2);
        int leader = elect_leader(term);
        printf("rank %d: the leader of term %d is %d\n", rank, term, leader);
    }
    if (FAULT != NO_FINALIZE)
        MPI_Finalize();
    return 0;
}
