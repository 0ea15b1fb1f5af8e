"""Open a store as the estimator that wrote it."""

from typing import Any, get_args

from daskelm.estimators.classifiers import ELMClassifier, MLPClassifier
from daskelm.estimators.regressors import ELMRegressor, ESNRegressor, MLPRegressor
from daskelm.handles.families import open_as
from daskelm.handles.types import PathLike

Estimator = ELMRegressor | ELMClassifier | ESNRegressor | MLPRegressor | MLPClassifier


def load(path: PathLike, mode: str = "r", *, device: str = "cpu") -> Estimator:
    """Open a stored model. Nothing is unpickled and no stored code is run.

    Parameters
    ----------
    path : str or path
        A folder, or an s3:// URL.
    mode : {"r", "r+"}
        With "r" the store is never written, and updates stay in memory. With "r+" each update
        is committed to it.
    device : {"cpu", "cuda"}
        Where an ELM computes.

    Returns
    -------
    estimator
        Of the class that was fitted, with its parameters.

    Examples
    --------
    >>> from daskelm import ELMRegressor, load
    >>> ELMRegressor(8).fit([[0], [1], [2], [3]], [0, 1, 4, 9]).save("squares.zarr")
    >>> load("squares.zarr")
    ELMRegressor(n_hidden=8)
    """
    return open_as(_estimator, path, mode, device)


def _estimator(kind: str, parameters: dict[str, Any]) -> Estimator:
    classes: dict[str, type[Estimator]] = {each.__name__: each for each in get_args(Estimator)}
    return classes[kind](**parameters)
