"""Where a store is: a folder or an S3 prefix, seen as keys and bytes."""

import atexit
import os
import uuid
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import fsspec
import zarr.storage
from zarr.abc.store import Store
from zarr.core.sync import sync

from lssvm_sweep.errors import InputError

LOCK = ".lock"
PARTIAL = ".partial"
"""Ends the name of a file whose write has not finished, Zarr's or ours."""


@cache
def _close_at_exit(s3: Any) -> None:
    """Neither Zarr nor s3fs closes this session, and aiohttp would complain as Python exits."""

    @atexit.register
    def close() -> None:
        with suppress(Exception):  # It may never have been opened.
            sync(s3._s3.close(), timeout=5)


class Location:
    def __init__(self, where: str | os.PathLike[str]) -> None:
        self.name = os.fspath(where)
        scheme, _, path = self.name.rpartition("://")
        self.is_local = scheme in ("", "file")
        if not path:
            raise InputError("the store's path is empty")
        if self.is_local:
            self.root = self.url = str(Path(os.path.expanduser(path)).absolute())
            self.fs: Any = fsspec.filesystem("file")
        elif scheme == "s3":
            self.root = path.strip("/")
            self.url = f"s3://{self.root}"
            try:
                self.fs = fsspec.filesystem("s3", use_listings_cache=False)
            except ImportError:
                raise InputError(f"{self}: S3 needs the package s3fs (the extra `s3`)") from None
        else:
            raise InputError(f"{self}: a store is a path or an s3:// URL")

    def __str__(self) -> str:
        return self.name

    def path(self, key: str) -> str:
        return f"{self.root}/{key}"

    def zarr_store(self, read_only: bool) -> Store:
        if self.is_local:
            return zarr.storage.LocalStore(self.root, read_only=read_only)
        store = zarr.storage.FsspecStore.from_url(self.url, read_only=read_only)
        _close_at_exit(store.fs)
        return store

    def read(self, key: str) -> bytes | None:
        """None if there is no such key."""
        try:
            return self.fs.cat_file(self.path(key))
        except (FileNotFoundError, NotADirectoryError):
            return None
        except Exception as error:  # S3's errors share no base class
            raise InputError(f"cannot read {self}: {error}") from None

    def exists(self, key: str) -> bool:
        return self.fs.exists(self.path(key))

    def write(self, key: str, content: bytes) -> None:
        """Atomically, and through to the disk."""
        if not self.is_local:
            self.fs.pipe_file(self.path(key), content)
            return
        partial = f"{key}.{uuid.uuid4().hex}{PARTIAL}"
        path = Path(self.path(partial))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        self.flush([partial])
        path.replace(self.path(key))

    def flush(self, keys: Iterable[str]) -> None:
        """Make written keys survive a power cut."""
        for key in keys if self.is_local else ():
            with Path(self.path(key)).open("rb") as file:
                os.fsync(file.fileno())

    def keys(self, folder: str = "") -> list[str]:
        """Every key below `folder`, relative to the store."""
        top = self.path(folder).rstrip("/")
        if not self.is_local:
            return [path.removeprefix(f"{self.root}/") for path in self.fs.find(top)]
        return [
            f"{parent}/{name}".removeprefix(f"{self.root}/")
            for parent, _, names in os.walk(top)
            for name in names
        ]

    def is_empty(self) -> bool:
        """Of all but what a driver leaves when it is killed before its first write."""
        try:
            paths = self.fs.ls(self.root, detail=False)
        except (FileNotFoundError, NotADirectoryError):
            return True
        return all(path.endswith((f"/{LOCK}", PARTIAL, f"{self.root}/")) for path in paths)

    def delete(self, keys: Iterable[str]) -> None:
        paths = [self.path(key) for key in keys]
        if paths and not self.is_local:
            self.fs.rm(paths)
        for path in map(Path, paths if self.is_local else ()):
            path.unlink(missing_ok=True)
            with suppress(OSError):  # stops at the first folder that is not empty
                for folder in path.parents[: len(path.relative_to(self.root).parts) - 1]:
                    folder.rmdir()
