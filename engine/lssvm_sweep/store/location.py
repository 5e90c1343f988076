"""Where a store is: a folder or an S3 prefix, seen as keys and bytes."""

import atexit
import os
import uuid
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import fsspec
import zarr.storage
from zarr.abc.store import Store
from zarr.core.sync import sync

from lssvm_sweep.errors import InputError

LOCK, POSIX_LOCK = ".lock", ".posix-lock"
PARTIAL = ".partial"
"""Ends the name of a file whose write has not finished."""

_LEFT_BY_A_FILE_MANAGER = (".DS_Store", "Thumbs.db", "desktop.ini", ".directory")


@cache
def _close_at_exit(s3: Any) -> None:
    """Neither Zarr nor s3fs closes this session, and aiohttp would complain as Python exits."""

    @atexit.register
    def close() -> None:
        with suppress(Exception):  # It may never have been opened.
            sync(s3._s3.close(), timeout=5)


class Location:
    """Its methods raise OSError when the disk or the server fails."""

    def __init__(self, where: str | os.PathLike[str]) -> None:
        self.name = os.fspath(where)
        scheme, _, path = self.name.rpartition("://")
        self.is_local = scheme in ("", "file")
        if not path:
            raise InputError("the store's path is empty")
        if "\0" in path:
            raise InputError(f"{self.name!r}: a path cannot hold a NUL character")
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
        self._partial = f".{uuid.uuid4().hex}{PARTIAL}"

    def __str__(self) -> str:
        return self.name

    def path(self, key: str) -> str:
        return f"{self.root}/{key}"

    @contextmanager
    def reaching(self) -> Iterator[None]:
        """S3's errors share no base class, so this makes each of them an OSError."""
        try:
            yield
        except Exception as error:
            if self.is_local or isinstance(error, OSError):
                raise
            raise ConnectionError(f"cannot reach {self}: {error}") from error

    def zarr_store(self) -> Store:
        """For reading."""
        if self.is_local:
            return zarr.storage.LocalStore(self.root, read_only=True)
        store = zarr.storage.FsspecStore.from_url(self.url, read_only=True)
        _close_at_exit(store.fs)
        return store

    def read(self, key: str) -> bytes | None:
        """None if there is no such key."""
        with suppress(FileNotFoundError, NotADirectoryError), self.reaching():
            return self.fs.cat_file(self.path(key))
        return None

    def exists(self, key: str) -> bool:
        with self.reaching():
            return self.fs.exists(self.path(key))

    def write(self, contents: Mapping[str, bytes | memoryview], durably: bool = False) -> None:
        """Write each key atomically. What is written `durably` also survives a power cut."""
        if self.is_local:
            for key, content in contents.items():
                self._write_file(self.path(key), content, durably)
            for folder in {p for key in contents for p in Path(key).parents} if durably else ():
                self._sync_folder(self.root / folder)
        elif contents:
            with self.reaching():
                self.fs.pipe({self.path(key): bytes(value) for key, value in contents.items()})

    def _write_file(self, path: str, content: bytes | memoryview, durably: bool) -> None:
        partial = Path(path + self._partial)
        try:
            file = partial.open("wb")
        except FileNotFoundError:
            partial.parent.mkdir(parents=True, exist_ok=True)
            file = partial.open("wb")
        try:
            with file:
                file.write(content)
                if durably:
                    file.flush()
                    os.fsync(file.fileno())
            os.replace(partial, path)  # noqa: PTH105 (Path.replace parses the path again)
        except OSError:
            partial.unlink(missing_ok=True)  # The disk may be full of it.
            raise

    @staticmethod
    def _sync_folder(folder: Path) -> None:
        descriptor = os.open(folder, os.O_RDONLY)
        with suppress(OSError):  # Some network file systems cannot, and need not.
            os.fsync(descriptor)
        os.close(descriptor)

    def keys(self, folder: str = "") -> list[str]:
        """Every key below `folder`, relative to the store."""
        top = self.path(folder).rstrip("/")
        if self.is_local:
            paths = [f"{parent}/{name}" for parent, _, names in os.walk(top) for name in names]
        else:
            with self.reaching():
                paths = self.fs.find(top)
        return [path.removeprefix(f"{self.root}/") for path in paths]

    def is_empty(self) -> bool:
        """Of all but what a file manager leaves, or a driver killed before its first write."""
        try:
            with self.reaching():
                paths = self.fs.ls(self.root, detail=False)
        except (FileNotFoundError, NotADirectoryError):
            return True
        litter = [f"/{name}" for name in (LOCK, POSIX_LOCK, *_LEFT_BY_A_FILE_MANAGER)]
        return all(path.endswith((*litter, PARTIAL, f"{self.root}/")) for path in paths)

    def delete(self, keys: Collection[str]) -> None:
        """S3 may keep a key without saying so. Only a new listing tells."""
        if self.is_local:
            self._delete_files(keys)
        elif keys:
            with self.reaching():
                self.fs.rm([self.path(key) for key in keys])

    def _delete_files(self, keys: Iterable[str]) -> None:
        for key in map(Path, keys):
            (self.root / key).unlink(missing_ok=True)
            with suppress(OSError):  # This stops at the first folder that is not empty.
                for folder in key.parents[:-1]:
                    (self.root / folder).rmdir()
