"""Stand-ins for CuPy and NCCL on host memory and MPI, to check our counts, offsets and order.

They say nothing about whether the real libraries accept the calls.
"""

import ctypes
from types import SimpleNamespace

import numpy as np
from mpi4py import MPI


class DeviceArray(np.ndarray):
    @property
    def data(self):
        return SimpleNamespace(ptr=self.ctypes.data)


def _at(address, count, dtype):
    memory = (ctypes.c_char * (count * np.dtype(dtype).itemsize)).from_address(address)
    return np.frombuffer(memory, dtype)


_requests = []


class Communicator:
    def __init__(self, count, identity, index):
        assert (count, identity, index) == (MPI.COMM_WORLD.size, "id", MPI.COMM_WORLD.rank)
        self.count = count

    def allReduce(self, source, target, count, type, operation, stream):
        MPI.COMM_WORLD.Allreduce(_at(source, count, type), _at(target, count, type), operation)

    def reduceScatter(self, source, target, count, type, operation, stream):
        whole = _at(source, count * self.count, type)
        MPI.COMM_WORLD.Reduce_scatter_block(whole, _at(target, count, type), operation)

    def allGather(self, source, target, count, type, stream):
        MPI.COMM_WORLD.Allgather(_at(source, count, type), _at(target, count * self.count, type))

    def send(self, source, count, type, peer, stream):
        _requests.append(MPI.COMM_WORLD.Isend(_at(source, count, type), peer))

    def recv(self, target, count, type, peer, stream):
        _requests.append(MPI.COMM_WORLD.Irecv(_at(target, count, type), peer))


MODULES = {
    "cupy": SimpleNamespace(
        ascontiguousarray=lambda x: np.ascontiguousarray(x).view(DeviceArray),
        zeros=lambda *args: np.zeros(*args).view(DeviceArray),
        cuda=SimpleNamespace(get_current_stream=lambda: SimpleNamespace(ptr=0)),
    ),
    "cupy.cuda.nccl": SimpleNamespace(
        available=True,
        get_unique_id=lambda: "id",
        NcclCommunicator=Communicator,
        groupStart=_requests.clear,
        groupEnd=lambda: MPI.Request.Waitall(_requests),
        NCCL_SUM=MPI.SUM,
        **{f"NCCL_{name.upper()}": name for name in ["uint8", "int32", "float32", "float64"]},
    ),
}
