"""The text behind categories' codes, which an export needs and prediction does not."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from daskelm.features.encoders.categories import CategoryTally
from daskelm.features.storable import storable
from daskelm.linalg.arrays import Floats, HostArray


class Entry(NamedTuple):
    text: str
    batch: str = ""  # the only one that has had the category, where that is known


@storable("vocabulary", content=("byte",))
@dataclass(frozen=True)
class Vocabulary:
    """One for all the columns, since a code depends on the text alone."""

    # JSON, as an array of text would pad each entry to the longest.
    content: HostArray = field(default_factory=lambda: np.frombuffer(b"[]", np.uint8))
    # With the domain's tallies, which only grow, these add up to the rows that a category has now.
    corrections: CategoryTally = field(default_factory=CategoryTally.empty)

    @classmethod
    def of(cls, entries: Mapping[float, Entry], corrections: CategoryTally) -> Self:
        listed = [[int(code), *entry] for code, entry in sorted(entries.items())]
        return cls(np.frombuffer(json.dumps(listed).encode(), np.uint8), corrections)

    @cached_property
    def entries(self) -> Mapping[float, Entry]:
        return {float(code): Entry(*entry) for code, *entry in json.loads(self.content.tobytes())}

    @property
    def texts(self) -> dict[float, str]:
        return {code: entry.text for code, entry in self.entries.items()}


def codes_used_by(*parts: Any) -> Floats:
    """The categories that these encoders, nodes or networks tell from an unseen one.

    Whatever holds such codes, at any depth, offers them as `category_codes`.
    """
    codes: Floats = np.unique(np.concatenate([np.empty(0), *_codes_within(parts)]))
    return codes[codes >= 0]  # a missing cell has no text


def _codes_within(part: Any) -> Iterator[Floats]:
    if hasattr(part, "category_codes"):
        yield part.category_codes
    elif isinstance(part, tuple):
        for each in part:
            yield from _codes_within(each)
    elif is_dataclass(part):
        yield from _codes_within(tuple(getattr(part, each.name) for each in fields(part)))
