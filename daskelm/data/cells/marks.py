"""Values that stand for no value, such as -999 or "unknown"."""

from dataclasses import dataclass

import numpy as np

from daskelm.data.cells.columns import Columns, as_numbers
from daskelm.linalg.arrays import HostArray, Mask


@dataclass(frozen=True)
class Marks:
    texts: tuple[str, ...]
    numbers: tuple[float, ...]  # the texts that are numbers
    categories: tuple[float, ...]  # what each mark becomes in a column of categories

    @classmethod
    def of(cls, texts: tuple[str, ...], numbers: tuple[float, ...]) -> Marks:
        categories = as_numbers(np.array([*texts, *numbers], object), "category", "of marks")
        return cls(texts, numbers, tuple(categories.tolist()))

    def blanked(self, x: HostArray, columns: Columns) -> HostArray:
        """The matrix with NaN in place of each mark."""
        kinds = np.array(columns.kinds or ["number"])
        marked = self.among(x) & (kinds == "number")
        if (is_category := kinds == "category").any():
            marked[:, is_category] = np.isin(x[:, is_category], self.categories)
        return np.where(marked, np.nan, x) if marked.any() else x

    def among(self, values: HostArray) -> Mask:
        if values.dtype.kind == "f":  # float32's -9.99 is not float64's
            return np.isin(values, np.array(self.numbers, values.dtype))
        if values.dtype.kind in "iu":
            return np.isin(values, self.numbers)
        import pandas as pd

        found = pd.Series(values.ravel(), dtype=object).isin([*self.texts, *self.numbers])
        return np.array(found & (values.dtype.kind != "b"), bool).reshape(values.shape)
