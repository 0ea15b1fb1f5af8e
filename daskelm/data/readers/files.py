"""A file on any file system, in a form that can be sent to a task."""

import io
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import IO, Any, Self

from fsspec.implementations.local import LocalFileSystem
from fsspec.utils import compressions, infer_compression

from daskelm.data.filesystems import file_system
from daskelm.errors import InputError


@dataclass(frozen=True)
class File:
    location: str  # the URL or path under which it was found, which names the file system
    path: str
    size: int
    stamp: str  # tells versions apart as well as a listing can; see `version`
    is_folder: bool = False
    root: str = ""  # the path that was given, up to any wildcard
    member: str | None = None  # its name within a ZIP archive
    encoding: str | None = None  # of text that is not UTF-8
    original: File | None = None  # if this is an unpacked copy
    owner: object = None  # which deletes that copy once nothing refers to it

    @classmethod
    def of(cls, location: str, path: str, info: dict[str, Any], *, root: str = "") -> Self:
        system = file_system(location)[0]
        if isinstance(system, LocalFileSystem):
            stamp = _local_version(path)
        elif info["type"] == "directory":
            stamp = ""
        else:
            etag = info.get("ETag") or info.get("etag")
            stamp = f"ETag {etag}" if etag else str(info.get("mtime") or system.ukey(path))
        return cls(location, path, info["size"], stamp, info["type"] == "directory", root)

    def __repr__(self) -> str:
        """What identifies the content."""
        file = self.original or self
        return f"File{file.path, file.member, file.size, file.stamp, file.encoding}"

    def __dask_tokenize__(self) -> str:
        return f"{self!r}{self.path}"

    @property
    def system(self) -> Any:
        return file_system(self.location)[0]

    @property
    def url(self) -> str:
        return self.path if self.is_local else str(self.system.unstrip_protocol(self.path))

    @property
    def name(self) -> str:
        file = self.original or self
        return (file.member or file.path).rpartition("/")[2]

    @property
    def suffix(self) -> str:
        """In lower case, and from before any suffix of compression."""
        name = PurePosixPath(re.sub(r"\.c\d{3}$", "", self.name.lower()))  # Spark's counter
        return PurePosixPath(name.stem).suffix if name.suffix[1:] in compressions else name.suffix

    @property
    def is_local(self) -> bool:
        return isinstance(self.system, LocalFileSystem)

    @property
    def is_packed(self) -> bool:
        """Then it can only be read from its start."""
        return bool(self.encoding or self.member or infer_compression(self.path))

    def version(self) -> str | None:
        """Text that is sure to change with the content, if the file system keeps any."""
        if self.is_local and os.name != "nt":  # whose ctime is the time of creation
            return _local_version(self.path)
        return self.stamp if self.stamp.startswith("ETag") else None

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """Unpacked, and as UTF-8."""
        with self.explaining(), ExitStack() as stack:
            compression = None if self.member else infer_compression(self.path)
            file = stack.enter_context(self.system.open(self.path, compression=compression))
            if self.member:
                file = stack.enter_context(zipfile.ZipFile(file).open(self.member))
            yield _Utf8(file, self.encoding) if self.encoding else file

    @contextmanager
    def explaining(self) -> Iterator[None]:
        try:
            yield
        except (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
            raise InputError(f"{self.name} is cut short or damaged: {error}.") from None
        except (UnicodeError, LookupError) as error:
            raise InputError(f"--encoding does not suit {self.name}: {error}.") from None

    def head(self, size: int) -> bytes:
        with self.open() as file:
            return file.read(size)


class _Utf8(io.BufferedReader):
    def __init__(self, file: IO[bytes], encoding: str) -> None:
        super().__init__(io.BytesIO())
        self._text = io.TextIOWrapper(file, encoding, newline="")

    def read(self, size: int | None = -1) -> bytes:
        return self._text.read(size).encode()


def _local_version(path: str) -> str:
    """Tools such as `cp -p` and rsync set the time of modification, but none can set ctime."""
    status = os.stat(path)
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"
