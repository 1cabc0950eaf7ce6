"""The last rank dies. The others revoke their communicator, shrink it, and go on."""
import os
import signal
import sys

from mpi4py import MPI

comm = MPI.COMM_WORLD.Dup()
rank, size = comm.rank, comm.size
assert size == int(sys.argv[1])
assert comm.allreduce(1) == size
comm.Agree(1)
if rank == size - 1:
    os.kill(os.getpid(), signal.SIGKILL)
try:
    # Only the dead rank's neighbour sees the death. The others wait until it has revoked.
    comm.recv(source=rank + 1)
except MPI.Exception as error:
    assert error.Get_error_class() in (MPI.ERR_PROC_FAILED, MPI.ERR_REVOKED)
    comm.Revoke()
else:
    raise AssertionError("a message came from nowhere")
survivors = comm.Shrink()
assert survivors.allgather(rank) == list(range(size - 1))
print("correct")
