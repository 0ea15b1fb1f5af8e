"""Where a CSV file's lines and cells begin and end, and which of its lines are rows."""

import csv

import numpy as np
import pandas as pd
import pytest

from daskelm import ELMClassifier, read
from daskelm.data.readers import pieces
from daskelm.data.readers.tabular import dialects
from daskelm.errors import InputError


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(pieces, "PIECE_BYTES", 4000)
    monkeypatch.setattr(pieces, "_LONGEST_RECORD", 300)
    monkeypatch.setattr(dialects, "_SAMPLE_BYTES", 500)
    return tmp_path / "data.csv"


def rows(path, **options):
    return read(path, **options)[0].compute().values.tolist()


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_quoted_line_breaks_that_start_late(path, line_end):
    table = [[i, "plain" if i < 300 else '1,"two"\n3,four\n5,six'] for i in range(700)]
    with path.open("w", newline="") as file:
        csv.writer(file, lineterminator=line_end).writerows([["a", "note"], *table])
    assert read(path)[0].npartitions > 3
    assert rows(path) == table


def test_quotes_escaped_as_spark_does(path):
    table = [[i, f'a {i}" pipe,\nlong'] for i in range(500)]
    with path.open("w", newline="") as file:
        csv.writer(file, doublequote=False, escapechar="\\").writerows([["a", "note"], *table])
    assert rows(path) == table


@pytest.mark.parametrize("options", [{}, {"separator": " "}])
def test_columns_lined_up_with_spaces(path, options):
    table = pd.DataFrame({"a": np.arange(400) * 1.5, "town": ["Oslo", '"São Paulo"'] * 200})
    path.write_text(table.to_string(index=False))
    assert rows(path, **options) == table.assign(town=table.town.str.strip('"')).values.tolist()


def test_single_spaces_keep_their_empty_cells(path):
    path.write_text("a b c\n1  3\n4 5 6\n")
    np.testing.assert_array_equal(rows(path, separator=" "), [[1, np.nan, 3], [4, 5, 6]])


@pytest.mark.parametrize("n_rows", [20, 2000])
@pytest.mark.parametrize("layout", ["{},{}\n", "{};{},5\n"])
def test_an_underscore_does_not_join_digits(path, n_rows, layout):
    lines = [layout.format(i, i) for i in [*range(n_rows), "2023_01", 1]]
    path.write_text(f"a_1{layout[2]}b\n" + "".join(lines))
    with pytest.raises(InputError, match="also '2023_01"):
        rows(path)


@pytest.mark.parametrize(
    ("n_rows", "label"), [(30, "Total"), (30, ""), (30, "Yhteensä"), (900, '"Grand Total"')]
)
def test_a_row_of_totals_is_refused_until_an_option_settles_it(path, n_rows, label):
    table, total = [["AB"[i % 2], i, 2 * i] for i in range(n_rows)], sum(range(n_rows))
    lines = [
        "town,a,y",
        *(",".join(map(str, row)) for row in table),
        f"{label},{total},{2 * total}",
    ]
    path.write_text("\n".join([*lines, ",,", ""]))
    with pytest.raises(InputError, match=r"data\.csv seems to total.*--skip-footer 1"):
        rows(path)
    assert rows(path, skip_footer=1) == table
    assert len(rows(path, skip_footer=0)) == n_rows + 1


def test_an_unlabelled_total_below_several_pieces(path, monkeypatch):
    monkeypatch.setattr(pieces, "PIECE_BYTES", 20_000)
    values = np.random.default_rng(0).lognormal(size=(5000, 2)).round(2)
    pd.DataFrame(values, columns=[*"ay"]).to_csv(path, index=False)
    assert len(rows(path)) == 5000
    pd.DataFrame([*values, values.sum(axis=0)], columns=[*"ay"]).to_csv(path, index=False)
    with pytest.raises(InputError, match="seems to total"):
        rows(path)


def test_a_category_called_total_is_a_row(path):
    path.write_text("sex,y\n" + "Male,1\nFemale,2\nTotal,3\n" * 5)
    assert len(rows(path)) == 15


def test_notes_below_the_rows(path):
    path.write_text("a,y\n1,2\n3,4\n\nSource: a survey, 2024, of towns\nAll rights reserved\n")
    assert rows(path, skip_footer=2) == [[1, 2], [3, 4]]


def test_long_classes_are_not_merged(path):
    path.write_text("a,y\n" + f"1,{10**17}\n2,{10**17 + 1}\n" * 5)
    with pytest.raises(InputError, match="--categorical"):
        ELMClassifier(4).fit(*read(path, "y"))
    assert len(ELMClassifier(4).fit(*read(path, "y", categorical="y")).classes_) == 2


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("NA,1.5\n2,3\n", [[np.nan, 1.5], [2, 3]]),
        ("sep=;\na;b\n1;2\n", [[1, 2]]),
        ("home town\nNew York\nSan Jose\n", [["New York"], ["San Jose"]]),
        (
            "phone,pay\n555 12 34,1 200\n555 1235,13 000.5\n",
            [["555 12 34", 1200], ["555 1235", 13000.5]],
        ),
    ],
    ids=["a gap in the first line", "Excel's hint", "one column of names", "spaces among digits"],
)
def test_what_duckdb_alone_would_misread(path, content, expected):
    path.write_text(content)
    np.testing.assert_equal(rows(path), expected)


@pytest.mark.parametrize("cells", ["5%\n0.07", "$5\n€7", "1\n2\n3 4"])
def test_numbers_that_do_not_belong_together(path, cells):
    path.write_text(f"a\n{cells}\n", encoding="utf-8")
    with pytest.raises(InputError, match=r"mixes units|also '3 4'"):
        rows(path)


@pytest.mark.parametrize(("usual", "other"), [("5%", "0.07"), ("$5", "€7"), ("0.07", "5%")])
def test_another_unit_far_down_the_file(path, usual, other):
    path.write_text(content := "a\n" + f"{usual}\n" * 3000 + "0\nNA\n", encoding="utf-8")
    assert len(rows(path)) == 3002
    path.write_text(f"{content}{other}\n", encoding="utf-8")
    with pytest.raises(InputError, match=f"'a' mixes units: {other}"):
        rows(path)
