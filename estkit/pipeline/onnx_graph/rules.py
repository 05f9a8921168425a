"""The ONNX nodes that do what each TensorFlow op does."""

from __future__ import annotations

import abc
import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf
from onnx import helper

from estkit.errors import UsageError

# The name of an ONNX value, a tensor of the TensorFlow graph, or a constant. Lists hold int64.
Operand: TypeAlias = str | tf.Tensor | np.ndarray | np.generic | list[int]

_END = np.iinfo(np.int64).max


class Nodes(abc.ABC):
    """Where a rule puts its nodes."""

    @abc.abstractmethod
    def add_many(
        self, type_: str, inputs: Sequence[Operand], count: int, **attributes: Any
    ) -> list[str]:
        """Adds a node, and returns the names of its `count` outputs."""

    def add(self, type_: str, *inputs: Operand, **attributes: Any) -> str:
        return self.add_many(type_, inputs, 1, **attributes)[0]

    def cast(self, value: Operand, dtype: tf.DType) -> str:
        to = helper.np_dtype_to_tensor_dtype(np.dtype(dtype.as_numpy_dtype))
        return self.add("Cast", value, to=to)

    def sizes(self, tensor: tf.Tensor) -> Operand:
        """As the int64 vector that ONNX takes for a shape."""
        if (known := tf.get_static_value(tensor)) is not None:
            return np.ravel(known).tolist()
        return self.add("Reshape", self.cast(tensor, tf.int64), [-1])


Rule = Callable[[Nodes, tf.Operation], str | Sequence[str]]

_SAME_NAME = (
    *("Abs", "Cos", "Elu", "Equal", "Exp", "Floor", "Greater", "Identity", "IsInf", "Less", "Log"),
    *("Mul", "Neg", "Pow", "Range", "Relu", "Selu", "Sigmoid", "Sin", "Softmax", "Softplus"),
    *("Sqrt", "Sub", "Tanh"),
)
_RENAMED = {
    "BiasAdd": "Add",
    "EnsureShape": "Identity",
    "GreaterEqual": "GreaterOrEqual",
    "IsNan": "IsNaN",
    "LessEqual": "LessOrEqual",
    "LogicalAnd": "And",
    "LogicalNot": "Not",
    "LogicalOr": "Or",
    "Maximum": "Max",
    "Minimum": "Min",
    "RealDiv": "Div",
    "SelectV2": "Where",
}
_REDUCTIONS = {"Max": "ReduceMax", "Mean": "ReduceMean", "Min": "ReduceMin", "Sum": "ReduceSum"}


def _direct(type_: str, nodes: Nodes, op: tf.Operation) -> str:
    return nodes.add(type_, *op.inputs)


def _reduction(type_: str, nodes: Nodes, op: tf.Operation) -> str:
    if not (axes := _known(op, 1).ravel().tolist()):  # To ONNX, no axes are all of them.
        return nodes.add("Identity", op.inputs[0])
    return nodes.add(type_, op.inputs[0], axes, keepdims=op.get_attr("keep_dims"))


RULES: dict[str, Rule] = {
    **{name: functools.partial(_direct, name) for name in _SAME_NAME},
    **{name: functools.partial(_direct, type_) for name, type_ in _RENAMED.items()},
    **{name: functools.partial(_reduction, type_) for name, type_ in _REDUCTIONS.items()},
}


def _rule(*types: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(types, rule))
        return rule

    return register


def _require(condition: bool, op: tf.Operation) -> None:
    if not condition:
        raise UsageError(f"its TensorFlow op {op.type} has no translation in the form of {op.name}")


def _known(op: tf.Operation, index: int) -> np.ndarray:
    value = tf.get_static_value(op.inputs[index])
    _require(value is not None, op)
    return np.asarray(value)


def _number(value: float, op: tf.Operation) -> np.ndarray:
    return np.array(value, op.outputs[0].dtype.as_numpy_dtype)


@_rule("Add", "AddV2")
def _add(nodes: Nodes, op: tf.Operation) -> str:
    return nodes.add("StringConcat" if op.outputs[0].dtype == tf.string else "Add", *op.inputs)


@_rule("StaticRegexFullMatch")
def _match(nodes: Nodes, op: tf.Operation) -> str:
    return nodes.add("RegexFullMatch", *op.inputs, pattern=op.get_attr("pattern"))


@_rule("NotEqual")
def _not_equal(nodes: Nodes, op: tf.Operation) -> str:
    return nodes.add("Not", nodes.add("Equal", *op.inputs))


@_rule("All")
def _all(nodes: Nodes, op: tf.Operation) -> str:
    failed = nodes.cast(nodes.add("Not", op.inputs[0]), tf.int64)
    axes, keep = _known(op, 1).ravel().tolist(), op.get_attr("keep_dims")
    count = nodes.add("ReduceSum", failed, axes, keepdims=keep, noop_with_empty_axes=1)
    return nodes.add("Equal", count, np.int64(0))


@_rule("FloorMod")
def _floor_mod(nodes: Nodes, op: tf.Operation) -> str:
    _require(op.outputs[0].dtype.is_integer, op)  # For floats, ONNX has only C's fmod.
    return nodes.add("Mod", *op.inputs)


@_rule("FloorDiv")
def _floor_div(nodes: Nodes, op: tf.Operation) -> str:
    # ONNX's division rounds towards zero.
    return nodes.add("Div", nodes.add("Sub", op.inputs[0], _floor_mod(nodes, op)), op.inputs[1])


@_rule("DivNoNan")
def _divide_no_nan(nodes: Nodes, op: tf.Operation) -> str:
    by_zero = nodes.add("Equal", op.inputs[1], _number(0, op))
    return nodes.add("Where", by_zero, _number(0, op), nodes.add("Div", *op.inputs))


@_rule("Rsqrt")
def _reciprocal_root(nodes: Nodes, op: tf.Operation) -> str:
    return nodes.add("Reciprocal", nodes.add("Sqrt", *op.inputs))


@_rule("Log1p")
def _log_of_one_more(nodes: Nodes, op: tf.Operation) -> str:
    return nodes.add("Log", nodes.add("Add", *op.inputs, _number(1, op)))


@_rule("MatMul", "BatchMatMulV2")
def _product(nodes: Nodes, op: tf.Operation) -> str:
    flags = ("transpose_a", "transpose_b") if op.type == "MatMul" else ("adj_x", "adj_y")
    _require(not any(map(op.get_attr, flags)), op)
    return nodes.add("MatMul", *op.inputs)


@_rule("ArgMax")
def _arg_max(nodes: Nodes, op: tf.Operation) -> str:
    found = nodes.add("ArgMax", op.inputs[0], axis=int(_known(op, 1)), keepdims=0)
    return nodes.cast(found, op.outputs[0].dtype)


@_rule("TopKV2")
def _top_k(nodes: Nodes, op: tf.Operation) -> list[str]:
    values, indices = nodes.add_many("TopK", [op.inputs[0], nodes.sizes(op.inputs[1])], 2)
    return [values, nodes.cast(indices, op.outputs[1].dtype)]


@_rule("UpperBound")
def _upper_bound(nodes: Nodes, op: tf.Operation) -> str:
    """Counts the edges that each value has reached, as ONNX has no bisection."""
    edges, values = op.inputs
    pairs = nodes.add("Unsqueeze", edges, [1]), nodes.add("Unsqueeze", values, [2])
    reached = nodes.cast(nodes.add("LessOrEqual", *pairs), op.outputs[0].dtype)
    return nodes.add("ReduceSum", reached, [2], keepdims=0)


@_rule("Cast", "StringToNumber")
def _cast(nodes: Nodes, op: tf.Operation) -> str:
    return nodes.cast(op.inputs[0], op.outputs[0].dtype)


@_rule("Shape")
def _shape(nodes: Nodes, op: tf.Operation) -> str:
    return nodes.cast(nodes.add("Shape", *op.inputs), op.outputs[0].dtype)


@_rule("Reshape")
def _reshape(nodes: Nodes, op: tf.Operation) -> str:
    return nodes.add("Reshape", op.inputs[0], nodes.sizes(op.inputs[1]), allowzero=1)


@_rule("ExpandDims")
def _expand_dims(nodes: Nodes, op: tf.Operation) -> str:
    return nodes.add("Unsqueeze", op.inputs[0], nodes.sizes(op.inputs[1]))


@_rule("Transpose")
def _transpose(nodes: Nodes, op: tf.Operation) -> str:
    return nodes.add("Transpose", op.inputs[0], perm=_known(op, 1).tolist())


@_rule("Tile")
def _tile(nodes: Nodes, op: tf.Operation) -> str:
    return nodes.add("Tile", op.inputs[0], nodes.sizes(op.inputs[1]))


@_rule("Fill")
def _fill(nodes: Nodes, op: tf.Operation) -> str:
    return nodes.add("Expand", op.inputs[1], nodes.sizes(op.inputs[0]))


@_rule("ZerosLike")
def _zeros_like(nodes: Nodes, op: tf.Operation) -> str:
    return nodes.add("Expand", _number(0, op), nodes.add("Shape", *op.inputs))


@_rule("Pad", "PadV2")
def _pad(nodes: Nodes, op: tf.Operation) -> str:
    values, by_axis, *filler = op.inputs
    starts_then_ends = nodes.add("Transpose", nodes.cast(by_axis, tf.int64))
    return nodes.add("Pad", values, nodes.add("Reshape", starts_then_ends, [-1]), *filler)


@_rule("ConcatV2")
def _concat(nodes: Nodes, op: tf.Operation) -> str:
    return nodes.add("Concat", *op.inputs[:-1], axis=int(_known(op, -1)))


@_rule("Pack")
def _stack(nodes: Nodes, op: tf.Operation) -> str:
    axis = op.get_attr("axis")
    parts = [nodes.add("Unsqueeze", part, [axis]) for part in op.inputs]
    return nodes.add("Concat", *parts, axis=axis)


@_rule("Unpack")
def _unstack(nodes: Nodes, op: tf.Operation) -> list[str]:
    indices, axis = np.arange(op.get_attr("num")), op.get_attr("axis")
    return [nodes.add("Gather", *op.inputs, index, axis=axis) for index in indices]


@_rule("SplitV")
def _split(nodes: Nodes, op: tf.Operation) -> list[str]:
    sizes, axis = _known(op, 1).tolist(), int(_known(op, 2))
    return nodes.add_many("Split", [op.inputs[0], sizes], len(sizes), axis=axis)


@_rule("GatherV2")
def _gather(nodes: Nodes, op: tf.Operation) -> str:
    values, indices, _ = op.inputs
    axis, batch_axes = int(_known(op, 2)), op.get_attr("batch_dims")
    if not batch_axes:
        return nodes.add("Gather", values, indices, axis=axis)
    _require(batch_axes == axis == values.shape.rank - 1 == indices.shape.rank - 1, op)
    return nodes.add("GatherElements", values, indices, axis=axis)


@_rule("ScatterNd")
def _scatter(nodes: Nodes, op: tf.Operation) -> str:
    indices, updates, shape = op.inputs
    zeros = nodes.add("Expand", _number(0, op), nodes.sizes(shape))
    return nodes.add("ScatterND", zeros, nodes.cast(indices, tf.int64), updates, reduction="add")


@_rule("StridedSlice")
def _index(nodes: Nodes, op: tf.Operation) -> str:
    """Python's indexing, with constants and a step of 1."""
    begins, ends, strides = (_known(op, index).tolist() for index in (1, 2, 3))
    _require(set(strides) == {1}, op)

    def flagged(mask: str) -> list[bool]:
        return [bool(op.get_attr(f"{mask}_mask") >> item & 1) for item in range(len(begins))]

    open_begin, open_end, ellipsis, new, single = map(
        flagged, ("begin", "end", "ellipsis", "new_axis", "shrink_axis")
    )
    unnamed = op.inputs[0].shape.rank - (len(begins) - sum(new) - sum(ellipsis))
    value, axis = nodes.add("Identity", op.inputs[0]), 0
    for item, (begin, end) in enumerate(zip(begins, ends, strict=True)):
        if single[item]:
            value = nodes.add("Gather", value, np.int64(begin), axis=axis)
            continue
        if new[item]:
            value = nodes.add("Unsqueeze", value, [axis])
        elif not (ellipsis[item] or (open_begin[item] and open_end[item])):
            bounds = [0 if open_begin[item] else begin], [_END if open_end[item] else end]
            value = nodes.add("Slice", value, *bounds, [axis])
        axis += unnamed if ellipsis[item] else 1
    return value


@_rule("LookupTableFindV2")
def _look_up(nodes: Nodes, op: tf.Operation) -> str:
    table, keys, _ = op.inputs
    (filling,) = (each for each in table.consumers() if each.type == "LookupTableImportV2")
    _require(keys.dtype == tf.string and op.outputs[0].dtype.is_integer, op)
    found = nodes.add(
        "LabelEncoder",
        keys,
        keys_strings=_known(filling, 1).tolist(),
        values_int64s=_known(filling, 2).tolist(),
        default_int64=int(_known(op, 2)),
    )
    return nodes.cast(found, op.outputs[0].dtype)
