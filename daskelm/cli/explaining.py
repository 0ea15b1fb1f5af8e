"""What `daskelm explain` prints."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from daskelm.cli.printing import printable

_MOST_LISTED = 30
_MOST_OUTPUTS = 6
_BAR_WIDTH = 30


def print_explanation(
    importance: pd.Series, effects: Sequence[pd.DataFrame], *, as_json: bool
) -> None:
    if as_json:
        by_column = {str(effect.index.name): _record(effect) for effect in effects}
        named = {str(name): value for name, value in importance.items()}
        print(json.dumps({"importance": named, "effects": by_column}, indent=2, default=str))
        return
    print("Importance: the fall in R² when a column's values are shuffled")
    listed, top = importance[:_MOST_LISTED], max(importance.max(), 1e-300)
    names = [printable(name) for name in listed.index]
    for name, value in zip(names, listed, strict=True):
        bar = "#" * round(_BAR_WIDTH * value / top)
        print(f"  {name:<{max(map(len, names))}} {value:>8.4f}  {bar}".rstrip())
    if n_rest := len(importance) - len(listed):
        print(f"  and {n_rest:,} columns that matter less")
    for effect in effects:
        name = printable(effect.index.name)
        print(f"\nEffect of {name}: the mean prediction if every row had that value")
        moved_most = np.argsort(-np.ptp(effect.to_numpy(), axis=0), kind="stable")
        shown = effect.iloc[:, np.sort(moved_most[:_MOST_OUTPUTS])]
        shown = shown.rename(index=_value_text, columns=printable).rename_axis(None)
        for line in shown.to_string(float_format="{:.5g}".format).splitlines():
            print(f"  {line}")


def _record(effect: pd.DataFrame) -> dict[str, Any]:
    values = [None if pd.isna(value) else value for value in effect.index]
    return {"values": values, "means": effect.to_dict("list")}


def _value_text(value: Any) -> str:
    if pd.isna(value):
        return "(missing)"
    return f"{value:.6g}" if isinstance(value, float) else printable(value)
