"""Durable writes."""

import os
from pathlib import Path
from uuid import uuid4


def write_file(path: Path, *contents: bytes | memoryview) -> None:
    with path.open("wb") as file:
        file.writelines(contents)
        file.flush()
        os.fsync(file.fileno())


def sync_folder(folder: Path) -> None:
    if os.name != "nt":  # Windows cannot open a folder
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def create_file(path: Path, content: bytes) -> None:
    """Make a file appear whole, or raise FileExistsError. Of two rivals, exactly one succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{uuid4().hex}.partial")
    try:
        write_file(draft, content)
        os.link(draft, path)
    finally:
        draft.unlink(missing_ok=True)
    sync_folder(path.parent)
    sync_folder(path.parent.parent)
