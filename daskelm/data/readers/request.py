"""What every kind of data file offers, and the choices that settle how one is read."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from daskelm.data.cells.columns import Columns
from daskelm.errors import InputError


@dataclass(frozen=True)
class Options:
    """Whatever is None is taken from the file."""

    format: str | None = None
    missing: tuple[str, ...] = ()  # more marks of a missing value, such as "-999"
    categorical: tuple[str, ...] = ()  # columns that are categories, whatever they look like
    separator: str | None = None
    decimal: str | None = None
    skip_rows: int | None = None
    skip_footer: int | None = None
    header: bool | None = None
    date_format: str | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        for option, count in ("--skip-rows", self.skip_rows), ("--skip-footer", self.skip_footer):
            if (count or 0) < 0:
                raise InputError(f"{option} must be 0 or more, not {count}.")

    @property
    def missing_numbers(self) -> list[float]:
        import pandas as pd

        numbers = pd.to_numeric(pd.Series(self.missing, dtype=object), errors="coerce")
        return [float(number) for number in numbers.dropna()]


@dataclass(frozen=True)
class Request:
    """The columns that a caller wants, by the names that the data has."""

    features: Sequence[str] | None  # None for all that are neither dropped nor in `others`
    drop: Sequence[str] = ()
    others: Mapping[str, Sequence[str]] = field(default_factory=dict)  # by role, such as "y"
    expected: Columns | None = None  # those of a fitted model
    classes: tuple[str, ...] = ()  # its classes, if they are text
    conventions: Mapping[str, Any] = field(
        default_factory=dict
    )  # of its files; see `Data.conventions`

    def chosen(self, candidates: Sequence[str]) -> list[str]:
        taken = {*self.drop, *(name for names in self.others.values() for name in names)}
        if self.features is None:
            return [name for name in candidates if name not in taken]
        if clash := {*self.features} & {*self.others.get("y", ())}:
            raise InputError(f"The target {clash.pop()!r} cannot also be a feature.")
        return [name for name in self.features if name not in self.drop]


class Data(ABC):
    names: list[str]
    noun = "column"
    advice = ""  # for when a name is not found
    default_target: str | None = None
    # What `select` made of these files, as JSON, to settle what later ones leave open.
    conventions: Mapping[str, Any] = {}

    @abstractmethod
    def select(self, request: Request) -> dict[str, Any]:
        """The features, under "X", and each other role's columns."""

    def find(self, name: str) -> str | None:
        """The data's own spelling of a name, if letter case and outer spaces leave only one."""
        if name in self.names:
            return name
        alike = [own for own in self.names if own.strip().casefold() == name.strip().casefold()]
        return alike[0] if len(alike) == 1 else None

    def resolved(self, names: str | Sequence[str] | None) -> list[str]:
        """A string may list several names, with commas."""
        if isinstance(names, str):
            names = [names] if self.find(names) else names.split(",")
        found = [self.find(name) for name in names or ()]
        if None in found:
            listing = ", ".join(self.names[:30]) + ", ..." * (len(self.names) > 30)
            raise InputError(
                f"The data has no {self.noun} {[*(names or ())][found.index(None)]!r}. "
                f"Its {self.noun}s are: {listing or 'none'}.{self.advice}"
            )
        return [name for name in found if name]
