"""Runs programs on PyTorch's GPU tensors, through the C API."""

import ctypes
import enum
import functools
import json
import os
import weakref
from collections.abc import Sequence
from ctypes import POINTER, byref, c_char_p, c_int32, c_int64, c_size_t, c_uint8, c_void_p
from pathlib import Path

import torch

ROOT = Path(__file__).resolve().parent.parent


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device", c_int32 * 2),
        ("ndim", c_int32),
        ("dtype", c_uint8 * 4),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_int64),
    )


class _File(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("data", c_char_p), ("size", c_size_t))


class _Options(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("names", c_char_p * 2),
        ("device", c_void_p),
        ("defaults", c_int64 * 5),
        ("tuning", c_char_p),
        ("gradient", c_int32),
        ("gradient_arguments", c_int64 * 2),
    )


class _Launch(ctypes.Structure):
    _fields_ = (("kernel", c_char_p), ("schedule", c_char_p), ("counts", c_int32 * 3))


@functools.cache
def _library() -> ctypes.CDLL:
    prefix = Path(os.environ.get("KERNELFUSE_BUILD_DIR", ROOT / "build"))
    library = ctypes.CDLL(str(prefix / "lib" / "libkernelfuse.so"))
    library.kfDiagnosticsGetText.restype = c_char_p
    library.kfBytesGetData.restype = c_void_p
    library.kfBytesGetSize.restype = c_size_t
    library.kfBindingGetLaunch.restype = POINTER(_Launch)
    library.kfBindingGetScratchBytes.restype = c_size_t
    return library


def _call(name: str, *arguments: object) -> None:
    diagnostics = c_void_p()
    if getattr(_library(), name)(*arguments, byref(diagnostics)):
        raise RuntimeError(_library().kfDiagnosticsGetText(diagnostics).decode())


class Output(enum.IntEnum):
    ARTIFACT = 0
    PTX = 2
    CUBIN = 3
    TIMES = 6


class Gradient(enum.IntEnum):
    NONE = 0
    PRIMAL = 3
    BACKWARD = 4


def _call_for_bytes(name: str, *arguments: object) -> bytes:
    handle, library = c_void_p(), _library()
    _call(name, *arguments, byref(handle))
    data = ctypes.string_at(library.kfBytesGetData(handle), library.kfBytesGetSize(handle))
    library.kfBytesDestroy(handle)
    return data


# Where a tensor with no memory is taken to lie.
_NOWHERE = 2**40
# DLPack's codes.
_CODES = {torch.bool: 6, torch.bfloat16: 4, torch.float16: 2, torch.float32: 2, torch.float64: 2}
_CODES |= dict.fromkeys((torch.int8, torch.int16, torch.int32, torch.int64), 0)


def _describe(tensors: Sequence[torch.Tensor]) -> tuple[object, c_size_t]:
    views = (_Tensor * len(tensors))()
    for view, t in zip(views, tensors, strict=True):
        view.data = _NOWHERE + t.storage_offset() * t.itemsize if t.is_meta else t.data_ptr()
        view.device, view.ndim = (1 + t.is_cuda, 0), t.dim()
        view.dtype = (_CODES[t.dtype], 8 * t.element_size(), 1, 0)
        view.shape, view.strides = ((c_int64 * t.dim())(*each) for each in (t.shape, t.stride()))
    return views, c_size_t(len(tensors))


class Program:
    """Compiled for the GPU, or loaded from the bytes of an artifact. Threads may compile and bind
    several at once."""

    def __init__(
        self,
        source: str | bytes,
        tuning: str = "",
        on_gpu: bool = True,
        gradient: int = Gradient.NONE,
    ) -> None:
        device, self._handle, self.executable = (c_void_p() for _ in range(3))
        if on_gpu:
            _call("kfDeviceOpen", None, byref(device))
            weakref.finalize(self, _library().kfDeviceDestroy, device)
        options = _Options(
            size=ctypes.sizeof(_Options), device=device, tuning=tuning.encode(), gradient=gradient
        )
        if isinstance(source, str):
            file = _File(b"program.mlir", source.encode(), len(source.encode()))
            _call("kfCompile", byref(file), byref(options), byref(self._handle))
        else:
            file = _File(b"program.kf", source, len(source))
            _call("kfProgramLoad", byref(file), byref(self._handle))
        weakref.finalize(self, _library().kfProgramDestroy, self._handle)
        if on_gpu:
            _call("kfExecutableCreate", self._handle, device, byref(self.executable))
            weakref.finalize(self, _library().kfExecutableDestroy, self.executable)

    def make_results(
        self, arguments: Sequence[torch.Tensor], device: str = "cuda"
    ) -> list[torch.Tensor]:
        views = (_Tensor * _library().kfProgramGetResultCount(self._handle))()
        for view in views:
            view.ndim, view.shape = 8, (c_int64 * 8)()
        count = c_size_t(len(views))
        _call("kfProgramInferResults", self._handle, *_describe(arguments), views, count)
        types = {(code, 8 * dtype.itemsize): dtype for dtype, code in _CODES.items()}
        return [
            torch.empty(
                view.shape[: view.ndim], dtype=types[view.dtype[0], view.dtype[1]], device=device
            )
            for view in views
        ]

    def emit(self, kind: Output) -> bytes:
        return _call_for_bytes("kfProgramEmit", self._handle, kind)

    def get_stage_times(self) -> dict[str, float]:
        """The milliseconds of each stage, for the plan and the kernels that have been bound."""
        times: dict[str, float] = json.loads(self.emit(Output.TIMES))
        return times

    def emit_chosen(
        self, kind: Output, arguments: Sequence[torch.Tensor], results: Sequence[torch.Tensor]
    ) -> bytes:
        operands = (*_describe(arguments), *_describe(results))
        return _call_for_bytes("kfProgramEmitChosen", self._handle, kind, *operands)


class Binding:
    """A program, or its source, bound to operands. Calling it launches on the current stream."""

    def __init__(
        self,
        program: Program | str,
        arguments: Sequence[torch.Tensor],
        results: Sequence[torch.Tensor] = (),
    ) -> None:
        program = Program(program) if isinstance(program, str) else program
        self.arguments, self.results = arguments, results or program.make_results(arguments)
        self._handle, library = c_void_p(), _library()
        operands = (*_describe(arguments), *_describe(self.results))
        _call("kfBindingCreate", program.executable, *operands, byref(self._handle))
        weakref.finalize(self, library.kfBindingDestroy, self._handle)
        self.launches = library.kfBindingGetLaunchCount(self._handle)
        self.scratch_bytes = library.kfBindingGetScratchBytes(self._handle)

    def describe(self) -> str:
        """Each launch's schedule, grid and block."""
        launches = (
            _library().kfBindingGetLaunch(self._handle, c_size_t(i)).contents
            for i in range(self.launches)
        )
        return ", ".join(f"{x.schedule.decode()} {x.counts[1]}x{x.counts[2]}" for x in launches)

    def __call__(self) -> None:
        _call("kfBindingLaunch", self._handle, c_void_p(torch.cuda.current_stream().cuda_stream))
