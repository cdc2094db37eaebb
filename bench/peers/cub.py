"""CUB, through the functions of cub_scans.cu."""

import ctypes
import functools
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from torch import Tensor


class _Call(ctypes.Structure):
    _fields_ = (
        ("scratch", ctypes.c_void_p),
        ("scratch_bytes", ctypes.c_size_t),
        ("operands", ctypes.c_void_p * 3),
        ("count", ctypes.c_int),
        ("stream", ctypes.c_void_p),
    )


@functools.cache
def build() -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        source, library = Path(__file__).with_name("cub_scans.cu"), Path(folder) / "cub_scans.so"
        flags = ["-O3", "-std=c++17", "-arch=native", "-shared", "-Xcompiler=-fPIC"]
        subprocess.run(["nvcc", *flags, source, "-o", library], check=True)
        return ctypes.CDLL(str(library))


@functools.cache
def _get_scratch() -> Tensor:
    return torch.empty(64 << 20, dtype=torch.uint8, device="cuda")


def has(name: str) -> bool:
    return hasattr(build(), name)


def bind(name: str, operands: Sequence[Tensor]) -> Callable[[], None]:
    """The operands are the inputs, and then the results."""
    function, scratch = getattr(build(), name), _get_scratch()

    def launch() -> None:
        addresses = tuple(x.data_ptr() for x in operands)
        stream = torch.cuda.current_stream().cuda_stream
        call = _Call(scratch.data_ptr(), len(scratch), addresses, len(operands[0]), stream)
        if status := function(ctypes.byref(call)):
            raise RuntimeError(f"CUB's {name} failed with CUDA error {status}")

    return launch
