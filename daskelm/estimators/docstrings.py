"""Parameters and attributes are described once, on the handle that has them."""

import re
from inspect import cleandoc

_SHARED = "Parameters", "Attributes"


def with_inherited_sections[T: type](estimator: T) -> T:
    """Put the base classes' Parameters and Attributes in the class's own docstring."""
    summary, own = _sections(estimator)
    bases = [_sections(base)[1] for base in estimator.__mro__[1:] if _is_ours(base)]
    shared = {name: "".join(each.get(name, "") for each in (*bases, own)) for name in _SHARED}
    # A family that builds on another has parameters of its own.
    shared["Parameters"] = "".join(
        _sections(base)[1].get("Parameters", "") for base in _nearest_family(estimator)
    )
    merged = shared | {name: text for name, text in own.items() if name not in _SHARED}
    parts = (f"{name}\n{'-' * len(name)}\n{text}" for name, text in merged.items())
    estimator.__doc__ = "\n".join([summary, *parts])
    return estimator


def _nearest_family(estimator: type) -> list[type]:
    """The classes whose parameters it has, with itself last."""
    bases = [base for base in estimator.__mro__[1:] if _is_ours(base)]
    further = [base for base in bases if "family" in vars(base)][1:]
    return [*(base for base in bases if base not in further), estimator]


def _is_ours(base: type) -> bool:
    return base.__module__.startswith("daskelm.")


def _sections(documented: type) -> tuple[str, dict[str, str]]:
    summary, *rest = re.split(r"\n(\w[\w ]*)\n-{3,}\n", cleandoc(documented.__doc__ or "") + "\n")
    return summary, dict(zip(rest[::2], rest[1::2], strict=True))
