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

    def load(self) -> Opener:
        opener: Opener = resolve_name(f"{__package__}.{self.opener}")
        return opener


FORMATS = {
    "parquet": Format("tabular.parquet:ParquetData", (".parquet", ".parq", ".pq"), rb"\APAR1\x15"),
    "csv": Format("tabular.delimited:DelimitedData", (".csv", ".tsv", ".tab")),
    "netcdf": Format("gridded:open_groups", (".nc", ".nc4", ".cdf", ".netcdf")),
    "zarr": Format("gridded:open_groups", (".zarr",)),
    "hdf5": Format("gridded:open_groups", (".h5", ".hdf5", ".hdf")),
    "libsvm": Format(
        "libsvm:LibsvmData", (".libsvm", ".svm", ".svmlight"), rb"(?m)^[-+\d.eE]+\s+(qid|\d+):\S"
    ),
}
SUFFIXES = {suffix: name for name, entry in FORMATS.items() for suffix in entry.suffixes}
VAGUE_SUFFIXES = (".txt", ".data", ".dat", ".t", ".train", ".test", ".scale")


def format_of(file: File) -> str:
    if name := SUFFIXES.get(".zarr" if file.is_folder else file.suffix):
        return name
    if file.suffix not in ("", *VAGUE_SUFFIXES):
        raise InputError(
            f"{file.name} is not in a format that daskelm knows. Save it as CSV or Parquet, or "
            f"name its format with --format: {', '.join(FORMATS)}."
        )
    head = file.head(4096)
    signed = (n for n, f in FORMATS.items() if f.signature and re.search(f.signature, head))
    return next(signed, "csv")
