"""A one-way tunnel for two, in the fixed form. Rank 0 directs the traffic, and the program ends by itself.

With the argument "both-ways" it ignores the directions, and with "forgets" it loses one car.
"""

import sys
import time

from mpi4py import MPI

TRIP_COUNT = 6
world = MPI.COMM_WORLD
bug = sys.argv[1] if len(sys.argv) > 1 else ""


def run_coordinator() -> None:
    waiting: list[tuple[int, str]] = []
    inside: list[str] = []
    for _ in range(2 * TRIP_COUNT * (world.size - 1)):
        rank, direction = world.recv()
        if direction == "out":
            inside.pop()
        elif not (bug == "forgets" and rank == 2):
            waiting.append((rank, direction))
        while waiting and len(inside) < 2 and (bug == "both-ways" or set(inside) <= {waiting[0][1]}):
            rank, direction = waiting.pop(0)
            inside.append(direction)
            world.send("go", dest=rank)


def run_car() -> None:
    for trip in range(TRIP_COUNT):
        direction = ["north", "south"][(world.rank + trip) % 2]
        world.send((world.rank, direction), dest=0)
        world.recv(source=0)
        print(f"gildia: enter tunnel class={direction}")
        time.sleep(2)
        print("gildia: leave tunnel")
        world.send((world.rank, "out"), dest=0)


if world.rank == 0:
    run_coordinator()
else:
    run_car()
world.Barrier()
