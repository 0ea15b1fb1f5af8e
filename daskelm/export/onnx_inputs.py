"""A graph's inputs, and the way from them to the float64 matrix that networks start from."""

import re
from collections.abc import Mapping
from typing import Any
from unicodedata import normalize

import numpy as np

from daskelm.data.cells.columns import Columns, positional_labels
from daskelm.data.cells.marks import Marks
from daskelm.features.onnx_graph import OnnxGraph

# After "", these are what ONNX Runtime makes of Python's and pandas' missing values.
_GAPS = "", "nan", "None", "<NA>"
_MISSING, _UNSEEN = -1, 0


type Inputs = tuple[list[Any], str]  # their declarations, and the matrix


def column_names(columns: Columns) -> list[str]:
    """ONNX takes no empty name."""
    names = columns.names or columns.labels or positional_labels(columns.count)
    return [name or "_" * (1 + max(map(len, names))) for name in names]


def matrix_input(graph: OnnxGraph, columns: Columns, dtype: str, marks: Marks | None) -> Inputs:
    return [graph.declared("X", dtype, columns.count)], _numbers(graph, "X", dtype, marks)


def table_inputs(
    graph: OnnxGraph,
    columns: Columns,
    dtype: str,
    marks: Marks | None,
    texts: Mapping[int, Mapping[float, str]],
) -> Inputs:
    """A date is in seconds since 1970, which float32 could not hold."""
    names, kinds = [f"input_{place}" for place in range(columns.count)], np.array(columns.kinds)
    types: dict[str, Any] = {"number": dtype, "date": np.float64, "category": object}
    groups, order = [], []
    for kind in types:
        if not (places := np.flatnonzero(kinds == kind).tolist()):
            continue
        cells = [names[place] for place in places]
        if kind == "category":
            cells = [_coded(graph, names[place], texts[place], marks) for place in places]
        group = graph("Concat", *(graph("Unsqueeze", c, np.array([1])) for c in cells), axis=1)
        if kind == "number":
            group = _numbers(graph, group, dtype, marks)
        elif kind == "category":
            group = graph.cast(group, np.float64)
            group = graph("Where", graph("Equal", group, float(_MISSING)), np.nan, group)
        groups.append(group)
        order += places
    declared = [graph.declared(name, types[kind]) for name, kind in zip(names, kinds, strict=True)]
    return declared, graph.columns(graph("Concat", *groups, axis=1), np.argsort(order))


def _numbers(graph: OnnxGraph, given: str, dtype: str, marks: Marks | None) -> str:
    x = graph.cast(given, np.float64)
    for mark in np.array(marks.numbers if marks else (), dtype).astype(np.float64):
        x = graph("Where", graph("Equal", x, mark), np.nan, x)
    return x


def _coded(graph: OnnxGraph, name: str, texts: Mapping[float, str], marks: Marks | None) -> str:
    codes = dict.fromkeys(_GAPS, _MISSING)
    codes |= {form: int(code) for code, text in texts.items() for form in _spellings(text)}
    codes |= {
        form: _MISSING for text in (marks.texts if marks else ()) for form in _spellings(text)
    }
    return graph(
        "LabelEncoder",
        name,
        domain="ai.onnx.ml",
        keys_strings=[*codes],
        values_int64s=[*codes.values()],
        default_int64=_UNSEEN,
    )


def _spellings(text: str) -> list[str]:
    """Some that `predict` takes as the same, since ONNX compares bytes."""
    forms = [text, normalize("NFC", text), normalize("NFD", text), normalize("NFKC", text)]
    whole = re.fullmatch(r"(-?\d+)(\.0)?", text)
    return [*forms, whole[1], f"{whole[1]}.0"] if whole else forms
