"""The updates that Keras layers put in a graph and leave for nobody to run.

Batch normalisation assigns its statistics, and Keras 3's random layers advance their seeds, by ops
that are in no collection and on which nothing depends. No list of the layers exists, so the ops are
found in the graph. Newer Keras optimizers leave their updates likewise, and those are refused.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Set
from types import ModuleType
from typing import Any

import tensorflow as tf
import wrapt

from estkit.errors import UsageError

_STATE = re.compile(r"(^|/)((moving|renorm)_(mean|variance|stddev)|seed_generator_state)(_\d+)?$")
_OPTIMIZER_STEPS = re.compile(r"(^|/)iteration(_\d+)?$")  # A `legacy` optimizer's is "iter".
_ASSIGNMENTS = ("AssignVariableOp", "AssignAddVariableOp", "AssignSubVariableOp")


def with_updates(spec: tf.estimator.EstimatorSpec) -> tf.estimator.EstimatorSpec:
    """A TRAIN spec whose train op also updates the state of the Keras layers in its graph."""
    graph = spec.loss.graph
    variables = [
        op for op in graph.get_operations() if op.type == "VarHandleOp" and _STATE.search(op.name)
    ]
    if not variables:
        return spec
    # What is in a collection, such as UPDATE_OPS, the model_fn has chosen to run or to leave.
    collected = [
        item
        for key in graph.get_all_collection_keys()
        for item in graph.get_collection(key)
        if isinstance(item, tf.Operation | tf.Tensor) or hasattr(item, "_parent_op")
    ]
    running = _ancestors(map(_operation, [spec.train_op, spec.loss]))
    spoken_for = _ancestors(map(_operation, collected), running)
    updates = {
        update: None for variable in variables for update in _updates(variable, running, spoken_for)
    }
    for update in updates:
        # The step must read the state before it changes.
        update._add_control_input(spec.loss.op)
    # A conditional assigns only if its result is asked for.
    results = [reader for op in updates for output in op.outputs for reader in output.consumers()]
    return spec._replace(train_op=tf.group(spec.train_op, *updates, *results)) if updates else spec


def refuse_idle_optimizers(estimator: ModuleType) -> None:
    """Stops a model_fn that applies a Keras optimizer, and whose train op then trains nothing."""

    def call(wrapped: Callable[..., Any], _: object, args: Any, kwargs: Any) -> Any:
        spec = wrapped(*args, **kwargs)
        if spec.mode == "train" and _has_idle_optimizer(spec):
            raise UsageError(
                "The train_op changes no weights: in a graph, a Keras optimizer from outside "
                "`optimizers.legacy` returns no op for its updates. Pass it through "
                "estkit.optimizers.get_optimizer_instance."
            )
        return spec

    wrapt.wrap_function_wrapper(estimator, "Estimator._call_model_fn", call)


def _has_idle_optimizer(spec: tf.estimator.EstimatorSpec) -> bool:
    variables = [op for op in spec.loss.graph.get_operations() if op.type == "VarHandleOp"]
    counters = [op for op in variables if _OPTIMIZER_STEPS.search(op.name)]
    if not any(_updates(counter, set(), set()) for counter in counters):
        return False
    weights = {_operation(each) for each in tf.compat.v1.trainable_variables()}
    beyond_loss = _ancestors([_operation(spec.train_op)], _ancestors([spec.loss.op]))
    return bool(weights) and not any(
        op.type != "ReadVariableOp" and any(each.op in weights for each in op.inputs)
        for op in beyond_loss
    )


def _updates(
    variable: tf.Operation, running: Set[tf.Operation], spoken_for: Set[tf.Operation]
) -> list[tf.Operation]:
    """The idle ops that compute the variable's next value from its present one."""
    readers = variable.outputs[0].consumers()
    updates = []
    for op in (op for op in readers if op not in running and op not in spoken_for):
        if op.type == "Switch" and _assigns(op):
            raise UsageError(
                f"{variable.name} is updated under a condition, which this train op would never "
                "run. Give the layer `training` as a Python bool."
            )
        if op.type in (*_ASSIGNMENTS, "If"):
            inputs = _ancestors([op], running)
            # An initializer reads nothing, and a functional model's template is never fed.
            is_update = op.type != "AssignVariableOp" or _reads(op, variable)
            if is_update and not any(each.type == "Placeholder" for each in inputs):
                updates.append(op)
    return updates


def _assigns(switch: tf.Operation) -> bool:
    return any(op.type in _ASSIGNMENTS for output in switch.outputs for op in output.consumers())


def _reads(assignment: tf.Operation, variable: tf.Operation) -> bool:
    return variable in _ancestors([assignment.inputs[1].op])


def _operation(item: tf.Operation | tf.Tensor | tf.Variable) -> tf.Operation:
    # A variable's `assign` returns a variable that stands for the assignment.
    item = getattr(item, "_parent_op", item)
    return item if isinstance(item, tf.Operation) else item.op


def _ancestors(
    ops: Iterable[tf.Operation], known: Set[tf.Operation] = frozenset()
) -> set[tf.Operation]:
    """The ops and all that they depend on, short of those that are `known`."""
    found: set[tf.Operation] = set()
    waiting = list(ops)
    while waiting:
        op = waiting.pop()
        if op not in found and op not in known:
            found.add(op)
            waiting += [*(tensor.op for tensor in op.inputs), *op.control_inputs]
    return found
