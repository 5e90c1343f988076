"""IDX, .npy and .npz files, read a few rows at a time. Nothing is unpickled."""

import math
import struct
import tokenize
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Literal

import numpy as np
from numpy.lib import format as npy

from lssvm_sweep.arrays import Array
from lssvm_sweep.data.sources import files
from lssvm_sweep.data.sources.batches import slices
from lssvm_sweep.errors import InputError, located

_IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


@dataclass(frozen=True)
class StoredArray:
    """An array whose header has been read. Its values can be read once."""

    stream: IO[bytes]
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    order: Literal["C", "F"] = "C"

    def batches(self) -> Iterator[tuple[slice, Array]]:
        """The rows of each batch, with their values."""
        count, *sample = self.shape
        parts = slices(count, math.prod(sample))
        if self.order == "F":  # No row is complete until the file ends.
            whole = self.whole()
            yield from ((part, whole[part]) for part in parts)
        else:
            yield from ((part, self._read((part.stop - part.start, *sample))) for part in parts)
            self._require_end()

    def whole(self) -> Array:
        values = self._read(self.shape)
        self._require_end()
        return values

    def require_room(self, size: int) -> None:
        """Refuse a header that claims more than a stream of `size` bytes can hold."""
        if self.stream.tell() + math.prod(self.shape) * self.dtype.itemsize > size:
            raise self._truncated()

    def _read(self, shape: tuple[int, ...]) -> Array:
        size = math.prod(shape) * self.dtype.itemsize
        raw = bytearray()
        # In pieces, so that memory follows what a compressed file holds, not what it claims.
        while len(raw) < size:
            if not (piece := self.stream.read(min(size - len(raw), 2**24))):
                raise self._truncated()
            raw += piece
        return np.frombuffer(raw, self.dtype).reshape(shape, order=self.order)

    def _truncated(self) -> InputError:
        return InputError(
            f"the header claims {self._claim()}, more than the file holds; "
            "it is truncated or damaged, so copy or download it again"
        )

    def _require_end(self) -> None:
        if self.stream.read(1):
            raise InputError(
                f"the file goes on after the {self._claim()} that its header claims; "
                "it is damaged, or holds several arrays"
            )

    def _claim(self) -> str:
        return f"{' x '.join(f'{size:,}' for size in self.shape)} values"


@contextmanager
def open_array(path: Path, member: str) -> Iterator[StoredArray]:
    """The array of an IDX or .npy file, or the array `member` of a .npz file."""
    kind = files.format_of(path)
    with files.reading(path), files.open_bytes(path) as stream:
        if kind != "npz":
            yield _start(stream, kind, files.most_bytes(path))
            return
        try:
            archive = zipfile.ZipFile(stream)
            entry = _entry(archive, member)
            inner = archive.open(entry)
        except RuntimeError as error:  # Encrypted, or packed by an unknown method.
            raise zipfile.BadZipFile(error) from None
        with archive, inner, located(f"array {Path(entry.filename).stem}"):
            yield _start(inner, "npy", entry.file_size)


def _entry(archive: zipfile.ZipFile, member: str) -> zipfile.ZipInfo:
    arrays = {e.filename[:-4]: e for e in archive.infolist() if e.filename.endswith(".npy")}
    if not arrays:
        raise InputError("this is a workbook or a zip archive; save the data as CSV, .npy or .npz")
    for name in (member, member.swapcase()):
        if name in arrays:
            return arrays[name]
    raise InputError(
        f"it has no array {member}, only {', '.join(arrays):.200}; "
        "save it with numpy.savez(file, X=samples, y=labels)"
    )


def _start(stream: IO[bytes], kind: files.Format, size: int) -> StoredArray:
    array = _idx_header(stream) if kind == "idx" else _npy_header(stream)
    if min(array.shape, default=0) < 1 or not array.dtype.itemsize:
        raise InputError(f"it has no rows of values: its shape is {array.shape}")
    array.require_room(size)
    return array


def _idx_header(stream: IO[bytes]) -> StoredArray:
    try:
        code, dimensions = struct.unpack(">2xBB", stream.read(4))
        shape = struct.unpack(f">{dimensions}I", stream.read(4 * dimensions))
    except struct.error:
        raise InputError("the file is truncated inside its IDX header") from None
    if code not in _IDX_TYPES or dimensions > 32:
        raise InputError("this is not an IDX, .npy, .npz or text file")
    return StoredArray(stream, shape, np.dtype(_IDX_TYPES[code]))


def _npy_header(stream: IO[bytes]) -> StoredArray:
    try:
        major, _ = npy.read_magic(stream)
        read_header = npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0
        shape, by_column, dtype = read_header(stream)
    except (ValueError, TypeError, SyntaxError, tokenize.TokenError):
        raise InputError("its .npy header is truncated or damaged; save it again") from None
    if dtype.hasobject:
        raise InputError(
            "it holds pickled Python objects, which could run code; "
            "save samples with .astype(float) and labels with .astype(str)"
        )
    return StoredArray(stream, shape, dtype, "F" if by_column else "C")
