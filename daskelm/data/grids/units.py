"""Whether two `units` attributes mean the same. Nothing is ever converted."""

import re
from collections import Counter
from typing import Any

from daskelm.errors import InputError

_UNSTATED = "", "unknown", "n/a", "~"
_SPELLINGS = {
    "1": r"none|unitless|dimensionless|fraction|-",
    "k": r"(deg(ree)?s?_?|°)?(k|kelvins?)",
    "celsius": r"(deg(ree)?s?_?|°)?(c|celsius|centigrade)|℃",
    "fahrenheit": r"(deg(ree)?s?_?|°)?(f|fahrenheit)",
    "degree": r"(deg(ree)?s?|°)_?(n|north|e|east|t|true)?",
    "%": r"percent(age)?",
    "m": r"met(er|re)s?|gpm",
    "mm": r"millimet(er|re)s?",
    "cm": r"centimet(er|re)s?",
    "km": r"kilomet(er|re)s?",
    "s": r"sec(ond)?s?",
    "min": r"min(ute)?s?",
    "h": r"h(ou)?rs?",
    "d": r"days?",
    "yr": r"years?",
    "g": r"grams?",
    "kg": r"kilograms?",
    "pa": r"pascals?",
    "hpa": r"hectopascals?|mb|m(illi)?bars?",
    "w": r"watts?",
    "j": r"joules?",
    "kt": r"knots?|kts",
}
# Old archives write all in capitals, so case counts only where it tells mega from milli.
_MEGA = re.compile(r"\bM(?=(?:Wh?|J|Pa|Hz|V|g|t|m)(?![A-Za-z]))")
_FACTOR = re.compile(
    r"(?P<over>/)?[\s.*·]*(?:\((?P<group>[^()]*)\)|"
    r"(?P<name>\d+(?:\.\d*)?(?:e[-+]?\d+)?|[^\s\d.*·/^()+-]+|^-$))"
    r"(?:(?:\^|\*\*)?(?P<power>[-+]?\d+))?"
)


def units_of(variable: Any) -> str:
    """Of numbers. Dates and durations have been decoded, so theirs no longer matter."""
    return str(variable.attrs.get("units", "")) if variable.dtype.kind in "iuf" else ""


def is_stated(units: str) -> bool:
    return units.strip().lower() not in _UNSTATED


def conflict(ours: str, theirs: str) -> bool:
    """Whether both are stated, and they differ other than in spelling."""
    are_others = ours != theirs and is_stated(ours) and is_stated(theirs)
    return are_others and _meaning(ours) != _meaning(theirs)


def require_fitted_units(label: str, given: str, fitted: str) -> None:
    if conflict(given, fitted):
        raise InputError(
            f"{label} is in {given!r}, but the model was fitted on {fitted!r}. Convert it, and set "
            f"its units attribute to {fitted!r}."
        )


def _meaning(units: str) -> tuple[dict[str, int], list[float]]:
    """The power of each base unit, and the date from which a time is counted."""
    text = _MEGA.sub("mega", units).lower().translate(str.maketrans("⁻¹²³µμ", "-123uu"))
    text = re.sub(r"\b(deg(?:ree)?s?) +(?=[a-z])", r"\1_", text.replace(" per ", "/"))
    product, _, origin = text.partition(" since ")
    date = [float(number) for number in re.findall(r"(?:(?<= )-)?\d+(?:\.\d+)?", origin)]
    while date and not date[-1]:
        date.pop()
    return {name: power for name, power in _powers(product).items() if power and name != "1"}, date


def _powers(product: str) -> Counter[str]:
    powers: Counter[str] = Counter()
    for factor in _FACTOR.finditer(product):
        power = int(factor["power"] or 1) * (-1 if factor["over"] else 1)
        inner = {_usual(factor["name"]): 1} if factor["name"] else _powers(factor["group"])
        powers.update({name: own * power for name, own in inner.items()})
    return powers


def _usual(name: str) -> str:
    if name[0].isdecimal():
        return f"{float(name):g}"
    return next((usual for usual, all_ in _SPELLINGS.items() if re.fullmatch(all_, name)), name)
