"""Copies, in nameless files, of tensors and arrays that may be whole data sets."""

import ctypes
import os
import shutil
import tempfile
import weakref
import zlib
from collections.abc import Iterator
from typing import Any

from torch import Tensor

_PIECE_BYTES = 8 << 20


def _pieces(value: Any) -> Iterator[Any]:
    if value.nbytes <= _PIECE_BYTES or not value.ndim:
        yield value
    elif rows := _PIECE_BYTES * len(value) // value.nbytes:
        yield from (value[first : first + rows] for first in range(0, len(value), rows))
    else:
        for index in range(len(value)):
            yield from _pieces(value[index])


def _on_host(piece: Any) -> tuple[Any, memoryview]:
    """It or a dense copy, and its bytes."""
    if isinstance(piece, Tensor):
        dense = piece.resolve_conj().resolve_neg().cpu().contiguous()
        address = dense.data_ptr()
    else:
        dense = piece if piece.flags.c_contiguous else piece.copy("C")
        address = dense.ctypes.data
    return dense, memoryview((ctypes.c_char * dense.nbytes).from_address(address))


def checksum(value: Any) -> int:
    total = zlib.crc32(f"{value.shape} {value.dtype}".encode())
    for piece in _pieces(value):
        _dense, data = _on_host(piece)
        total = zlib.crc32(data, total)
    return total


class Spill:
    def __init__(self, value: Any) -> None:
        folder = os.environ.get("TMPDIR") or "/var/tmp"  # /tmp is often memory
        if shutil.disk_usage(folder).free < 2 * value.nbytes:  # the job has checkpoints to write
            raise OSError(f"{folder} has no room for {value.nbytes >> 20} MiB; set TMPDIR")
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        for piece in _pieces(value):
            _dense, data = _on_host(piece)
            self._file.write(data)

    def write_to(self, value: Any) -> None:
        self._file.seek(0)
        for piece in _pieces(value):
            dense, data = _on_host(piece)
            self._file.readinto(data)
            piece[...] = dense
