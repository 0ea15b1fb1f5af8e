"""A category's code: a hash of its text, which is part of the store format.

Types and file formats spell one value in several ways: 1, True, "true" and Decimal("1.00"). A
spelling that a model does not know takes the code of another one that it does.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime, time
from decimal import Decimal
from typing import Any
from unicodedata import normalize

import numpy as np

from daskelm.linalg.arrays import Floats, HostArray

type KnownCodes = Mapping[int, Floats]  # by the position of the column
_HASH_BITS = 52  # which float64 holds exactly
_MOST_RESPELLED = 1024  # in a chunk; a model knows only the commonest categories
_TRUTHS = {"0": ("False", "false", "FALSE"), "1": ("True", "true", "TRUE")}
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d\d?)?", re.ASCII)
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_MOST_DIGITS = 18


def spelling(value: Any) -> str:
    """The same for text that looks the same, and for 7 and the 7.0 that a gap makes of it."""
    if isinstance(value, bytes | str):
        text = normalize(
            "NFKC", value if isinstance(value, str) else value.decode(errors="replace")
        )
        return re.sub(r"^(-?\d+)\.0$", r"\1", text)
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def spellings(values: Any) -> HostArray:
    import pandas as pd

    texts = np.asarray(values, object)
    is_text = pd.api.types.infer_dtype(texts) == "string"
    if is_text and all(text.isascii() and not text.endswith(".0") for text in texts):
        return texts
    return np.array([spelling(value) for value in texts], object)


def hashed(texts: Any) -> Floats:
    """pandas' SipHash, under its default key."""
    import pandas as pd

    codes = pd.util.hash_array(np.asarray(texts, object), categorize=False)
    return np.asarray(codes >> np.uint64(64 - _HASH_BITS), np.float64)


def codes_among(known: Floats, texts: HostArray, counts: HostArray) -> Floats:
    """The code of each text or, if only that is known, of another spelling of its value."""
    codes = hashed(texts)
    unknown = np.flatnonzero(~np.isin(codes, known))
    commonest = unknown[np.argsort(-counts[unknown], kind="stable")[:_MOST_RESPELLED]]
    if pairs := [(place, text) for place in commonest for text in other_spellings(texts[place])]:
        places, others = zip(*reversed(pairs), strict=True)  # the first spelling is written last
        candidates = hashed(others)
        is_known = np.isin(candidates, known)
        codes[np.array(places)[is_known]] = candidates[is_known]
    return codes


def other_spellings(text: str) -> Iterator[str]:
    """How other types and writers spell a number, a truth value or a date."""
    text = next((digit for digit, words in _TRUTHS.items() if text in words), text)
    if _NUMBER.fullmatch(text):
        yield from _number_spellings(text)
    elif _DATE.match(text):
        with suppress(ValueError):
            yield from _date_spellings(datetime.fromisoformat(text))


def _number_spellings(text: str) -> Iterator[str]:
    yield from _padded(text)
    number = float(text)
    if not number.is_integer() and abs(number) < 2**24:
        single = np.float32(number)  # whose 0.1 is 0.10000000149011612
        if number in (float(single), float(str(single))):
            yield from (str(number), str(float(single)), str(single), *_padded(str(single)))
        else:
            yield str(number)


def _padded(text: str) -> Iterator[str]:
    whole, _, fraction = f"{Decimal(text):f}".partition(".")
    if not (fraction := fraction.rstrip("0")):
        yield from (whole, *_TRUTHS.get(whole, ()))
        yield from (whole.zfill(width) for width in range(len(whole) + 1, _MOST_DIGITS + 1))
    for places in range(max(len(fraction), 1), _MOST_DIGITS + 1):
        yield f"{whole}.{fraction:0<{places}}"


def _date_spellings(moment: datetime) -> Iterator[str]:
    if moment.tzinfo:
        moment = moment.astimezone(UTC).replace(tzinfo=None)
    if moment.time() == time():
        yield moment.date().isoformat()
    for separator in " T":
        for precision in "auto", "microseconds":
            text = moment.isoformat(separator, precision)
            yield from (text, f"{text}+00:00", f"{text}Z")
