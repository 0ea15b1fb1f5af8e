"""A perceptron in a commit."""

from collections.abc import Mapping
from typing import Any

from daskelm.mlp.perceptron import Perceptron
from daskelm.mlp.training import MlpModel
from daskelm.persistence.inputs_format import (
    Wanted,
    by_content,
    describe_inputs,
    read_inputs,
    read_only,
    with_tuples,
)
from daskelm.store.items import Arrays, Item


def describe(model: MlpModel) -> tuple[dict[str, Any], Wanted]:
    network = model.network
    content, wanted = describe_inputs(model.schema, network.scaling)
    arrays: Arrays = {"offset": (("target",), network.offset), "unit": (("target",), network.unit)}
    for layer in range(len(network.activations)):
        dims = f"layer_{layer}", f"layer_{layer + 1}"
        arrays[f"weights_{layer}"] = dims, network.parameters[2 * layer]
        arrays[f"biases_{layer}"] = dims[1:], network.parameters[2 * layer + 1]
    content["perceptron"] = {"activations": network.activations, "loss": network.loss}
    content |= {"n_rows": model.n_rows, "losses": model.losses}
    return content, wanted | by_content("outputs", arrays)


def read(content: Mapping[str, Any], items: Mapping[str, Item]) -> MlpModel:
    schema, scaling = read_inputs(content, items)
    arrays, form = read_only(items, "outputs"), with_tuples(content["perceptron"])
    layers = range(len(form["activations"]))
    parameters = tuple(arrays.pop(f"{name}_{i}") for i in layers for name in ("weights", "biases"))
    network = Perceptron(scaling, parameters, **form, **arrays)
    return MlpModel(schema, network, content["n_rows"], tuple(content["losses"]))
