"""What the text in a CSV column means. A cell that does not fit is an error, never a guess."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from daskelm.data.long_integers import LONG, checked_column
from daskelm.data.readers.request import Options
from daskelm.data.readers.tabular.tables import Wanted
from daskelm.errors import InputError

PREFIX = "daskelm: "  # marks the messages that the SQL raises
_MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "?")
_NO_VALUE = r"[-–—.*_]+|(?i:na|n/a|none|null)"  # among numbers and dates
_DECORATION = "[$€£¥%\\s\u00a0\u202f'\u2019]"
_ODD_GROUP = "\\d[\\s\u00a0\u202f'\u2019]+(\\d\\d?(\\D|$)|\\d{4})"  # not thousands, as in 555 12 34
_NUMBER = r"[-+−]?([\d.,]*\d[\d.,]*([eE][-+]?\d+)?|(?i:inf|infinity))"
_ISO_DATE = r"\d{4}-\d\d?-\d\d?([T ]\d\d?:\d\d.*)?"
_DAYS = ["%Y/%m/%d", *(f"%{a}{s}%{b}{s}%{y}" for y in "Yy" for s in "/-" for a, b in ("dm", "md"))]
_DAYS += ["%d.%m.%Y", "%d.%m.%y", "%d-%b-%Y", "%d-%b-%y", "%d %b %Y", "%b %d, %Y", "%B %d, %Y"]
_TIMES = ["%H:%M:%S", "%H:%M", "%I:%M:%S %p", "%I:%M %p"]
_DATE_FORMATS = [*_DAYS, *_TIMES, *(f"{day} {time}" for day in _DAYS for time in _TIMES)]
_SAMPLE_CELLS = 2000


@dataclass(frozen=True)
class Parser:
    name: str
    type: Any
    template: str  # SQL, in which a NUL stands for the column
    is_plain: bool = False  # the sample had only bare numbers, with decimal points
    date_format: str | None = None

    def sql(self, column: str) -> str:
        return f"{self.template.replace(chr(0), column)} AS p{column}"


def choose_parsers(
    wanted: Sequence[Wanted],
    samples: Sequence[Any],
    separator: str,
    options: Options,
    conventions: Mapping[str, Any],
) -> tuple[tuple[Parser, ...], dict[str, Any]]:
    """Also gives this file's conventions. Earlier files' settle only what it leaves open."""
    marks = (*_MISSING, *options.missing)
    present = [_present(sample, marks) for sample in samples]
    numbers = {
        column.name: found
        for column, cells in zip(wanted, present, strict=True)
        if column.read_as in (None, "number") and (found := _numbers_among(cells)) is not None
    }
    usual = conventions.get("decimal") if conventions.get("separator") == separator else None
    decimal = options.decimal or _decimal_mark(numbers, separator, usual)
    if decimal not in (".", ","):
        raise InputError(f"--decimal must be . or , and not {decimal!r}.")
    is_missing = _is_among(marks)

    def parser(column: Wanted, cells: Any, sample: Any) -> Parser:
        name, usual_format = column.name, conventions.get("date_formats", {}).get(column.name)
        if column.read_as == "id":
            return Parser(name, pa.string(), "\0")
        if column.read_as == "label":  # NA can be a class
            others = [mark for mark in _MISSING if column.classes and mark not in column.classes]
            return _text(name, _is_among(["", *others, *options.missing]))
        if (
            column.read_as in (None, "number")
            and len(cells)
            and _share(cells, "(?i)true|false") == 1
        ):
            return _strict(name, pa.bool_(), ["try_cast(trim(\0) AS BOOLEAN)"], is_missing, "")
        if column.read_as == "number" or (column.read_as is None and name in numbers):
            is_foreign = _other_unit_sql(name, cells[:_SAMPLE_CELLS])
            if column.read_as is None:
                _require_no_long_ids(name, cells)
            advice = f"; for another decimal mark, --decimal {',' if decimal == '.' else '.'}"
            attempts = _number_sql(decimal)
            if is_foreign:
                mixes = _quoted(f"{PREFIX}column {name!r} mixes units: ")
                message = (
                    f"{mixes} || left(\0, 60) || ' is unlike its first cells. Convert it to one.'"
                )
                attempts.insert(
                    0, f"CASE WHEN {is_foreign} AND NOT {is_missing} THEN error({message}) END"
                )
            careful = _strict(name, pa.float64(), attempts, is_missing, advice)
            is_plain = decimal == "." and _share(sample[:_SAMPLE_CELLS], r"[-+\d.eE]*\d") == 1
            return replace(careful, is_plain=is_plain)
        may_be_date = column.read_as in (None, "date")
        if may_be_date and (form := _date_format(column, cells, options, usual_format)):
            sql = f"try_strptime(trim(\0), {_quoted(form)})"
            if form == "ISO":
                sql = "try_cast(trim(\0) AS TIMESTAMPTZ)::TIMESTAMP"
            advice = "; for another form of date, --date-format"
            dates = _strict(name, pa.timestamp("us"), [sql], is_missing, advice)
            return replace(dates, date_format=form)
        return _text(name, is_missing)

    parsers = tuple(map(parser, wanted, present, samples, strict=True))
    formats = {each.name: each.date_format for each in parsers if each.date_format}
    return parsers, {"separator": separator, "decimal": decimal, "date_formats": formats}


def are_numbers_with_gaps(line: Sequence[str | None], options: Options) -> bool:
    """DuckDB would take a first line with a mark such as NA among its numbers for a header."""
    others = [cell for cell in line if cell and not re.fullmatch(_NUMBER, cell.strip())]
    marks = (*_MISSING, *options.missing)
    return 0 < len(others) < len(line) and all(cell.strip() in marks for cell in others)


def _other_unit_sql(name: str, cells: Any) -> str | None:
    """A test for a cell whose unit is not that of these, which must all have one.

    The signs are dropped, so 5% and 0.07, or $5 and €7, would be put on one scale.
    """
    signed = cells.filter(pc.match_substring_regex(cells, "[$€£¥%]"))
    units = {re.sub("[^$€£¥%]", "", cell): cell for cell in signed.to_pylist()}
    if "%" in units:
        bare = cells.filter(_matches(cells, r"[-+]?[\d.,]*[1-9][\d.,]*"))
        units |= {"": bare[0].as_py()} if len(bare) else {}
    if len(units) > 1:
        first, second, *_ = units.values()
        raise InputError(
            f"Column {name!r} mixes units, as in {first!r} and {second!r}. Convert it to one."
        )
    if "%" in units:
        return "NOT contains(\0, '%') AND regexp_matches(\0, '[1-9]')"
    if units:
        return f"regexp_matches(\0, '[{'$€£¥%'.replace(next(iter(units))[0], '')}]')"
    return "contains(\0, '%')" if _share(cells, ".*[1-9].*") else None


def _require_no_long_ids(name: str, cells: Any) -> None:
    """Numbers are read as floats, so this is the last sight of all their digits."""
    if len(cells) and pc.max(pc.binary_length(cells)).as_py() >= len(str(LONG)):
        whole = cells.filter(_matches(cells, r"[-+]?\d{1,300}")).to_pylist()
        if 2 * len(whole) > len(cells):
            values = np.array([*map(int, whole)], object)
            checked_column(values, values.astype(np.float64), repr(name))


def _is_among(marks: Sequence[str]) -> str:
    return f"coalesce(trim(\0), '') IN ({', '.join(map(_quoted, marks))})"


def _text(name: str, is_missing: str) -> Parser:
    return Parser(name, pa.string(), f"CASE WHEN NOT {is_missing} THEN trim(\0) END")


def _strict(name: str, kind: Any, attempts: list[str], is_missing: str, advice: str) -> Parser:
    what = {"bool": "true and false", "double": "numbers"}.get(str(kind), "dates")
    opening = _quoted(f"{PREFIX}column {name!r} holds {what}, but also '")
    closing = _quoted(f"'; if the column is text, --categorical {name!r}{advice}.")
    cell = "left(\0, 60)"
    message = f"{opening} || {cell} || '''. If that means no value, pass --missing ''' || {cell}"
    is_blank = f"{is_missing} OR regexp_full_match(trim(\0), '{_NO_VALUE}')"
    otherwise = f"CASE WHEN NOT ({is_blank}) THEN error({message} || {closing}) END"
    return Parser(name, kind, f"coalesce({', '.join(attempts)}, {otherwise})")


def _number_sql(decimal: str) -> list[str]:
    group = "," if decimal == "." else "."
    bare = f"replace(regexp_replace(\0, {_quoted(_DECORATION)}, '', 'g'), '−', '-')"
    pattern = rf"[-+]?(\d{{1,3}}(\{group}\d{{3}})+|\d*)(\{decimal}\d*)?([eE][-+]?\d+)?"
    plain = f"replace(replace({bare}, '{group}', ''), ',', '.')"
    fits = f"regexp_full_match({bare}, '{pattern}')"
    fits += f" AND NOT regexp_matches(\0, {_quoted(_ODD_GROUP)})"
    slowly = f"CASE WHEN {fits} THEN try_cast({plain} AS DOUBLE) END"
    # DuckDB would read 2023_01 as a number.
    cell = "\0" if decimal == "." else "replace(replace(\0, '.', '!'), ',', '.')"
    return [f"CASE WHEN NOT contains(\0, '_') THEN try_cast({cell} AS DOUBLE) END", slowly]


def _present(sample: Any, marks: Sequence[str]) -> Any:
    cells = pc.utf8_trim_whitespace(sample.drop_null())
    return cells.filter(pc.invert(pc.is_in(cells, pa.array(marks))))


def _numbers_among(cells: Any) -> Any:
    """The cells that look like numbers, or None unless most do. An empty column is of numbers."""
    cells = cells[:_SAMPLE_CELLS]
    cells = cells.filter(pc.invert(_matches(cells, _NO_VALUE)))
    grouped = cells.filter(pc.invert(pc.match_substring_regex(cells, _ODD_GROUP)))
    bare = pc.replace_substring_regex(grouped, _DECORATION, "")
    numbers = bare.filter(_matches(bare, _NUMBER))
    are_dates = _share(numbers, r"\d\d?\.\d\d?\.(\d\d|\d{4})") > 0.5
    return numbers if 2 * len(numbers) >= len(cells) and not are_dates else None


def _decimal_mark(numbers: dict[str, Any], separator: str, usual: str | None) -> str:
    """A mark with three digits after it could part thousands instead."""
    unclear = r"[-+−]?[1-9]\d{0,2}[.,]\d{3}"
    votes, doubt = {".": 0, ",": 0}, None
    for name, cells in numbers.items():
        is_unclear = _matches(cells, unclear)
        clear = cells.filter(pc.invert(is_unclear))
        for mark, other in (".,", ",."):
            shows = rf"[^{mark}]*\{mark}[^.,]*|[^{mark}]*(\{other}\d{{3}}){{2}}"
            votes[mark] += round(_share(clear, shows) * len(clear))
        for cell in cells.filter(is_unclear)[:1].to_pylist():
            doubt = (name, cell) if "," in cell or separator == ";" else doubt
    if usual and not any(votes.values()):
        return usual
    if doubt and not any(votes.values()):
        raise InputError(
            f"{doubt[1]!r} in column {doubt[0]!r} could be a decimal or a number of thousands. "
            "Name the decimal mark with --decimal . or --decimal ,"
        )
    return "," if votes[","] > votes["."] else "."


def _date_format(column: Wanted, cells: Any, options: Options, usual: str | None) -> str | None:
    """ "ISO", a strptime format, or None if most cells are not dates."""
    if _share(cells, _ISO_DATE) > 0.5 or (column.read_as == "date" and not len(cells)):
        return "ISO"
    if column.read_as != "date" and _share(cells, r"(\w+ )?\d+[-/.:, ]+\w+.*") <= 0.5:
        return None
    texts = pd.Series(pc.unique(cells).to_pylist())
    texts = texts[:: 1 + len(texts) // _SAMPLE_CELLS]
    for forms in ([options.date_format] if options.date_format else [], _DATE_FORMATS):
        readings = {form: pd.to_datetime(texts, format=form, errors="coerce") for form in forms}
        most = max((dates.count() for dates in readings.values()), default=0)
        best = [form for form, dates in readings.items() if dates.count() == most > len(texts) / 2]
        if usual in best:
            return usual
        if rivals := [form for form in best if not readings[form].equals(readings[best[0]])]:
            raise InputError(
                f"Dates such as {texts.iloc[0]!r} in column {column.name!r} could have the day or "
                f"the month first. Pass --date-format '{best[0]}' or --date-format '{rivals[0]}'."
            )
        if best:
            return best[0]
    return "ISO" if column.read_as == "date" else None


def _matches(cells: Any, pattern: str) -> Any:
    return pc.match_substring_regex(cells, f"^({pattern})$")


def _share(cells: Any, pattern: str) -> float:
    return float(pc.mean(_matches(cells, pattern)).as_py() or 0)


def _quoted(text: str) -> str:
    return "'" + text.replace("'", "''").replace("\0", "") + "'"
