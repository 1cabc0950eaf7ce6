"""A sample sort, a task farm with a thread and a window, shared memory and a user's operation."""
import math
import sys
import threading

import numpy as np
from mpi4py import MPI
from mpi4py.util import dtlib, pkl5

world = MPI.COMM_WORLD
rank, size = world.rank, world.size


def by_key(records):
    return records[np.argsort(records["key"])]


def sort_records():
    record = np.dtype([("key", "f8"), ("tag", "i2")], align=True)
    datatype = dtlib.from_numpy_dtype(record).Commit()
    everything = np.zeros(200_003, record)
    everything["key"] = np.random.default_rng(1).random(everything.size)
    everything["tag"] = np.arange(everything.size) % 999
    mine = by_key(everything[rank::size])

    samples = np.sort(np.concatenate(world.allgather(mine["key"][::500])))
    cuts = np.searchsorted(mine["key"], samples[np.arange(1, size) * samples.size // size])
    sent = np.diff([0, *cuts, mine.size])
    received = np.empty_like(sent)
    world.Alltoall(sent, received)
    part = np.zeros(received.sum(), record)
    world.Alltoallv([mine, sent, datatype], [part, received, datatype])

    first = world.exscan(part.size) or 0
    assert world.allreduce(part.size) == everything.size
    assert np.array_equal(by_key(part), by_key(everything)[first:first + part.size])
    datatype.Free()


def count_primes(chunks=50, chunk_length=2000):
    """A counter in a window hands out the chunks, and a thread of rank 0 collects the results."""
    assert MPI.Query_thread() == MPI.THREAD_MULTIPLE
    counter = MPI.Win.Allocate(8, 8, comm=world)
    np.frombuffer(counter, "i8")[:] = 0
    world.Barrier()
    primes = []

    def collect():
        for _ in range(chunks if rank == 0 else 0):
            primes.extend(world.recv(tag=7))

    def next_chunk():
        chunk = np.zeros(1, "i8")
        counter.Lock(0, MPI.LOCK_SHARED)
        counter.Fetch_and_op(np.ones(1, "i8"), chunk, 0)
        counter.Unlock(0)
        return int(chunk[0])

    collector = threading.Thread(target=collect)
    collector.start()
    while (chunk := next_chunk()) < chunks:
        numbers = range(max(chunk * chunk_length, 2), (chunk + 1) * chunk_length)
        world.send([n for n in numbers if all(n % d for d in range(2, math.isqrt(n) + 1))], 0, 7)
    collector.join()
    counter.Free()
    assert world.bcast((len(primes), sum(primes))) == (9592, 454396537)


def multiply_matrices():
    def multiply(left, right, datatype):
        product = np.frombuffer(right, "i8").reshape(2, 2)
        product[:] = np.frombuffer(left, "i8").reshape(2, 2) @ product

    matrices = [np.array([[owner + 2, 1], [1, 0]], "i8") for owner in range(size)]
    datatype = MPI.INT64_T.Create_contiguous(4).Commit()
    operation = MPI.Op.Create(multiply, commute=False)
    product = matrices[rank].copy()
    world.Allreduce(MPI.IN_PLACE, [product, 1, datatype], operation)
    assert np.array_equal(product, np.linalg.multi_dot(matrices))
    operation.Free()
    datatype.Free()


def share_memory():
    node = world.Split_type(MPI.COMM_TYPE_SHARED)
    window = MPI.Win.Allocate_shared(8, 8, comm=node)
    window.Fence()
    np.frombuffer(window, "i8")[0] = node.rank + 1
    window.Fence()
    seen = [np.frombuffer(window.Shared_query(owner)[0], "i8")[0] for owner in range(size)]
    assert seen == list(range(1, size + 1))
    window.Free()
    node.Free()


def broadcast_large_pickle():
    numbers = np.arange(2**21)
    assert np.array_equal(pkl5.Intracomm(world).bcast(numbers if rank == 0 else None), numbers)


def send_to_nobody():
    try:
        world.Send(np.ones(1), size + 5)
    except MPI.Exception as error:
        assert error.Get_error_class() == MPI.ERR_RANK and error.Get_error_string()
    else:
        raise AssertionError("a bad rank was accepted")


assert size == int(sys.argv[1])
for part in sort_records, count_primes, multiply_matrices, share_memory, broadcast_large_pickle, send_to_nobody:
    part()
print("correct")
