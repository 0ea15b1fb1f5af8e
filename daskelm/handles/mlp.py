"""Data-parallel multilayer perceptrons."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from daskelm.data.cells.labels import checked_classes
from daskelm.data.reading import Reader, ReadingOptions
from daskelm.data.schema import Schema
from daskelm.errors import InputError
from daskelm.features.training.layers import SLOPES
from daskelm.handles.elm import ELM
from daskelm.handles.handle import Handle
from daskelm.handles.naming import Given
from daskelm.handles.types import Data, PathLike
from daskelm.linalg.arrays import HostArray
from daskelm.mlp import training
from daskelm.mlp.descent import StepSettings
from daskelm.mlp.state import MlpModel
from daskelm.mlp.training import Training
from daskelm.model.settings import (
    checked_amount,
    checked_choice,
    checked_count,
    checked_scaling,
    checked_seed,
)
from daskelm.store.items import Writer


@dataclass(eq=False, repr=False)
class MLP(Handle):
    """A multilayer perceptron, for regression or classification.

    Parameters
    ----------
    hidden_layer_sizes : int or sequence of int, default (100,)
        The units in each hidden layer.
    activation : {"relu", "sigmoid", "tanh", "identity"} or list, default "relu"
        For all hidden layers, or for each.
    output_activation : str, optional
        One of those, or "softmax"; by default, what suits the task and the loss.
    loss : {"squared_error", "cross_entropy"}, optional
        By default, what suits the task.
    learning_rate : float, default 0.05
        The step on the mean gradient. It is halved if an epoch blows up.
    momentum : float, default 0.9
        The share of the last step that is added to the next.
    alpha : float, default 1e-4
        The L2 penalty: alpha · W is added to the mean gradient.
    batch_size : int, default 128
        The most rows in one task's step.
    n_tasks : int, optional
        By default, as many as the cores and the rows repay, up to 8.
    local_steps : int, default 128
        The most steps between two merges.
    max_iter : int, default 200
        The most epochs.
    tol : float, default 1e-3
        The least fall in the loss that counts, as a share of it.
    n_iter_no_change : int, default 10
        Training stops after this many epochs in a row that gain less.
    scaling : {"auto", "standard", None} or (mean, scale), default "auto"
        How the inputs are scaled, as for an ELM.
    warm_start : bool, default False
        Whether `fit` goes on from the present weights.
    random_state : int, Generator or None, default 0
        The seed of the first weights and of the shuffling.

    Attributes
    ----------
    coefs_, intercepts_ : list of ndarray
        Each layer's weights and biases.
    loss_curve_ : list of float
        The mean cost in each epoch.
    n_iter_ : int
        The epochs so far.
    """

    hidden_layer_sizes: int | Sequence[int] = (100,)
    _: KW_ONLY
    activation: str | Sequence[str] = "relu"
    output_activation: str | None = None
    loss: str | None = None
    learning_rate: float = 0.05
    momentum: float = 0.9
    alpha: float = 1e-4
    batch_size: int = 128
    n_tasks: int | None = None
    local_steps: int = 128
    max_iter: int = 200
    tol: float = 1e-3
    n_iter_no_change: int = 10
    scaling: str | tuple[ArrayLike, ArrayLike] | None = "auto"
    warm_start: bool = False
    random_state: int | np.random.Generator | np.random.RandomState | None = 0

    family = "MLP"

    @classmethod
    def from_elm(cls, model: ELM, **parameters: Any) -> Self:
        """Make a perceptron that predicts as an ELM does. Its `fit` goes on from there.

        Parameters
        ----------
        model : ELMRegressor or ELMClassifier
            Fitted, and for the same task.
        **parameters
            Any of the perceptron's.

        Returns
        -------
        MLPRegressor or MLPClassifier
        """
        if not isinstance(model, ELM) or model._classifies != cls._classifies:
            raise InputError(f"from_elm needs a fitted {cls().kind.replace('MLP', 'ELM')}.")
        start, rate = training.from_elm(model._model)
        own: dict[str, Any] = {
            "hidden_layer_sizes": (len(model.node_ids_),),
            "warm_start": True,
            "activation": start.network.activations[0],
            "learning_rate": rate,
            "alpha": 0.0,
        }
        return cls(**own | parameters)._start(lambda _: start, model._reader)

    @property
    def coefs_(self) -> list[HostArray]:
        """Each layer's (input, unit) weights, from the scaled features to y or its classes."""
        return self._parameters(0, 0)

    @property
    def intercepts_(self) -> list[HostArray]:
        """Each layer's biases."""
        return self._parameters(1, self._model.network.offset)

    @property
    def loss_curve_(self) -> list[float]:
        """The mean cost in each epoch, without the penalty."""
        return list(self._model.losses)

    @property
    def n_iter_(self) -> int:
        """The epochs so far."""
        return len(self._model.losses)

    def fit(
        self,
        X: Data,
        y: Data,
        sample_weight: Data | None = None,
        store: PathLike | None = None,
        overwrite: bool = False,
        *,
        reading: ReadingOptions | None = None,
    ) -> Self:
        """Train until the loss stops falling.

        Parameters
        ----------
        X : array, table or xarray object
            The features, (row, feature).
        y : array, table or xarray object
            The targets, (row,) or (row, target).
        sample_weight : array, optional
            A weight for each row.
        store : str or path, optional
            Where to write the weights. It receives no rows.
        overwrite : bool
            Whether to replace an earlier model in `store`.
        reading : ReadingOptions, optional
            Marks of missing values and a share to hold out, for this and every later call. A
            warm start keeps the model's own.

        Returns
        -------
        self
        """
        goes_on = self.warm_start and self.__sklearn_is_fitted__()
        if goes_on and reading not in (None, self.reading_):
            raise InputError("A warm start keeps the model's reading options. Leave out reading=.")
        reader = self._reader if goes_on else self._reader_for(reading, X, y, sample_weight)
        train = self._training(reader, X, y, sample_weight, goes_on=goes_on)
        return self._start(train, reader, store, overwrite=overwrite, given=Given(X))

    def partial_fit(self, X: Data, y: Data, sample_weight: Data | None = None) -> Self:
        """Train for one epoch on these rows.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`.

        Returns
        -------
        self
        """
        return self._one_epoch(X, y, sample_weight, None)

    @property
    def _model(self) -> MlpModel:
        model: MlpModel = super()._model
        return model

    def _one_epoch(self, X: Any, y: Any, sample_weight: Any, classes: Any) -> Self:
        goes_on, reader = self.__sklearn_is_fitted__(), self._reader
        train = self._training(
            reader, X, y, sample_weight, goes_on=goes_on, classes=classes, streaming=True
        )
        if goes_on:
            return self._update(lambda _, writer: train(writer), Given(X))
        return self._start(train, reader, given=Given(X))

    def _training(
        self,
        reader: Reader,
        X: Any,
        y: Any,
        sample_weight: Any,
        *,
        goes_on: bool,
        classes: Any = None,
        streaming: bool = False,
    ) -> Callable[[Writer | None], MlpModel]:
        start = self._model if goes_on else None
        if start:
            schema, data = start.schema, self._learnable(X, y, sample_weight)
        else:
            schema, data = self._first_data(reader, X, y, sample_weight)
        sizes = np.ravel(self.hidden_layer_sizes).tolist()
        if not checked_amount(self.momentum, "momentum") < 1:
            raise InputError(f"momentum must be below 1, not {self.momentum!r}.")
        training = Training(
            schema,
            tuple(checked_count(size, "Each of hidden_layer_sizes") for size in sizes),
            *self._activations_and_loss(len(sizes), schema),
            checked_scaling(self.scaling, schema.columns),
            checked_seed(self.random_state),
            StepSettings(
                checked_amount(self.learning_rate, "learning_rate"),
                float(self.momentum),
                checked_amount(self.alpha, "alpha"),
                checked_count(self.batch_size, "batch_size"),
                0 if self.n_tasks is None else checked_count(self.n_tasks, "n_tasks"),
                checked_count(self.local_steps, "local_steps"),
            ),
            1 if streaming else checked_count(self.max_iter, "max_iter"),
            checked_amount(self.tol, "tol"),
            checked_count(self.n_iter_no_change, "n_iter_no_change"),
            start,
            checked_classes(classes),
            streaming,
        )
        if start and (training.hidden_sizes, training.activations) != start.architecture:
            raise InputError(
                "The layers or activations have changed, so training cannot go on from the "
                "present weights. Change them back, or call fit with warm_start=False."
            )
        return partial(training.run, data)

    def _activations_and_loss(self, n_layers: int, schema: Schema) -> tuple[tuple[str, ...], str]:
        names = (
            self.activation
            if isinstance(self.activation, list | tuple)
            else [self.activation] * n_layers
        )
        if len(names) != n_layers:
            raise InputError(f"activation lists {len(names)} layers, and there are {n_layers}.")
        loss = self.loss or ("cross_entropy" if self._classifies else "squared_error")
        outputs = ["sigmoid", *SLOPES] if self._classifies else ["identity", *SLOPES]
        if checked_choice(loss, "loss", ["squared_error", "cross_entropy"]) == "cross_entropy":
            outputs = ["softmax", "sigmoid"] if schema.task == "classification" else ["sigmoid"]
        last = checked_choice(
            self.output_activation or outputs[0], "output_activation", dict.fromkeys(outputs)
        )
        return (*(checked_choice(name, "activation", SLOPES) for name in names), last), loss

    def _parameters(self, first: int, offset: Any) -> list[HostArray]:
        network = self._model.network
        *hidden, last = network.parameters[first::2]
        return [*map(np.copy, hidden), last * network.unit + offset]
