"""The table of formats. A new reader is a module with an `Opener`, and a line in `FORMATS`."""

import re
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Protocol

from daskelm.data.readers.files import File
from daskelm.data.readers.request import Data, Options
from daskelm.errors import InputError


class Opener(Protocol):
    def __call__(self, files: list[File], options: Options, /) -> Data:
        """Look at files of the format that `options.format` names, without reading their rows."""


@dataclass(frozen=True)
class Format:
    opener: str  # module:name, imported only when needed, since together they take seconds
    suffixes: tuple[str, ...]
    signature: bytes | None = None  # a pattern for the start of a file whose suffix does not tell
    marks: tuple[str, ...] = ()  # for a format that is a folder: it holds one of these

    def load(self) -> Opener:
        opener: Opener = resolve_name(f"{__package__}.{self.opener}")
        return opener


FORMATS = {
    "parquet": Format("tabular.parquet:ParquetData", (".parquet", ".parq", ".pq"), rb"\APAR1\x15"),
    "delta": Format("tabular.delta:open_delta", (), marks=("_delta_log",)),
    "csv": Format("tabular.delimited:DelimitedData", (".csv", ".tsv", ".tab")),
    "netcdf": Format("grid_files:open_groups", (".nc", ".nc4", ".cdf", ".netcdf")),
    "zarr": Format("grid_files:open_groups", (".zarr",), marks=("zarr.json", ".zgroup", ".zarray")),
    "hdf5": Format("grid_files:open_groups", (".h5", ".hdf5", ".hdf")),
    "libsvm": Format(
        "libsvm:LibsvmData", (".libsvm", ".svm", ".svmlight"), rb"(?m)^[-+\d.eE]+\s+(qid|\d+):\S"
    ),
}
SUFFIXES = {suffix: name for name, entry in FORMATS.items() for suffix in entry.suffixes}
VAGUE_SUFFIXES = (".txt", ".data", ".dat", ".t", ".train", ".test", ".scale")


def folder_format(folder: File) -> str | None:
    """None for a plain folder of files."""
    marks = ((name, mark) for name, entry in FORMATS.items() for mark in entry.marks)
    return next(
        (name for name, mark in marks if folder.system.exists(f"{folder.path}/{mark}")), None
    )


def format_of(file: File) -> str:
    if name := folder_format(file) if file.is_folder else SUFFIXES.get(file.suffix):
        return name
    if file.suffix not in ("", *VAGUE_SUFFIXES):
        raise InputError(
            f"{file.name} is not in a format that daskelm knows. Save it as CSV or Parquet, or "
            f"name its format with --format: {', '.join(FORMATS)}."
        )
    head = file.head(4096)
    signed = (n for n, f in FORMATS.items() if f.signature and re.search(f.signature, head))
    return next(signed, "csv")
