"""Sends Python objects, with a listening thread and long waits."""

import array
import threading
import time

from mpi4py import MPI

world = MPI.COMM_WORLD

if world.rank == 0:
    time.sleep(3600)
    threading.Event().wait(3600)
    print("sending", 2)
    world.send("first", dest=1, tag=1)
    world.isend("second", dest=1, tag=2).wait()
else:
    listener = threading.Thread(target=lambda: print(world.recv()))
    listener.start()
    listener.join()
    print(world.irecv(source=0).wait())
world.barrier()
ranks = array.array("i", [-1, -1])
world.Allgatherv(array.array("i", [world.rank]), [ranks, [1, 1], [1, 0], MPI.INT])
print(*ranks)
