"""Make a handle of any family, new or from a store."""

from collections.abc import Callable, Mapping
from typing import Any

from daskelm.handles import parameters
from daskelm.handles.elm import ELM
from daskelm.handles.esn import ESN
from daskelm.handles.handle import Handle
from daskelm.handles.mlp import MLP
from daskelm.handles.types import PathLike
from daskelm.linalg.backends.devices import backend_for
from daskelm.model.settings import checked_choice
from daskelm.persistence import saving
from daskelm.store.folders import Archive, folder_at

type Learner = ELM | MLP
FAMILIES: dict[str, type[Learner]] = {each.family: each for each in (ELM, ESN, MLP)}


def new_handle(kind: str, given: Mapping[str, Any]) -> Learner:
    """Make a handle that has yet to be fitted.

    Parameters
    ----------
    kind : str
        An estimator's name, such as "ELMClassifier".
    given : mapping
        Any of that estimator's parameters.

    Returns
    -------
    ELM or MLP
    """
    family = FAMILIES[kind.removesuffix("Classifier").removesuffix("Regressor")]
    extras = dict.fromkeys(family._classifier_parameters)
    handle = family(**{name: value for name, value in given.items() if name not in extras})
    vars(handle).update({name: given.get(name) for name in extras})
    handle._classifies = kind.endswith("Classifier")
    return handle


def open_handle(path: PathLike, mode: str = "r", *, device: str = "cpu") -> Learner:
    """Open a stored model, as `load` does, without importing scikit-learn.

    Parameters
    ----------
    path, mode, device
        As in `load`.

    Returns
    -------
    ELM or MLP
    """
    return open_as(new_handle, path, mode, device)


def open_as[H: Handle](
    make: Callable[[str, dict[str, Any]], H], path: PathLike, mode: str, device: Any
) -> H:
    writes = checked_choice(mode, "mode", ["r", "r+"]) == "r+"
    if isinstance(root := folder_at(path), Archive) and writes:
        root.refuse_change()
    stored = saving.open_latest(root, backend_for(device))
    handle = make(stored.estimator["class"], parameters.decoded(stored.parameters()))
    if hasattr(handle, "device"):
        handle.device = device
    return handle._resume(stored, writes=writes)
