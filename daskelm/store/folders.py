"""Where a store lies: a folder on a file system, a prefix on S3, or a ZIP file on either."""

import errno
import os
import shutil
import sys
import time
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn
from uuid import uuid4
from zipfile import BadZipFile, ZipFile

import numpy as np

from daskelm.data.filesystems import file_system
from daskelm.errors import DamagedStoreError, InputError, StoreError, require_no_secret
from daskelm.linalg.arrays import HostArray

# Windows' "incorrect function" and "not supported" both become EINVAL. On macOS alone, ENOTSUP
# and EOPNOTSUPP differ.
_UNSUPPORTED = {errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP}
_NO_LINKS = {*_UNSUPPORTED, errno.EPERM, errno.EMLINK}
_S3_RETRY_SECONDS = (0.05, 0.1, 0.2, 0.5, 1, 2, 4)
_S3_REQUESTS_AT_ONCE = 16


class Folder(ABC):
    """Keys are paths within it, with forward slashes."""

    @abstractmethod
    def read(self, key: str) -> HostArray:
        """A file's bytes, in memory of their own."""

    @abstractmethod
    def write(self, key: str, *contents: bytes | memoryview) -> None:
        """Neither at once nor durably: for files that nothing refers to yet. See `sync`."""

    @abstractmethod
    def create(self, key: str, content: bytes) -> None:
        """Make a file appear whole, or raise FileExistsError. Of two rivals, just one succeeds."""

    @abstractmethod
    def names(self, key: str = "") -> list[str]:
        """What a folder holds; nothing, if there is no such folder."""

    @abstractmethod
    def exists(self, key: str = "") -> bool: ...

    @abstractmethod
    def is_file(self) -> bool: ...

    @abstractmethod
    def remove(self, *keys: str) -> bool:
        """Files or whole folders, as far as that can be done. True if none is left."""

    @abstractmethod
    def remove_if_empty(self, key: str) -> None: ...

    @abstractmethod
    def sync(self, key: str) -> None:
        """Make a file's content, or a folder's listing, survive a power cut."""

    @abstractmethod
    def free_bytes(self) -> float: ...

    def copy_from(self, source: Folder, source_key: str, key: str) -> None:
        """Like `write`, with the content of a file that never changes."""
        self.write(key, source.read(source_key).data)

    def require_commits(self) -> None:
        """Raise unless `create` tells the loser of a race."""
        probe = f"{uuid4().hex}.partial"
        try:
            with suppress(FileExistsError):  # a request that is sent twice meets its first copy
                self.create(probe, b"")
            with suppress(FileExistsError):
                self.create(probe, b"")
                raise _cannot_commit(self, "ignores conditional writes")
        finally:
            self.remove(probe)


def folder_at(location: str | os.PathLike[str]) -> Folder:
    """A path is made absolute, so that a worker in another directory still finds it."""
    text = os.fspath(location)
    require_no_secret(text)
    protocol, is_url, path = text.partition("://")
    folder: Folder
    if not is_url or protocol == "file":
        folder = LocalFolder(Path(path if is_url else text).expanduser().resolve())
    elif protocol in ("s3", "s3a"):
        folder = S3Folder(path.strip("/"))
    else:
        raise InputError(
            f"A store cannot be on {protocol}://, which has no atomic commit that daskelm can use. "
            "Use a folder, or s3://."
        )
    is_archive = text.lower().endswith(".zip") and (folder.is_file() or not folder.exists())
    return Archive(str(folder)) if is_archive else folder


@dataclass(frozen=True)
class LocalFolder(Folder):
    path: Path

    def __str__(self) -> str:
        return str(self.path)

    def read(self, key: str) -> HostArray:
        with open(f"{self.path}/{key}", "rb") as file:  # joining paths costs as much as reading
            content = np.empty(os.fstat(file.fileno()).st_size, np.uint8)
            return content[: file.readinto(content.data)]

    def write(self, key: str, *contents: bytes | memoryview) -> None:
        self._make_folder_for(key)
        with (self.path / key).open("wb") as file:
            file.writelines(contents)

    def copy_from(self, source: Folder, source_key: str, key: str) -> None:
        if isinstance(source, LocalFolder):
            self._make_folder_for(key)
            with suppress(FileNotFoundError):  # a retried task must not write through its own link
                (self.path / key).unlink()
            with suppress(OSError):  # as between file systems, or for another user's file
                return os.link(source.path / source_key, self.path / key)
        return super().copy_from(source, source_key, key)

    def create(self, key: str, content: bytes) -> None:
        draft, parent = f"{key}.{uuid4().hex}.partial", key.rpartition("/")[0] or "."
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            self.write(draft, content)
            self.sync(draft)
            _flush_drive(self.path / draft)
            try:
                os.link(self.path / draft, self.path / key)
            except OSError as error:
                if error.errno in _NO_LINKS:
                    raise _cannot_commit(self, "has no hard links") from error
                raise
        finally:
            self.remove(draft)
        self.sync(parent)
        with suppress(PermissionError):  # the folder above a store need not be ours to list
            self.sync(f"{parent}/..")
        _flush_drive(self.path / key)

    def names(self, key: str = "") -> list[str]:
        try:
            return os.listdir(self.path / key)
        except FileNotFoundError, NotADirectoryError:
            return []

    def exists(self, key: str = "") -> bool:
        return (self.path / key).exists()

    def remove(self, *keys: str) -> bool:
        for key in keys:
            shutil.rmtree(self.path / key, ignore_errors=True)
            with suppress(OSError):
                (self.path / key).unlink()
        return not any(os.path.lexists(self.path / key) for key in keys)

    def remove_if_empty(self, key: str) -> None:
        with suppress(OSError):
            (self.path / key).rmdir()

    def sync(self, key: str) -> None:
        # Windows cannot open a folder, and flushes only a file that is open for writing.
        path, is_windows = os.path.join(self.path, key), os.name == "nt"
        if is_windows and os.path.isdir(path):
            return
        descriptor = os.open(path, os.O_RDWR if is_windows else os.O_RDONLY)
        try:
            os.fsync(descriptor)
        except OSError as error:
            # Some network file systems cannot flush a folder.
            if error.errno not in _UNSUPPORTED or not os.path.isdir(path):
                raise
        finally:
            os.close(descriptor)

    def free_bytes(self) -> float:
        return shutil.disk_usage(self.path).free

    def is_file(self) -> bool:
        return self.path.is_file()

    def _make_folder_for(self, key: str) -> None:
        """Only `create` makes the root, or a worker would write a store to a disk of its own."""
        if not self.path.is_dir():
            raise StoreError(
                f"{self} is gone, or a worker cannot see it. On a cluster, it must be on a shared "
                "disk or S3."
            )
        (self.path / key).parent.mkdir(parents=True, exist_ok=True)


@dataclass(frozen=True)
class S3Folder(Folder):
    path: str

    @property
    def system(self) -> Any:
        return file_system(str(self))[0]

    def __str__(self) -> str:
        return f"s3://{self.path}"

    def read(self, key: str) -> HostArray:
        with self._at(key) as path:
            return np.frombuffer(bytearray(self.system.cat_file(path)), np.uint8)

    def write(self, key: str, *contents: bytes | memoryview) -> None:
        with self._at(key) as path:
            self.system.pipe_file(path, b"".join(contents))

    def copy_from(self, source: Folder, source_key: str, key: str) -> None:
        if isinstance(source, S3Folder):
            with self._at(key) as path:  # within the server
                self.system.cp_file(f"{source.path}/{source_key}", path)
        else:
            super().copy_from(source, source_key, key)

    def create(self, key: str, content: bytes) -> None:
        for pause in (*_S3_RETRY_SECONDS, None):
            try:
                with self._at(key) as path:
                    self.system.pipe_file(path, content, mode="create")
                return
            except OSError as error:
                # s3fs knows a lost race only by a detail that AWS adds to the status.
                status = _http_status(error)
                if status == 412:
                    raise FileExistsError(errno.EEXIST, "File exists", f"{self}/{key}") from None
                if status != 409 or pause is None:  # 409: a rival's request is still under way
                    raise
                time.sleep(pause)

    def names(self, key: str = "") -> list[str]:
        with suppress(FileNotFoundError), self._at(key) as path:
            found = self.system.ls(path, detail=False)
            return [name.rpartition("/")[2] for name in found if name.rstrip("/") != path]
        return []

    def exists(self, key: str = "") -> bool:
        with self._at(key) as path:
            return bool(self.system.exists(path))

    def remove(self, *keys: str) -> bool:
        with suppress(OSError):
            if found := self._objects(keys):
                with self._at(""):
                    self.system.rm(found)
            # S3 reports a refusal to delete within a successful reply, which s3fs passes over.
            return not (found and self._objects(keys))
        return False

    def remove_if_empty(self, key: str) -> None:
        """S3 has no empty folders."""

    def sync(self, key: str) -> None:
        """An object is durable once it is written."""

    def free_bytes(self) -> float:
        return np.inf

    def is_file(self) -> bool:
        with self._at("") as path:
            return bool(self.system.isfile(path))

    def _objects(self, keys: Sequence[str]) -> list[str]:
        with self._at("") as root, ThreadPoolExecutor(_S3_REQUESTS_AT_ONCE) as pool:
            listings = pool.map(self.system.find, [f"{root}/{key}" for key in keys])
            return [path for listing in listings for path in listing]

    @contextmanager
    def _at(self, key: str) -> Iterator[str]:
        from botocore.exceptions import BotoCoreError, ClientError

        try:
            yield f"{self.path}/{key}".rstrip("/")
        except (BotoCoreError, ClientError) as error:  # whose messages can quote a request
            raise StoreError(
                f"{self} cannot be reached ({type(error).__name__}). Check the endpoint and the "
                "credentials, in the AWS_ environment variables or ~/.aws."
            ) from None


@dataclass(frozen=True)
class Archive(Folder):
    """A saved model as one ZIP file, which is only ever replaced whole."""

    url: str

    def __str__(self) -> str:
        return self.url

    def read(self, key: str) -> HostArray:
        with self._opened() as archive:
            try:
                return np.frombuffer(bytearray(archive.read(key)), np.uint8)
            except KeyError:
                raise FileNotFoundError(errno.ENOENT, "No such file", f"{self}/{key}") from None

    def names(self, key: str = "") -> list[str]:
        start = f"{key}/".lstrip("/")
        inner = (name.removeprefix(start) for name in self._keys() if name.startswith(start))
        return sorted({name.partition("/")[0] for name in inner} - {""})

    def exists(self, key: str = "") -> bool:
        return (
            any(f"{name}/".startswith(f"{key}/") for name in self._keys())
            if key
            else self.is_file()
        )

    def is_file(self) -> bool:
        system, path = file_system(self.url)
        return bool(system.isfile(path))

    def refuse_change(self, *_: Any, **__: Any) -> NoReturn:
        raise StoreError(
            f"{self} is a ZIP file, which only save can write. Use a folder as the store of a "
            "model that is to change; save gives one from a ZIP file too."
        )

    write = create = remove = remove_if_empty = sync = free_bytes = refuse_change

    def _keys(self) -> list[str]:
        with suppress(FileNotFoundError), self._opened() as archive:
            return archive.namelist()
        return []

    @contextmanager
    def _opened(self) -> Iterator[ZipFile]:
        system, path = file_system(self.url)
        with system.open(path, cache_type="none") as file:
            try:
                with ZipFile(file) as archive:
                    yield archive
            # zipfile has many ways to report a wrong header.
            except (BadZipFile, EOFError, OSError, RuntimeError, ValueError, zlib.error) as error:
                if isinstance(error, FileNotFoundError | PermissionError):
                    raise
                raise DamagedStoreError(
                    f"{self} is cut short, damaged or no ZIP file ({error}). Copy or save it again."
                ) from error


def _flush_drive(path: Path) -> None:
    """On macOS, fsync leaves writes in the drive's cache, to land in any order. This empties it."""
    if sys.platform == "darwin":
        import fcntl

        try:
            with path.open("rb") as file:
                fcntl.fcntl(file, fcntl.F_FULLFSYNC)
        except OSError as error:
            # Some file systems have only fsync, and a rival may have superseded the file.
            if error.errno not in {*_UNSUPPORTED, errno.ENOTTY, errno.ENOENT}:
                raise


def _http_status(error: OSError) -> int | None:
    response = getattr(error.__cause__, "response", None) or {}
    status: int | None = response.get("ResponseMetadata", {}).get("HTTPStatusCode")
    return status


def _cannot_commit(folder: Folder, reason: str) -> StoreError:
    return StoreError(
        f"The storage at {folder} {reason}, which commits need in order to be atomic. Put the "
        "store elsewhere; a finished one can be copied here and read."
    )
