"""Opening an input file, gzipped or not, and telling its format from its first bytes."""

import gzip
import hashlib
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path
from typing import IO, Literal, cast

from lssvm_sweep.errors import InputError, located

Format = Literal["idx", "npy", "npz", "text"]

_GZIP = b"\x1f\x8b"
_MOST_DEFLATED = 1032
"""No byte of a gzip file expands to more bytes than this."""
_FOREIGN = {
    (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"): "a pickle, which could run code",
    (b"\xd0\xcf\x11\xe0",): "an Excel workbook",
    (b"\x89HDF",): "an HDF5 file",
    (b"MATLAB 5", b"MATLAB 7"): "a MATLAB file",
    (b"PAR1\x15",): "a Parquet file",
    (b"BZh9", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd"): "compressed, but not with gzip",
}


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Name `path` in any InputError raised inside, and turn a failure to read it into one."""
    with located(str(path)):
        try:
            yield
        except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile) as error:
            raise InputError(
                f"the file is truncated or damaged ({error}); copy or download it again"
            ) from None
        except FileNotFoundError:
            near = get_close_matches(path.name, [other.name for other in path.parent.glob("*")], 1)
            hint = f"; did you mean {near[0]!r}?" if near else ""
            raise InputError(f"no such file{hint}") from None
        except OSError as error:
            raise InputError(error.strerror or str(error)) from None


def open_bytes(path: Path) -> IO[bytes]:
    return cast(IO[bytes], gzip.open(path)) if _is_gzipped(path) else path.open("rb")


def most_bytes(path: Path) -> int:
    """A bound on what `open_bytes` can give, found without reading it."""
    return path.stat().st_size * (_MOST_DEFLATED if _is_gzipped(path) else 1)


def _is_gzipped(path: Path) -> bool:
    if path.exists() and not path.is_file():
        raise InputError("this is a folder or a pipe; give a file")
    with path.open("rb") as file:
        return file.read(2) == _GZIP


def format_of(path: Path) -> Format:
    with reading(path), open_bytes(path) as stream:
        start = stream.read(8)
        for signatures, what in _FOREIGN.items():
            if start.startswith(signatures):
                raise InputError(f"this is {what}; save the data as CSV, .npy or .npz")
    if start.startswith(b"\x93NUMPY"):
        return "npy"
    if start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return "npz"
    return "idx" if start.startswith(b"\0\0") else "text"


def checksum(path: Path) -> str:
    """The SHA-256 of the file as it lies on the disk."""
    with reading(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
