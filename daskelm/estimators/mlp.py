"""Data-parallel multilayer perceptrons."""

from functools import partial
from typing import Any, Self

import numpy as np

from daskelm.data.labels import checked_classes
from daskelm.data.schema import Schema
from daskelm.data.source import AlignedData
from daskelm.errors import InputError
from daskelm.estimators.elm import ELM
from daskelm.estimators.fitted import Fitted, PathLike
from daskelm.estimators.tasks import Classification, Regression
from daskelm.linalg.arrays import HostArray
from daskelm.mlp import training
from daskelm.mlp.descent import StepSettings
from daskelm.mlp.perceptron import SLOPES
from daskelm.mlp.training import MlpModel, Training
from daskelm.model.settings import (
    checked_amount,
    checked_choice,
    checked_count,
    checked_scaling,
    checked_seed,
)


class MLP(Fitted[MlpModel]):
    def __init__(
        self,
        hidden_layer_sizes: Any = (100,),
        *,
        activation: Any = "relu",
        output_activation: str | None = None,
        loss: str | None = None,
        learning_rate: float = 0.05,
        momentum: float = 0.9,
        alpha: float = 1e-4,
        batch_size: int = 128,
        n_tasks: int | None = None,
        local_steps: int = 128,
        max_iter: int = 200,
        tol: float = 1e-3,
        n_iter_no_change: int = 10,
        scaling: Any = "standard",
        warm_start: bool = False,
        random_state: Any = 0,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.activation = activation
        self.output_activation = output_activation
        self.loss = loss
        self.learning_rate = learning_rate
        self.momentum = momentum
        self.alpha = alpha
        self.batch_size = batch_size
        self.n_tasks = n_tasks
        self.local_steps = local_steps
        self.max_iter = max_iter
        self.tol = tol
        self.n_iter_no_change = n_iter_no_change
        self.scaling = scaling
        self.warm_start = warm_start
        self.random_state = random_state

    @classmethod
    def from_elm(cls, model: Any, **parameters: Any) -> Self:
        """A perceptron that predicts as the fitted ELM does. Its `fit` goes on from there."""
        if not isinstance(model, ELM) or model._labels != cls._labels:
            raise InputError(f"from_elm needs a fitted {cls._kind.replace('MLP', 'ELM')}.")
        start, rate = training.from_elm(model._model)
        own: dict[str, Any] = {
            "hidden_layer_sizes": (len(model.node_ids_),),
            "warm_start": True,
            "activation": start.network.activations[0],
            "learning_rate": rate,
            "alpha": 0.0,
        }
        estimator = cls(**own | parameters)
        estimator._fitted, estimator._reading = start, model._reading
        return estimator

    @property
    def coefs_(self) -> list[HostArray]:
        """Each layer's (input, unit) weights, from the scaled features to y or its classes."""
        return self._parameters(0, 0)

    @property
    def intercepts_(self) -> list[HostArray]:
        return self._parameters(1, self._model.network.offset)

    @property
    def loss_curve_(self) -> list[float]:
        """The mean cost in each epoch, without the penalty."""
        return list(self._model.losses)

    @property
    def n_iter_(self) -> int:
        return len(self._model.losses)

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        store: PathLike | None = None,
        overwrite: bool = False,
    ) -> Self:
        """Train until the loss stops falling. A store receives the weights, and no rows."""
        train = self._training(X, y, sample_weight, self.warm_start, None, streaming=False)
        return self._start(train, store, overwrite)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """One epoch on these rows."""
        return self._one_epoch(X, y, sample_weight, None)

    def _one_epoch(self, X: Any, y: Any, sample_weight: Any, classes: Any) -> Self:
        train = self._training(X, y, sample_weight, True, classes, streaming=True)
        if self.__sklearn_is_fitted__():
            return self._update(lambda _, writer: train(writer))
        return self._start(train, None, False)

    def _training(
        self, X: Any, y: Any, sample_weight: Any, goes_on: bool, classes: Any, *, streaming: bool
    ) -> Any:
        start = self._model if goes_on and self.__sklearn_is_fitted__() else None
        data: AlignedData
        if start:
            schema, data = start.schema, self._aligned(X, y, sample_weight)
        else:
            schema, data = self._first_data(X, y, sample_weight, None)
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
        loss = self.loss or ("cross_entropy" if self._labels else "squared_error")
        outputs = ["sigmoid", *SLOPES] if self._labels else ["identity", *SLOPES]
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


class PlainMLPRegressor(Regression, MLP):
    _kind = "MLPRegressor"


class PlainMLPClassifier(Classification, MLP):
    _kind = "MLPClassifier"

    def partial_fit(  # type: ignore[override]
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None
    ) -> Self:
        """One epoch on these rows. The first call must see or name every class."""
        return self._one_epoch(X, y, sample_weight, classes)
