"""Have the C library reuse the memory of one batch for the next.

A Dask worker starts with glibc set to hand every freed array back to the system, so that each new
one faults its pages in afresh. That costs small trials a good part of their time.
"""

import ctypes
import platform
from functools import cache

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_LARGEST_REUSED = 32 << 20


@cache
def reuse_freed_memory() -> None:
    """Set the limits that glibc, left alone, reaches by itself. At most 64 MB is held back."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, _LARGEST_REUSED)
        mallopt(_M_TRIM_THRESHOLD, 2 * _LARGEST_REUSED)
