"""libsvm files: a label, then index:value for each value that is not zero."""

import io
from functools import partial
from operator import itemgetter
from typing import Any

import dask.array as da
import numpy as np
from dask.delayed import delayed
from scipy.sparse import csr_matrix
from sklearn.datasets import load_svmlight_file

from daskelm.data.cells.columns import Columns
from daskelm.data.readers.files import File
from daskelm.data.readers.pieces import Piece, cut
from daskelm.data.readers.request import Data, Options, Request
from daskelm.errors import InputError

_BOM = b"\xef\xbb\xbf"


class LibsvmData(Data):
    """Features count from 0 if any has that index, as in scikit-learn, and else from 1."""

    default_target = "label"

    def __init__(self, files: list[File], options: Options) -> None:
        self.pieces = [piece for file in files for piece in cut(file)]
        self.names = ["label"]

    def find(self, name: str) -> str | None:
        return "label"  # the file gives it no name, so any will do

    def select(self, request: Request) -> dict[str, Any]:
        if request.features or request.drop or {*request.others} - {"y"}:
            raise InputError("A libsvm file has no named columns: only a label, and features.")
        surveys = da.compute(*map(delayed(_survey, pure=True), self.pieces))
        first = request.conventions.get(
            "first_index", 0 if any(zero for *_, zero in surveys) else 1
        )
        if first and (zeros := [p for p, s in zip(self.pieces, surveys, strict=True) if s[2]]):
            raise InputError(
                f"{zeros[0].file.name} has a feature 0, but the model's were counted from 1."
            )
        self.conventions = {"first_index": first}
        width = max(highest for _, highest, _ in surveys) + 1 - first
        if not (width or request.expected):
            raise InputError(f"{self.pieces[0].file.name} is empty, or has no features.")
        width = (request.expected or Columns(width)).count
        xs, ys = [], []
        for piece, (n_rows, *_) in zip(self.pieces, surveys, strict=True):
            both = delayed(partial(_parse, first=first, width=width), pure=True)(piece)
            x, y = (delayed(itemgetter(place), pure=True)(both) for place in (0, 1))
            xs.append(da.from_delayed(x, (n_rows, width), meta=csr_matrix((0, 0))))
            ys.append(da.from_delayed(y, (n_rows,), dtype=np.float64))
        return {"X": da.concatenate(xs), "y": da.concatenate(ys)}


def _content(piece: Piece) -> bytes:
    return piece.read().removeprefix(_BOM).replace(b"\r", b"\n")


def _survey(piece: Piece) -> tuple[int, int, bool]:
    """The rows, the highest index, and whether there is a feature 0. Indices ascend in a line."""
    content = _content(piece)
    lines = [line for raw in content.splitlines() if (line := raw.partition(b"#")[0].strip())]
    last = (line.rsplit(None, 1)[-1].rpartition(b":")[0] for line in lines)
    highest = max((int(index) for index in last if index.isdigit()), default=0)
    content = b"\n".join(lines) if b"#" in content else content
    return len(lines), highest, b" 0:" in content or b"\t0:" in content


def _parse(piece: Piece, first: int, width: int) -> tuple[Any, Any]:
    try:
        x, y = load_svmlight_file(io.BytesIO(_content(piece)), zero_based=True)
    except (ValueError, OverflowError) as error:
        raise InputError(f"{piece.file.name} cannot be read as libsvm: {error}") from None
    x.resize(x.shape[0], first + width)  # features that the model has never seen are left out
    return x[:, 1:] if first else x, y
