"""Write a result whole or not at all, and over nothing unasked."""

import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from daskelm.errors import InputError, StoreExistsError

MARK = {"daskelm": "predictions"}


@contextmanager
def replacing(output: Path, suffixes: Sequence[str], *, overwrite: bool) -> Iterator[Path]:
    """A path to write to, which becomes `output` if all goes well."""
    if output.suffix.lower() not in suffixes or ":/" in output.as_posix()[2:]:
        raise InputError(
            f"Cannot write {output.name}: give a local path that ends in {', '.join(suffixes)}."
        )
    _require_free(output, overwrite)
    scratch = output.with_name(f".{output.name}.{uuid4().hex[:8]}.partial")
    scratch.mkdir(parents=True)
    try:
        yield scratch / output.name
        _require_free(output, overwrite)
        if output.is_dir():
            output.rename(scratch / "old")
        (scratch / output.name).replace(output)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _require_free(output: Path, overwrite: bool) -> None:
    if output.exists() and not overwrite:
        raise StoreExistsError(f"{output} exists. Choose another path, or pass --overwrite.")
    group = output / "zarr.json"
    if output.is_dir() and not (
        group.exists() and json.loads(group.read_bytes()).get("attributes") == MARK
    ):
        raise StoreExistsError(f"{output} does not hold predictions, so it is never overwritten.")
