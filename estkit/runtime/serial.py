"""Runs a function of many small ops on one thread, so that another can run beside it.

A session hands ready ops, and the parts of each larger one, to pools of threads. While every core
is busy, each such hand-off waits for the operating system, which takes longer than the op.

MapDefun is the one op that calls a function with a limit on the threads of its ops, and its
function may name the executor that keeps all of them on the calling thread. It has no GPU kernel.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

import tensorflow as tf

v1 = tf.compat.v1

_EXECUTOR = "SINGLE_THREADED_EXECUTOR"


def serially(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps a function of nested tensors, traced once for each signature. It has no gradient."""
    result_specs: dict[tf.Graph, Any] = {}

    @tf.function(autograph=False)
    def boxed(element: tf.Tensor, *arguments: Any) -> tf.Tensor:
        results = function(*arguments)
        result_specs[v1.get_default_graph()] = _specs(results)
        # MapDefun copies what its function returns. Of a box, it copies only the references.
        return tf.raw_ops.OptionalFromValue(components=tf.nest.flatten(results))

    def call(*arguments: Any) -> Any:
        # Loops that are traced for this executor stay whole, and do not become switches and merges.
        with tf.experimental.function_executor_type(_EXECUTOR):
            body = boxed.get_concrete_function(tf.TensorSpec([]), *_specs(arguments))
        body.add_to_graph()
        (box,) = tf.raw_ops.MapDefun(
            arguments=[tf.zeros([1])],  # It maps over these, so it makes one call.
            captured_inputs=[*tf.nest.flatten(arguments), *body.captured_inputs],
            output_types=[tf.variant],
            output_shapes=[[]],
            f=v1.NameAttrList(
                name=body.name, attr={"_executor": v1.AttrValue(s=_EXECUTOR.encode())}
            ),
            # Its larger ops may use half of the cores.
            max_intra_op_parallelism=max((os.cpu_count() or 1) // 2, 1),
        )
        specs = tf.nest.flatten(result_specs[body.graph])
        results = tf.raw_ops.OptionalGetValue(
            optional=tf.reshape(box, []),
            output_types=[spec.dtype for spec in specs],
            output_shapes=[spec.shape for spec in specs],
        )
        return tf.nest.pack_sequence_as(result_specs[body.graph], results)

    return call


def _specs(tensors: Any) -> Any:
    return tf.nest.map_structure(lambda each: tf.TensorSpec(each.shape, each.dtype), tensors)
