"""Ricart-Agrawala with mpi4py and a listener thread, for 5 rounds.

correct      pass: the timestamp is chosen and published in one critical section of the lock.
stale_clock  broken: the lock is released in between, so the listener approves a request that this rank then outranks.
"""

import random
import sys
import threading
import time

from mpi4py import MPI

REQUEST, REPLY, DONE = range(3)
ROUND_COUNT = 5
world = MPI.COMM_WORLD
peers = [peer for peer in range(world.size) if peer != world.rank]
condition = threading.Condition()
lamport_clock, reply_count, own_request, deferred_peers, sends = 0, 0, None, [], []


def send_message(value, destination, tag):
    sends.append(world.isend(value, destination, tag))


def run_listener():
    global lamport_clock, reply_count
    done_count, status = 0, MPI.Status()
    while done_count < world.size:
        timestamp = world.recv(status=status)
        with condition:
            lamport_clock = max(lamport_clock, timestamp) + 1
            if status.tag == DONE:
                done_count += 1
            elif status.tag == REPLY:
                reply_count += 1
                condition.notify()
            elif own_request is not None and own_request < (timestamp, status.source):
                deferred_peers.append(status.source)
            else:
                send_message(lamport_clock, status.source, REPLY)


listener = threading.Thread(target=run_listener)
listener.start()
for _ in range(ROUND_COUNT):
    time.sleep(random.randrange(3))
    with condition:
        lamport_clock += 1
        next_timestamp = lamport_clock
        if sys.argv[1] == "stale_clock":
            condition.release()
            time.sleep(random.random())
            condition.acquire()
        own_request, reply_count = (next_timestamp, world.rank), 0
        for peer in peers:
            send_message(next_timestamp, peer, REQUEST)
        while reply_count < len(peers):
            condition.wait()
    print(f"rank {world.rank} is inside the section")
    time.sleep(1)
    print(f"rank {world.rank} has left the section")
    with condition:
        own_request = None
        while deferred_peers:
            send_message(lamport_clock, deferred_peers.pop(), REPLY)
for destination in range(world.size):
    send_message(0, destination, DONE)
listener.join()
MPI.Request.waitall(sends)
