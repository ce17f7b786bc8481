import numpy as np
from mpi4py import MPI

world = MPI.COMM_WORLD
request = world.Isend(np.zeros(100), dest=(world.rank + 1) % world.size)
world.Recv(np.empty(100))
request.Wait()
assert world.allreduce(1) == world.size
