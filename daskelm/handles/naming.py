"""Find the text of the categories that an operation brings, mostly without reading rows again."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from daskelm.data.cells.recording import recording_texts
from daskelm.data.containers.dispatch import as_features
from daskelm.data.containers.matrix import Features
from daskelm.data.containers.texts import find_texts
from daskelm.data.reading import Reader
from daskelm.data.source import AlignedData
from daskelm.features.encoders.categories import CategoryTally
from daskelm.linalg.arrays import Floats
from daskelm.model import category_texts
from daskelm.model.evaluation.explanation import without_targets
from daskelm.model.predictor import Predictor


@dataclass(frozen=True)
class Given:
    """What an operation was given that bears on the categories' text."""

    X: Any = None
    forgotten: AlignedData | None = None
    parts: Sequence[Predictor] = ()

    def naming(
        self, operation: Callable[..., Any], before: Predictor | None, reader: Reader
    ) -> Callable[..., Any]:
        """The same operation, whose model has an up-to-date vocabulary."""

        def named(*arguments: Any) -> Any:
            with recording_texts() as recorded:
                after = operation(*arguments)
            if after is before or "category" not in (after.schema.columns.kinds or ()):
                return after
            for part in self.parts:
                recorded |= part.domain.vocabulary.texts
            source = _Source(recorded, self.X, after, reader)
            return category_texts.updated(before, after, source, self.forgotten)

        return named


NOTHING = Given()


@dataclass(frozen=True)
class _Source:
    known: Mapping[float, str]
    X: Any
    model: Predictor
    reader: Reader

    def texts(self, codes: Floats) -> dict[float, str]:
        texts = {code: self.known[code] for code in codes.tolist() if code in self.known}
        if self.X is None or len(texts) == len(codes):
            return texts
        # These rows were converted on a cluster, or in a run that has been resumed.
        return texts | find_texts(self.X, self._features(), np.setdiff1d(codes, [*texts]))

    def counts(self, codes: Floats) -> CategoryTally:
        if self.X is None:
            return CategoryTally.empty()
        return category_texts.count_categories(without_targets(self._features()), codes)

    def _features(self) -> Features:
        columns = self.model.schema.columns
        return as_features(self.reader.parsed(self.X, columns), None, columns)
