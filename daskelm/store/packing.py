"""Make the ZIP file of a saved model."""

from collections.abc import Iterator
from contextlib import contextmanager
from zipfile import ZipFile

from daskelm.data.filesystems import file_system
from daskelm.data.temporary import temporary_folder
from daskelm.data.writers.replacing import publishing
from daskelm.store.commits import require_free
from daskelm.store.folders import Archive, Folder, LocalFolder


@contextmanager
def finished_store(root: Folder, *, overwrite: bool) -> Iterator[Folder]:
    """Where to make a store that will not change: `root`, or a folder that is packed into it."""
    if not isinstance(root, Archive):
        yield root
        return
    require_free(root, overwrite=overwrite)
    with temporary_folder() as folder, publishing(root.url, [".zip"], overwrite=overwrite) as draft:
        yield LocalFolder(folder)
        system, path = file_system(draft)
        with system.open(path, "wb") as file, ZipFile(file, "w") as archive:
            for member in sorted(each for each in folder.rglob("*") if each.is_file()):
                archive.write(member, member.relative_to(folder))
