"""Note the text of categories as this process converts them, which saves reading it again."""

from collections.abc import Iterator
from contextlib import contextmanager

from daskelm.linalg.arrays import Floats, HostArray

_MOST_TEXTS = 2**18
# Not a context variable, since Dask's threads do the converting. A code has one text whichever
# operation meets it, so those that run at once may well share their findings.
_OPEN: dict[int, dict[float, str]] = {}


@contextmanager
def recording_texts() -> Iterator[dict[float, str]]:
    """Gives texts by their codes, but not always all: a cluster's workers add none."""
    texts: dict[float, str] = {}
    _OPEN[id(texts)] = texts
    try:
        yield texts
    finally:
        del _OPEN[id(texts)]


def record(codes: Floats, texts: HostArray) -> None:
    for recorded in [*_OPEN.values()]:
        if len(recorded) + len(codes) <= _MOST_TEXTS:
            recorded.update(zip(codes.tolist(), texts.tolist(), strict=True))
