"""A model's parameters and statistics as one flat mapping, named by their path in the model."""

from collections.abc import Mapping
from typing import Any, TypeVar

from flax import nnx

Weights = Mapping[str, Any]
"""Such as `backbone/stem/norm/scale`. The values are NumPy's arrays or JAX's."""

PRETRAINED = "/pretrained/"
Module = TypeVar("Module", bound=nnx.Module)


def variables(model: nnx.Module) -> dict[str, nnx.Variable]:
    return {
        "/".join(map(str, path)): node
        for path, node in nnx.iter_graph(model)
        if isinstance(node, nnx.Variable)
    }


def weights_of(model: nnx.Module, kind: type[nnx.Variable] = nnx.Variable) -> Weights:
    return {name: v.get_value() for name, v in variables(model).items() if isinstance(v, kind)}


def stored_weights(model: nnx.Module) -> Weights:
    """All but those of pretrained networks, which are neither trained nor saved."""
    return {name: value for name, value in weights_of(model).items() if PRETRAINED not in name}


def with_weights(model: Module, weights: Weights) -> Module:
    """A copy of the model, in which these weights replace its own."""
    copy = nnx.clone(model)
    slots = variables(copy)
    for name, value in weights.items():
        slots[name].set_value(value)
    return copy
