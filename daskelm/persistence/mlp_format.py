"""A perceptron in a commit."""

from collections.abc import Mapping
from typing import Any

from daskelm.linalg.backends.backend import Backend
from daskelm.mlp.state import MlpModel
from daskelm.persistence.records import Recorder, describe_schema, read_schema, recalled
from daskelm.store.folders import Folder


def write(model: MlpModel, recorder: Recorder) -> tuple[MlpModel, dict[str, Any]]:
    return model, describe_schema(model.schema, recorder, domain=model.domain) | {
        "network": recorder.keep("outputs", model.network),
        "n_rows": model.n_rows,
        "losses": model.losses,
    }


def read(content: Mapping[str, Any], root: Folder, backend: Backend) -> MlpModel:
    network = recalled(content, root, content["network"])
    return MlpModel(
        **read_schema(content, root),
        network=network,
        n_rows=content["n_rows"],
        losses=tuple(content["losses"]),
    )
