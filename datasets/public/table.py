"""One public table: its source, and how it is prepared."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd


@dataclass(frozen=True)
class Table:
    """It is written with the target last, and a CSV file calls that column `target`."""

    file: str
    shape: tuple[int, int]  # of the copy that docs/performance.md was measured on
    credit: str
    source: Callable[[Path], pd.DataFrame]  # given the folder for downloads
    derive: Callable[[pd.DataFrame], pd.DataFrame] = pd.DataFrame
    drop: Sequence[str] = ()
    codes: Sequence[str] = ()  # numbers that stand for categories, and so become text
    order: Sequence[str] = ()
    target: str | None = None  # by default, the last column that is left

    @property
    def name(self):
        return self.file.partition(".")[0]

    def prepare(self, raw):
        rows = self.derive(raw).drop(columns=list(self.drop))
        rows = rows.astype(dict.fromkeys(self.codes, "Int64"))
        rows = rows.astype(dict.fromkeys([*self.codes, *rows.select_dtypes("category")], "str"))
        target = self.target or rows.columns[-1]
        rows = rows.dropna(subset=target).sort_values(list(self.order), kind="stable")
        return rows[[*rows.columns.drop(target), target]].reset_index(drop=True)

    def write(self, folder):
        """Gives the number of rows, which can differ from `shape`'s if the source is revised."""
        (downloads := folder / "downloads").mkdir(parents=True, exist_ok=True)
        rows = self.prepare(self.source(downloads))
        if rows.shape[1] != self.shape[1]:
            raise ValueError(f"it has {rows.shape[1]} columns, not {self.shape[1]}")
        draft = downloads / f"draft-{self.file}"
        if self.file.endswith(".parquet"):
            rows.to_parquet(draft)
        else:
            rows.rename(columns={rows.columns[-1]: "target"}).to_csv(draft, index=False)
        draft.replace(folder / self.file)
        return len(rows)


def write_all(tables, folder):
    """Write those that are missing. Gives the names of those that failed."""
    failed = []
    for table in tables:
        if (folder / table.file).exists():
            continue
        try:
            n_rows = table.write(folder)
        except Exception as error:  # one source that has moved or changed must not stop the rest
            print(f"{table.name} failed: {type(error).__name__}: {error}", file=sys.stderr)
            failed.append(table.name)
            continue
        print(f"{table.file}: {n_rows:,} rows. {table.credit}.", flush=True)
        if n_rows != table.shape[0]:
            print(f"  The manual's figures are from a copy with {table.shape[0]:,} rows.")
    return failed
