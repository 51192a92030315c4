"""Moving a table that has been read to a device that was named."""

import importlib.util
import re
from typing import Any

import numpy as np
import scipy.sparse as sp

from dyads._base.errors import InputError, imported
from dyads._matrices.intake import storage_of
from dyads._matrices.sparse import Sparse
from dyads._outofcore.arrays import row_ranges
from dyads._outofcore.device.dense import DenseOnDevice
from dyads._outofcore.device.place import Device
from dyads._outofcore.device.sparse import csr_on_device, sparse_on_device


def uploaded(values: Any, name: str) -> Any:
    """As a storage, in torch, or else in CuPy."""
    storage, place = storage_of(values), _device(name)
    try:
        if isinstance(storage, Sparse):
            A = sp.csr_array(storage.data)
            index = np.result_type(A.indptr, A.indices)
            parts = A.indptr.astype(index), A.indices.astype(index), A.data.astype(storage.dtype)
            starts, columns, numbers = map(place.hold, parts)
            return sparse_on_device(csr_on_device(starts, columns, numbers, A.shape))
        array = place.empty(storage.shape, storage.dtype).node.held
        for rows in row_ranges(storage.shape):
            array[rows] = place.hold(values[rows].astype(storage.dtype, copy=False))
    except RuntimeError as error:  # torch's kind for a full device
        raise MemoryError(str(error).partition("\n")[0]) from None
    return DenseOnDevice(place, array)


def _device(name: str) -> Device:
    if not (found := re.fullmatch(r"cpu|cuda(?::(\d+))?", name)):
        raise InputError(f"--device must be cuda, cuda:NUMBER or cpu, not {name!r}.")
    imported("array_api_compat", "gpu")
    number, seen = int(found[1] or 0), []
    if importlib.util.find_spec("torch"):
        import torch

        if name == "cpu" or number < torch.cuda.device_count():
            return Device(torch.empty(0, device=name))
        seen.append("torch")
    if name != "cpu" and importlib.util.find_spec("cupy"):
        import cupy

        if cupy.is_available() and number < cupy.cuda.runtime.getDeviceCount():
            cupy.cuda.Device(number).use()
            return Device(cupy.empty(0))
        seen.append("CuPy")
    if not seen:
        raise InputError("--device needs torch or CuPy, and neither is installed. Install one.")
    raise InputError(
        f"There is no device {name!r} that {' or '.join(seen)} can use. Check the driver and that "
        "the library was built for CUDA, or leave out --device."
    )
