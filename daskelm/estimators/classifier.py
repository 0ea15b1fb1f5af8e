"""Classification."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np

from daskelm.data.source import AlignedData
from daskelm.errors import InputError
from daskelm.estimators.elm import ELM
from daskelm.estimators.tasks import Classification
from daskelm.linalg.arrays import Floats
from daskelm.model.evaluation import prediction
from daskelm.model.fitting.first_fit import FitPlan
from daskelm.model.settings import checked_amount, checked_choice


class PlainELMClassifier(Classification, ELM):
    _kind = "ELMClassifier"

    def __init__(
        self,
        n_hidden: int = 1024,
        *,
        activation: str = "tanh",
        init: Any = "random",
        weight_scale: float = 1.0,
        direct_links: bool = False,
        n_thresholds: int = 3,
        alpha: float | str = "auto",
        reserve: int = 0,
        cv: Any = None,
        scaling: Any = "standard",
        precision: str = "auto",
        solver: str = "cholesky",
        solver_options: dict[str, Any] | None = None,
        device: Any = "cpu",
        random_state: Any = 0,
        class_weight: Any = None,
    ) -> None:
        super().__init__(
            n_hidden,
            activation=activation,
            init=init,
            weight_scale=weight_scale,
            direct_links=direct_links,
            n_thresholds=n_thresholds,
            alpha=alpha,
            reserve=reserve,
            cv=cv,
            scaling=scaling,
            precision=precision,
            solver=solver,
            solver_options=solver_options,
            device=device,
            random_state=random_state,
        )
        self.class_weight = class_weight

    @property
    def coef_(self) -> Floats:
        """The output weights for targets of -1 and 1: (class, node), or (node,) for two classes."""
        return self._per_target(2 * self._model.solution.coef.T[self._scored])

    @property
    def intercept_(self) -> Floats:
        return np.asarray(2 * self._model.solution.intercept[self._scored] - 1)

    def partial_fit(  # type: ignore[override]
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None, folds: Any = None
    ) -> Self:
        """Learn more rows, or the first ones. New classes are added, in `classes` or not."""
        return self._partial_fit(X, y, sample_weight, folds, classes)

    def decision_function(self, X: Any) -> Any:
        """Each class's score, near 1 for the row's own and -1 for others. Two classes share one."""
        return self._map(prediction.decisions(self._model), X)

    @property
    def _scored(self) -> slice:
        return slice(1 if self._model.schema.is_binary else 0, None)

    def _plan(self, X: Any, y: Any, sample_weight: Any, folds: Any) -> tuple[FitPlan, AlignedData]:
        plan, data = super()._plan(X, y, sample_weight, folds)
        rule = self.class_weight
        if isinstance(rule, Mapping):
            rule = {label: checked_amount(w, "Each class weight") for label, w in rule.items()}
        else:
            checked_choice(rule, "class_weight, unless it is a dict,", [None, "balanced"])
        if rule is not None and plan.schema.task == "multilabel":
            raise InputError(
                "class_weight does not apply to multilabel targets. Use sample_weight."
            )
        return replace(plan, class_weight=rule), data
