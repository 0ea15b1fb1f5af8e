"""Write a result whole or not at all, and over nothing unasked."""

import json
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

from daskelm.data.filesystems import file_system
from daskelm.data.temporary import remove_at_exit
from daskelm.errors import InputError, StoreExistsError, require_no_secret

MARK = {"daskelm": "predictions"}
_UNFINISHED = ".daskelm-unfinished"


@contextmanager
def replacing(output: Path, suffixes: Sequence[str], *, overwrite: bool) -> Iterator[Path]:
    """A local path to write to, which becomes `output` if all goes well."""
    if output.suffix.lower() not in suffixes or ":/" in output.as_posix()[2:]:
        raise InputError(
            f"Cannot write {output.name}: give a local path that ends in {', '.join(suffixes)}."
        )
    output = output.expanduser().absolute()  # for workers in other directories
    _require_free(str(output), overwrite)
    scratch = output.with_name(_scratch_name(output.name))
    remove_at_exit(scratch)
    scratch.mkdir(parents=True)
    try:
        yield scratch / output.name
        _require_free(str(output), overwrite)
        if output.is_dir():
            output.rename(scratch / "old")
        elif output.exists() and (scratch / output.name).is_file():
            # Or a power cut could leave neither. Windows flushes only what is open for writing.
            with (scratch / output.name).open("r+b") as file:
                os.fsync(file)
        (scratch / output.name).replace(output)
    finally:
        if (scratch / "old").exists() and not output.exists():
            (scratch / "old").rename(output)
        shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def publishing(
    output: str | os.PathLike[str], suffixes: Sequence[str], *, overwrite: bool
) -> Iterator[str]:
    """Like `replacing`, but on S3 too. The draft's folder may be used for work in progress."""
    require_no_secret(url := os.fspath(output).rstrip("/"))
    (parent, _, name), is_local = url.rpartition("/"), "://" not in url
    is_known = is_local or url.startswith(("s3://", "s3a://"))
    if not (is_known and name.lower().endswith(tuple(suffixes))):
        raise InputError(
            f"Cannot write {url}: give a path or an s3:// URL that ends in {', '.join(suffixes)}."
        )
    if is_local:
        with replacing(Path(url), suffixes, overwrite=overwrite) as draft:
            yield draft.as_posix()
        return
    _require_free(url, overwrite)
    system, path = file_system(url)
    scratch = f"{parent}/{_scratch_name(name)}"
    try:
        system.pipe_file(f"{scratch}/{_UNFINISHED}", b"")  # by which workers know the folder
        yield f"{scratch}/{name}"
        _require_free(url, overwrite)
        _copy_within_s3(system, file_system(f"{scratch}/{name}")[1], path)
    finally:
        with suppress(OSError):
            system.rm(system.find(scratch))


def _copy_within_s3(system: Any, draft: str, output: str) -> None:
    """S3 cannot rename. One object appears at once, and a Zarr group with its root's zarr.json."""
    if system.isfile(draft):
        system.cp_file(draft, output)
        return
    root, mark = f"{output}/zarr.json", f"{output}/{_UNFINISHED}"
    system.pipe_file(mark, b"")
    system.rm_file(root)
    if old := [path for path in system.find(output) if path != mark]:
        system.rm(old)
    new = [path for path in system.find(draft) if path != f"{draft}/zarr.json"]
    system.copy(new, [output + path.removeprefix(draft) for path in new], on_error="raise")
    system.cp_file(f"{draft}/zarr.json", root)
    system.rm_file(mark)


def _scratch_name(name: str) -> str:
    return f".{name}.{uuid4().hex[:8]}.partial"


def _require_free(url: str, overwrite: bool) -> None:
    system, path = file_system(url)
    is_folder, group = system.isdir(path), f"{path}/zarr.json"
    is_group = is_folder and system.exists(group)
    if not system.exists(path) or (not is_group and system.exists(f"{path}/{_UNFINISHED}")):
        return
    if not overwrite:
        raise StoreExistsError(f"{url} exists. Choose another path, or pass --overwrite.")
    attributes = json.loads(system.cat_file(group)).get("attributes", {}) if is_group else {}
    if is_folder and not MARK.items() <= attributes.items():
        raise StoreExistsError(f"{url} does not hold predictions, so it is never overwritten.")
