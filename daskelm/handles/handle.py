"""What every kind of model does: hold its state, commit its updates, and apply itself to rows."""

from __future__ import annotations  # so that signatures can be read without importing pandas

from collections.abc import Callable, Hashable
from dataclasses import fields, replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from daskelm.data.cells.codes import KnownCodes
from daskelm.data.containers.dispatch import as_features
from daskelm.data.containers.matrix import Features
from daskelm.data.containers.targets import as_targets, target_columns, target_field, target_name
from daskelm.data.containers.texts import find_texts
from daskelm.data.reading import Reader, ReadingOptions
from daskelm.data.schema import Schema, Task
from daskelm.data.source import AlignedData
from daskelm.data.subsets.holdouts import RowFilter
from daskelm.engine.mapping import RowFunction, map_rows
from daskelm.errors import InputError, StoreExistsError
from daskelm.export import onnx_model
from daskelm.handles import parameters
from daskelm.handles.naming import NOTHING, Given
from daskelm.handles.single_row import as_table, is_single_row
from daskelm.handles.types import Data, PathLike, Result
from daskelm.linalg.arrays import HostArray
from daskelm.model import category_texts
from daskelm.model.evaluation import explanation, metrics, prediction
from daskelm.model.fitting import holding_out
from daskelm.model.predictor import Predictor
from daskelm.model.settings import checked_choice
from daskelm.persistence import saving
from daskelm.store.commits import Commit
from daskelm.store.folders import folder_at
from daskelm.store.items import Writer
from daskelm.store.packing import finished_store
from daskelm.views.display import model_html
from daskelm.views.overview import overview
from daskelm.views.plotting.plots import Plots
from daskelm.views.progress_bars import progress_bar
from daskelm.views.report import JudgedRows, report_html

if TYPE_CHECKING:
    import onnx
    import pandas as pd


class Handle:
    """A model and its store. A subclass is a dataclass, whose fields are its parameters.

    Attributes
    ----------
    n_features_in_ : int
        The number of columns in X.
    feature_names_in_ : ndarray of str
        Their names, if they had any.
    n_samples_seen_, n_samples_skipped_ : int
        The rows that the model rests on, and those that its first fit left out.
    n_missing_ : dict
        The cells that the first fit filled in, by column.
    reading_ : ReadingOptions
        How every call reads its rows.
    """

    family: ClassVar[str]  # the start of its estimators' names
    _classifier_parameters: ClassVar[tuple[str, ...]] = ()  # beside the fields
    _classifies: bool
    _fitted: Any
    _reader = Reader()
    _commit: Commit | None = None  # the store's state that the model was read from or wrote
    _writes = False

    @classmethod
    def parameter_names(cls, *, classifies: bool) -> list[str]:
        """The parameters that a store records.

        Parameters
        ----------
        classifies : bool
            Whether to list a classifier's, or a regressor's.

        Returns
        -------
        list of str
            Without those of a user's subclass, which `load` could not give to ours.
        """
        own: Any = next(each for each in cls.__mro__ if "family" in vars(each))
        return [*(field.name for field in fields(own)), *cls._classifier_parameters * classifies]

    @property
    def kind(self) -> str:
        """The name of the estimator that `load` gives for this model, such as "ELMRegressor"."""
        return self.family + ("Classifier" if self._classifies else "Regressor")

    @property
    def schema_(self) -> Schema:
        """The task, and the form of X and y."""
        schema: Schema = self._model.schema
        return schema

    @property
    def reading_(self) -> ReadingOptions:
        """How every call reads its rows."""
        self._require_fitted()
        return self._reader.options

    @property
    def n_features_in_(self) -> int:
        """The number of columns in X."""
        return self.schema_.columns.count

    @property
    def feature_names_in_(self) -> HostArray:
        """The names of the columns in X, if they had any."""
        if (names := self.schema_.columns.names) is None:
            raise AttributeError("X had no feature names.")
        return np.array(names, object)

    @property
    def n_samples_seen_(self) -> int:
        """The rows of positive weight that the model now rests on."""
        return int(self._model.n_rows)

    @property
    def n_samples_skipped_(self) -> int:
        """The rows that the first fit left out, for having no target or being masked."""
        return self.schema_.n_skipped

    @property
    def n_missing_(self) -> dict[str, int]:
        """The cells that the first fit filled in, for each column that had any."""
        return dict(self.schema_.n_missing)

    @property
    def plot(self) -> Plots:
        """The model's plots, such as ``model.plot.predictions(X, y)``."""
        return Plots(self._model, self._aligned, self.importance, self.effect)

    def predict(self, X: Data) -> Result:
        """Predict each row's target or, for a classifier, its most likely label.

        Parameters
        ----------
        X : array, table, xarray object, dict or Series
            Rows with the columns that the model was fitted on. A dict or Series is one row.

        Returns
        -------
        array, Series, DataFrame or DataArray
            In the shape of y, with the labels of X, and lazy if X is. One row gives one value.
        """
        return self._map(prediction.predictions(self._model), X)

    def predict_all(self, X: Data, *, proba: bool = False, std: bool = False) -> dict[str, Result]:
        """Predict, and give what else is asked for about each row.

        Parameters
        ----------
        X : array, table or xarray object
            As in `predict`.
        proba : bool
            Whether to add each class's probability.
        std : bool
            Whether to add each prediction's spread, for an `ELMRegressor`.

        Returns
        -------
        dict
            Results like those of `predict`, under "prediction", "probability" and "std".
        """
        if (std and self._classifies) or (proba and not self._classifies):
            raise InputError(
                f"--std is for regression and --proba for classes; this is {self.schema_.task}."
            )
        functions = {"prediction": prediction.predictions(self._model)}
        if proba:
            functions["probability"] = prediction.probabilities(self._model, log=False)
        if std:
            functions["std"] = self._deviations()
        return dict(zip(functions, self._map_each([*functions.values()], X), strict=True))

    @progress_bar()
    def predict_to(
        self,
        X: Data,
        path: PathLike,
        *,
        ids: Any = None,
        proba: bool = False,
        std: bool = False,
        overwrite: bool = False,
    ) -> int:
        """Write a prediction for each row, in the order of X or on its grid.

        On a cluster the workers write, and no prediction passes through this process. The result
        appears whole or not at all.

        Parameters
        ----------
        X : array, table or xarray object
            As in `predict`.
        path : str or path
            A path or an s3:// URL that ends in .parquet, .csv, .zarr or .nc.
        ids : str, list of str or mapping, optional
            Columns to carry along: their names in X, or values by name, with the rows of X.
        proba, std : bool
            As in `predict_all`.
        overwrite : bool
            Whether to replace an earlier result there.

        Returns
        -------
        int
            The number of rows.

        Examples
        --------
        >>> import pandas as pd, tempfile, daskelm
        >>> table = pd.DataFrame({"flight": ["A1", "B2", "C3"], "km": [300.0, 900.0, 500.0]})
        >>> model = daskelm.ELMRegressor(4).fit(table[["km"]], [45, 100, 65])
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     model.predict_to(table, f"{folder}/minutes.csv", ids="flight")
        ...     list(pd.read_csv(f"{folder}/minutes.csv"))
        3
        ['flight', 'prediction']
        """
        from daskelm.data.writers.replacing import publishing
        from daskelm.data.writers.results import with_ids
        from daskelm.engine.writing import SUFFIXES, write_results

        with publishing(path, SUFFIXES, overwrite=overwrite) as draft:
            rows, carried = with_ids(X, ids)
            results = self.predict_all(rows, proba=proba, std=std)
            return write_results(results, carried, draft, X=rows, schema=self.schema_)

    @progress_bar()
    def score(self, X: Data, y: Data, sample_weight: Data | None = None) -> float:
        """Measure R² or, for a classifier, accuracy. The rows are streamed.

        Parameters
        ----------
        X, y : array, table or xarray object
            The rows and their true targets.
        sample_weight : array, optional
            A weight for each row.

        Returns
        -------
        float
            R² is averaged over the targets. A multilabel row is right if all its labels are.
        """
        return metrics.score(self._model, self._aligned(X, y, sample_weight))

    @progress_bar()
    def evaluate(
        self,
        X: Data,
        y: Data,
        sample_weight: Data | None = None,
        *,
        held_out: bool = False,
        folds: Data | None = None,
    ) -> pd.DataFrame:
        """Measure the usual metrics in one pass, each beside a baseline that ignores the inputs.

        A regressor's baseline predicts the training rows' mean. A classifier's predicts the
        commonest class in y, with each class's share of y as its probability.

        Parameters
        ----------
        X, y, sample_weight
            As in `score`.
        held_out : bool
            Whether to use only the rows that the holdout in `reading_` keeps from the model.
        folds : array, optional
            Each row's label, where the holdout is of whole folds.

        Returns
        -------
        pandas.DataFrame
            The columns "model" and "baseline", by metric: rmse, mae and r2, or accuracy,
            balanced_accuracy, log_loss, brier, roc_auc and average_precision. Each target or
            class follows, in rows such as "recall[cat]". ``attrs["rows"]`` counts the rows.

        Examples
        --------
        >>> import numpy as np
        >>> from daskelm import ELMClassifier
        >>> X = np.random.default_rng(0).normal(size=(1000, 2))
        >>> is_rare = X[:, 0] > np.quantile(X[:, 0], 0.97)
        >>> scores = ELMClassifier(32).fit(X, is_rare).evaluate(X, is_rare)
        >>> scores.loc[["accuracy", "roc_auc"], "baseline"].round(3).to_dict()
        {'accuracy': 0.97, 'roc_auc': 0.5}
        """
        if held_out and self.reading_.held_out_groups and folds is None:
            raise InputError("The model holds out whole folds. Pass folds= with each row's label.")
        share = self._reader.held_out(self.schema_.columns) if held_out else None
        data = self._aligned(X, y, sample_weight, folds, share=share)
        return metrics.evaluate(self._model, data).frame()

    @progress_bar()
    def importance(self, X: Data, y: Data, sample_weight: Data | None = None) -> pd.Series:
        """Measure how much the model rests on each column, by shuffling it in a sample of rows.

        Parameters
        ----------
        X, y, sample_weight
            As in `score`, and best not the training rows.

        Returns
        -------
        pandas.Series
            By column, largest first: the fall in R² when its values are shuffled. For classes
            it is the R² of their probabilities, which is the Brier skill score.

        Examples
        --------
        >>> import numpy as np, pandas as pd
        >>> from daskelm import ELMRegressor
        >>> X = pd.DataFrame(np.random.default_rng(0).normal(size=(1000, 3)), columns=[*"abc"])
        >>> y = X.b + 3 * X.c
        >>> ELMRegressor(32).fit(X, y).importance(X, y).index.tolist()
        ['c', 'b', 'a']
        """
        from daskelm.model.evaluation.named import named_importance

        rows = explanation.sample_rows(self._aligned(X, y, sample_weight))
        return named_importance(explanation.importance(self._model, rows), self.schema_.columns)

    @progress_bar()
    def effect(self, X: Data, column: Hashable) -> pd.DataFrame:
        """Find the mean prediction if every row had one value in a column (partial dependence).

        Parameters
        ----------
        X : array, table or xarray object
            Rows, of which a sample is used.
        column : str or int
            A column's name, or its position if the columns have no names.

        Returns
        -------
        pandas.DataFrame
            Each target, or each class's probability, at up to 20 of the column's quantiles or
            commonest categories, and at a missing value if the sample has any.

        Examples
        --------
        >>> import pandas as pd
        >>> from daskelm import ELMRegressor
        >>> X = pd.DataFrame({"town": ["Ely", "Ely", "Rye"] * 100})
        >>> price = pd.Series([10, 10, 25] * 100, name="price")
        >>> ELMRegressor(16).fit(X, price).effect(X, "town").price.round().to_dict()
        {'Ely': 10.0, 'Rye': 25.0}
        """
        from daskelm.model.evaluation.named import named_effect, position_of

        columns, features = self.schema_.columns, self._features(X)
        place = position_of(column, columns)
        rows = explanation.sample_rows(explanation.without_targets(features))
        found, texts = explanation.effect(self._model, rows, place), {}
        if columns.kinds and columns.kinds[place] == "category":
            texts = find_texts(X, features, found.values[~np.isnan(found.values)], [place])
        return named_effect(found, self.schema_, place, texts)

    def info(self) -> dict[str, Any]:
        """Describe the model and its store.

        Returns
        -------
        dict
            What ``daskelm info --json`` prints.
        """
        return overview(self._model, self._commit)

    @progress_bar()
    def report(
        self,
        X: Data | None = None,
        y: Data | None = None,
        sample_weight: Data | None = None,
        *,
        title: str | None = None,
        data_name: str = "the given data",
    ) -> str:
        """Write a page on what the model predicts, how well, and why.

        Parameters
        ----------
        X, y, sample_weight : optional
            Rows to judge the model on, as in `score`.
        title : str, optional
            By default, the estimator's name.
        data_name : str
            What the page calls those rows.

        Returns
        -------
        str
            HTML that loads nothing from anywhere else.
        """
        rows = None
        if X is not None:
            aligned, reader = partial(self._aligned, X, y, sample_weight), self._reader
            held_out = None
            # Held-out groups can be told only by their labels, which these rows come without.
            if reader.options.holdout and not reader.options.held_out_groups:
                held_out = aligned(share=reader.held_out(self.schema_.columns))
            rows = JudgedRows(data_name, aligned(), partial(self.effect, X), held_out)
        return report_html(title or self.kind, self._model, self.plot, rows)

    @progress_bar()
    def to_onnx(self, dtype: str = "float64", *, X: Data | None = None) -> onnx.ModelProto:
        """Export the model, to serve it without daskelm.

        Parameters
        ----------
        dtype : {"float64", "float32"}
            The type of the numeric inputs and outputs. The arithmetic is float64.
        X : table, optional
            Rows in which to find the categories whose text the model lacks: rare ones, and all
            those of a store of format version 1.

        Returns
        -------
        onnx.ModelProto
            Its outputs are "prediction" and, for classes, "probability". A model of numbers
            alone has one input, the matrix "X". Any other has a vector for each column, under
            its name: categories as text, with "" for a gap, and dates as float64 seconds since
            1970 in UTC.

        Examples
        --------
        >>> import pandas as pd
        >>> from daskelm import ELMRegressor
        >>> X = pd.DataFrame({"size": range(100), "town": ["Ely", "Rye"] * 50})
        >>> [each.name for each in ELMRegressor(16).fit(X, X["size"]).to_onnx().graph.input]
        ['size', 'town']
        """
        checked_choice(dtype, "dtype", ["float32", "float64"])
        find = None if X is None else partial(find_texts, X, self._features(X))
        proto: onnx.ModelProto = onnx_model.to_onnx(self._model, dtype, self._reader.marks, find)
        return proto

    @progress_bar()
    def save(
        self, path: PathLike, *, overwrite: bool = False, statistics: bool | None = None
    ) -> None:
        """Write the model, without any training rows, to a new store.

        Parameters
        ----------
        path : str or path
            A folder, or an s3:// URL. A name that ends in .zip gives one file, which `load` opens.
        overwrite : bool
            Whether to replace an earlier model there.
        statistics : bool, optional
            Whether an ELM's copy has the statistics that updates need. By default it has, unless
            a class, fold or batch has fewer than three rows, which they would give away.
        """
        root = folder_at(path)
        if self._commit and root == self._commit.root:
            raise StoreExistsError(
                f"{root} is this model's own store, and saving over it would drop its kept rows. "
                'Save to another path; after load(mode="r+"), updates are saved as they happen.'
            )
        light = category_texts.for_a_copy(self._shareable(statistics))
        with finished_store(root, overwrite=overwrite) as folder:
            saving.create(
                folder, lambda _: light, self._description(self._reader), overwrite=overwrite
            )

    # The protocols of scikit-learn, pickle and Jupyter.

    def __sklearn_is_fitted__(self) -> bool:
        return "_fitted" in vars(self)

    def __getstate__(self) -> dict[str, Any]:
        """Pickles and copies are whole models that know of no store."""
        inherited: Any = super().__getstate__()
        state = dict(inherited)
        if self.__sklearn_is_fitted__():
            detached = self._fitted.detached()
            state |= {"_fitted": detached, "_commit": None, "_writes": False}
        return state

    def _repr_html_(self) -> str:
        if self.__sklearn_is_fitted__():
            return model_html(self.kind, self._model, self._commit)
        from sklearn.utils import estimator_html_repr

        return str(estimator_html_repr(self))

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        return {"text/plain": repr(self), "text/html": self._repr_html_()}

    # The model and its store.

    @property
    def _model(self) -> Any:
        self._require_fitted()
        return self._fitted

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            from sklearn.exceptions import NotFittedError

            raise NotFittedError(f"This {self.kind} is not fitted yet. Call fit first.")

    @progress_bar()
    def _start(
        self,
        make: Callable[[Writer | None], Any],
        reader: Reader,
        store: PathLike | None = None,
        *,
        overwrite: bool = False,
        given: Given = NOTHING,
    ) -> Self:
        """Take a new model. Whatever fails, the handle and the store stay as they were."""
        make = given.naming(make, None, reader)
        if store is None:
            self._fitted, self._commit, self._writes = make(None), None, False
        else:
            description = self._description(reader)
            stored = saving.create(folder_at(store), make, description, overwrite=overwrite)
            self._fitted, self._commit, self._writes = stored.model, stored.commit, True
        self._reader = reader
        return self

    def _resume(self, stored: saving.Stored, *, writes: bool) -> Self:
        self._fitted, self._commit, self._writes = stored.model, stored.commit, writes
        self._reader = Reader(ReadingOptions(**stored.estimator["reading"] or {}))
        return self

    @progress_bar()
    def _update(
        self, operation: Callable[[Any, Writer | None], Any], given: Given = NOTHING
    ) -> Self:
        operation = given.naming(operation, self._model, self._reader)
        if self._commit and self._writes:
            stored = saving.Stored(self._model, self._commit).update(operation)
            self._fitted, self._commit = stored.model, stored.commit
        else:
            self._fitted = operation(self._model, None)
        return self

    def _shareable(self, statistics: bool | None) -> Predictor:
        model: Predictor = self._model
        return model.detached()

    def _description(self, reader: Reader) -> dict[str, Any]:
        names = self.parameter_names(classifies=self._classifies)
        return {
            "class": self.kind,
            "parameters": parameters.encoded({name: getattr(self, name) for name in names}),
            "reading": reader.options.to_json(),
        }

    # Rows.

    def _reader_for(
        self, reading: ReadingOptions | None, X: Any, y: Any, sample_weight: Any, folds: Any = None
    ) -> Reader:
        """For a first fit, whose rows settle a holdout by time or by group."""
        if not isinstance(reading, ReadingOptions | None):
            raise InputError(f"reading must be a daskelm.ReadingOptions, not {reading!r}.")
        reading = replace(reading or ReadingOptions(), held_out_period=(), held_out_groups=())
        if not reading.holdout or (reading.time is None and folds is None):
            return Reader(reading)
        everything = Reader(replace(reading, holdout=None))
        schema, data = self._first_data(everything, X, y, sample_weight, folds)
        return Reader(holding_out.settled(reading, data, schema.columns))

    def _first_data(
        self,
        reader: Reader,
        X: Any,
        y: Any,
        sample_weight: Any,
        folds: Any = None,
        batch: Any = None,
    ) -> tuple[Schema, AlignedData]:
        features = as_features(X, y := as_targets(y))
        features = reader.marking(features, features.columns)
        data = AlignedData.of(
            features,
            y,
            labels=self._classifies,
            weight=sample_weight,
            **self._row_groups(folds),
            batch=batch,
            share=reader.learned(features.columns),
        )
        field = target_field(y, features.columns.sample_dims, data.columns["y"], reader.marks)
        data = data.within(field)
        task: Task = "regression"
        if self._classifies:
            task = "multilabel" if data.y_shape not in ((), (1,)) else "classification"
        names = target_name(y), target_columns(y, features.columns.sample_dims)
        return Schema(task, data.y_shape, features.columns, *names, target_field=field), data

    def _row_groups(self, labels: Any) -> dict[str, Any]:
        """What labels that put rows in groups stand for."""
        return {"fold": labels}

    def _features(self, X: Any) -> Features:
        columns, reader = self.schema_.columns, self._reader
        X, known = reader.parsed(X, columns), self._known_categories()
        return reader.marking(as_features(X, None, columns, self.kind, categories=known), columns)

    def _known_categories(self) -> KnownCodes:
        model: Predictor = self._model
        counted = {column: tally.codes for column, tally in model.domain.categories.tallies.items()}
        return model.encoding.known_categories() | counted

    def _aligned(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        folds: Any = None,
        batch: Any = None,
        *,
        share: RowFilter | None = None,
    ) -> AlignedData:
        schema, features = self.schema_, self._features(X)
        y = as_targets(y, features.columns.sample_dims, schema.target_columns, schema.target_field)
        data = AlignedData.of(
            features,
            y,
            labels=self._classifies,
            weight=sample_weight,
            **self._row_groups(folds),
            batch=batch,
            share=share,
        ).within(schema.target_field)
        schema.require_y_shape(data.y_shape)
        return data

    def _learnable(
        self, X: Any, y: Any, sample_weight: Any = None, folds: Any = None, batch: Any = None
    ) -> AlignedData:
        """Rows to learn or forget, which are never those that the model holds out."""
        return self._aligned(
            X, y, sample_weight, folds, batch, share=self._reader.learned(self.schema_.columns)
        )

    def _deviations(self) -> RowFunction:
        raise InputError(f"--std is for ELMs, and this is an {self.kind}.")

    def _map(self, function: RowFunction, X: Any) -> Result:
        return self._map_each([function], X)[0]

    @progress_bar()
    def _map_each(self, functions: list[RowFunction], X: Any) -> list[Result]:
        columns = self.schema_.columns
        is_one = is_single_row(X, columns)
        features = self._features(as_table(X, columns) if is_one else X)
        features.require_fixed_order()
        results = [map_rows(function, features) for function in functions]
        return [getattr(result, "iloc", result)[0] for result in results] if is_one else results
