"""Where a store lies: a folder on a file system, or a prefix on S3."""

import errno
import os
import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np

from daskelm.errors import InputError, StoreError, require_extra, require_no_secret
from daskelm.linalg.arrays import HostArray

_NO_LINKS = {errno.EPERM, errno.ENOTSUP, errno.ENOSYS, errno.EMLINK}


class Folder(ABC):
    """Keys are paths within it, with forward slashes."""

    @abstractmethod
    def read(self, key: str) -> HostArray:
        """A file's bytes, in memory of their own."""

    @abstractmethod
    def write(self, key: str, *contents: bytes | memoryview) -> None:
        """Durably, but not at once: for files that nothing refers to yet."""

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
    def remove(self, key: str = "") -> None:
        """A file or a whole folder, as far as that can be done."""

    @abstractmethod
    def sync(self, key: str) -> None:
        """Make a folder's listing survive a power cut."""

    @abstractmethod
    def free_bytes(self) -> float: ...

    def require_commits(self) -> None:
        """Raise unless `create` tells the loser of a race."""
        probe = f"{uuid4().hex}.partial"
        try:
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
    if not is_url or protocol == "file":
        return LocalFolder(Path(path if is_url else text).expanduser().resolve())
    if protocol not in ("s3", "s3a"):
        raise InputError(
            f"A store cannot be on {protocol}://, which has no atomic commit that daskelm can use. "
            "Use a folder, or s3://."
        )
    system = require_extra("s3fs", "s3").S3FileSystem(use_listings_cache=False)
    return S3Folder(path.strip("/"), system)


@dataclass(frozen=True)
class LocalFolder(Folder):
    path: Path

    def __str__(self) -> str:
        return str(self.path)

    def read(self, key: str) -> HostArray:
        with (self.path / key).open("rb") as file:
            content = np.empty(os.fstat(file.fileno()).st_size, np.uint8)
            return content[: file.readinto(content.data)]

    def write(self, key: str, *contents: bytes | memoryview) -> None:
        (self.path / key).parent.mkdir(parents=True, exist_ok=True)
        with (self.path / key).open("wb") as file:
            file.writelines(contents)
            file.flush()
            os.fsync(file.fileno())

    def create(self, key: str, content: bytes) -> None:
        draft, parent = f"{key}.{uuid4().hex}.partial", key.rpartition("/")[0] or "."
        try:
            self.write(draft, content)
            try:
                os.link(self.path / draft, self.path / key)
            except OSError as error:
                if error.errno in _NO_LINKS:
                    raise _cannot_commit(self, "has no hard links") from error
                raise
        finally:
            self.remove(draft)
        self.sync(parent)
        self.sync(f"{parent}/..")

    def names(self, key: str = "") -> list[str]:
        try:
            return os.listdir(self.path / key)
        except (FileNotFoundError, NotADirectoryError):
            return []

    def exists(self, key: str = "") -> bool:
        return (self.path / key).exists()

    def remove(self, key: str = "") -> None:
        shutil.rmtree(self.path / key, ignore_errors=True)
        with suppress(OSError):
            (self.path / key).unlink()

    def sync(self, key: str) -> None:
        if os.name != "nt":  # Windows cannot open a folder
            descriptor = os.open(self.path / key, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)

    def free_bytes(self) -> float:
        return shutil.disk_usage(self.path).free

    def is_file(self) -> bool:
        return self.path.is_file()


@dataclass(frozen=True)
class S3Folder(Folder):
    path: str
    system: Any = field(repr=False, compare=False)

    def __str__(self) -> str:
        return f"s3://{self.path}"

    def read(self, key: str) -> HostArray:
        with self._at(key) as path:
            return np.frombuffer(bytearray(self.system.cat_file(path)), np.uint8)

    def write(self, key: str, *contents: bytes | memoryview) -> None:
        with self._at(key) as path:
            self.system.pipe_file(path, b"".join(contents))

    def create(self, key: str, content: bytes) -> None:
        with self._at(key) as path:
            self.system.pipe_file(path, content, mode="create")

    def names(self, key: str = "") -> list[str]:
        with suppress(FileNotFoundError), self._at(key) as path:
            found = self.system.ls(path, detail=False)
            return [name.rpartition("/")[2] for name in found if name.rstrip("/") != path]
        return []

    def exists(self, key: str = "") -> bool:
        with self._at(key) as path:
            return bool(self.system.exists(path))

    def remove(self, key: str = "") -> None:
        with suppress(OSError), self._at(key) as path:
            if found := self.system.find(path):
                self.system.rm(found)

    def sync(self, key: str) -> None:
        """An object is durable once it is written."""

    def free_bytes(self) -> float:
        return np.inf

    def is_file(self) -> bool:
        with self._at("") as path:
            return bool(self.system.isfile(path))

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


def _cannot_commit(folder: Folder, reason: str) -> StoreError:
    return StoreError(
        f"The storage at {folder} {reason}, which commits need in order to be atomic. Put the "
        "store elsewhere; a finished one can be copied here and read."
    )
