"""The last line of a spreadsheet often totals the others. Learned as a row, it ruins the fit."""

import re

import numpy as np
import pyarrow as pa

from daskelm.data.readers.files import File
from daskelm.errors import InputError

_LABEL = re.compile(
    rb"""(?:^|[,;\t|])[ "]*((?:grand |sub)?(?:totale?s?|summ?e?|gesamt|average|mean):?)"""
    rb"""(?=[ "]*(?:[,;\t|]|$)| +[-\d])""",
    re.IGNORECASE,
)
_FEWEST_TERMS = 5  # of a sum that is unlikely to be chance
_FEWEST_LAST_TERMS = 500  # which a row is unlikely to exceed together


def require_no_total_label(content: bytes, last_line: slice, file: File) -> None:
    """A word that earlier rows have too is one of the column's categories."""
    found = _LABEL.search(content[last_line].rstrip())
    earlier = memoryview(content)[: last_line.start]
    if found and earlier and not re.search(rb"\b%s\b" % found[1].rstrip(b":"), earlier):
        raise _totals(file, f"is labelled {found[1].decode()!r}")


def require_no_sums(table: pa.Table, file: File, *, is_whole: bool) -> None:
    """For a total that has no label, or one in any language. The table is the file, or its end."""
    columns = (column for column in table.columns if column.type == pa.float64())
    filled = [column for column in columns if len(column) and column[-1].is_valid]
    n_sums = 0
    for values in (column.to_numpy() for column in filled):
        terms, last = np.nan_to_num(values[:-1], posinf=0, neginf=0), values[-1]
        # A column that swings about zero could meet its own sum by chance.
        fewest = _FEWEST_TERMS if is_whole else _FEWEST_LAST_TERMS
        if np.count_nonzero(terms) >= fewest and abs(last) > 2 * np.abs(terms).max():
            is_sum = np.isclose(terms.sum(), last, rtol=1e-3)
            n_sums += bool(is_sum if is_whole else abs(last) > abs(terms.sum()))
    if n_sums and 2 * n_sums >= len(filled):
        raise _totals(file, "holds the sums of their numbers" if is_whole else "dwarfs them")


def _totals(file: File, sign: str) -> InputError:
    return InputError(
        f"The last line of {file.name} seems to total the others: it {sign}. Leave it out with "
        "--skip-footer 1, or keep it as a row with --skip-footer 0."
    )
