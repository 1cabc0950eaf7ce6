"""Collective, independent and compressed writes through MPI-IO, read back with and without it."""
import sys

import h5py
import numpy as np
from mpi4py import MPI

world = MPI.COMM_WORLD
rank, size = world.rank, world.size
FIELD = np.arange(301 * 257, dtype="f8").reshape(301, 257) ** 1.5
DATASETS = "columns", "rows", "packed"


def write():
    hints = MPI.Info.Create({"romio_cb_write": "enable", "cb_buffer_size": "65536"})
    rows = slice(len(FIELD) * rank // size, len(FIELD) * (rank + 1) // size)
    with h5py.File("field.h5", "w", driver="mpio", comm=world, info=hints) as file:
        file.attrs["ranks"] = size
        columns = file.create_dataset("columns", FIELD.shape, "f8")
        with columns.collective:
            columns[:, rank::size] = FIELD[:, rank::size]
        file.create_dataset("rows", FIELD.shape, "f8", chunks=(32, 50))[rows] = FIELD[rows]
        packed = file.create_dataset("packed", FIELD.shape, "f8", chunks=(64, 64), compression="gzip")
        with packed.collective:
            packed[rows] = FIELD[rows]
        file.flush()
        file.atomic = True
        file.create_dataset("writers", (size,), "i4")[rank] = rank + 1
    hints.Free()


def read_together():
    part = np.s_[size - 1 - rank::size, 3:200]
    with h5py.File("field.h5", "r", driver="mpio", comm=world) as file:
        for name in DATASETS:
            dataset = file[name]
            with dataset.collective:
                assert np.array_equal(dataset[part], FIELD[part]), name


def read_without_mpi():
    with h5py.File("field.h5") as file:
        assert all(np.array_equal(file[name], FIELD) for name in DATASETS)
        assert list(file["writers"]) == list(range(1, size + 1)) and file.attrs["ranks"] == size


def open_missing_file():
    try:
        h5py.File("absent/field.h5", "r", driver="mpio", comm=world)
    except OSError:
        return
    raise AssertionError("a missing file was opened")


assert size == int(sys.argv[1])
for step in write, read_together, read_without_mpi, open_missing_file:
    step()
print("correct")
