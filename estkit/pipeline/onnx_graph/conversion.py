"""The whole graph: the columns, the family's network, and the task's outputs."""

from __future__ import annotations

import dataclasses
from typing import NamedTuple

import onnx
import tensorflow as tf

from estkit.errors import UsageError, listing
from estkit.export.inputs import input_names
from estkit.export.onnx_runtime.texts import TextSources
from estkit.heads import Head, SequentialHeadWrapper
from estkit.pipeline.model import Model
from estkit.pipeline.onnx_graph.decoding import best_path
from estkit.pipeline.onnx_graph.inputs import GraphInputs
from estkit.pipeline.onnx_graph.networks import Network
from estkit.pipeline.onnx_graph.translation import Tensors, translate
from estkit.pipeline.tasks._entities import SpanTags


class Converted(NamedTuple):
    """`tokenizer` is the text of a transformer's tokenizer.json."""

    graph: onnx.ModelProto
    texts: TextSources
    tokenizer: str | None


def convert(model: Model, checkpoint: str) -> Converted:
    """The model with a checkpoint's weights. A `UsageError` gives the reason why it cannot be."""
    weights = tf.train.load_checkpoint(checkpoint).get_tensor
    with tf.Graph().as_default():
        columns = GraphInputs(
            model.run.encoding, input_names(c.name for c in model.run.schema.features)
        )
        head = model.task.head(model.run.encoding, False)
        network = Network(model, columns, weights, head.logits_dimension)
        outputs = _outputs(model, head, network)
        if shared := sorted(outputs.keys() & columns.inputs.keys()):
            raise UsageError(f"column {listing(shared)} has the name of one of the graph's outputs")
        graph = translate(dict(sorted(columns.inputs.items())), outputs, weights)
    return Converted(graph, TextSources(columns.forms, network.pieces), network.tokenizer)


def _outputs(model: Model, head: Head, network: Network) -> Tensors:
    task, features = model.task, {}
    if isinstance(head, SequentialHeadWrapper):
        features[head.input_sequence_mask_key] = network.mask
    spec = head.create_estimator_spec(features, tf.estimator.ModeKeys.PREDICT, network.logits)
    predictions, scheme = dict(spec.predictions), task.decision.tag_scheme
    if scheme not in (None, "none") and (spans := SpanTags.of(task.label.classes)):
        path = best_path(predictions["probabilities"], network.mask, spans, str(scheme))
        predictions["class_ids"] = path[..., None]
        # Without its scheme, the task takes those ids as they are.
        task = type(task)(model.run.schema, dataclasses.replace(task.decision, tag_scheme=None))
    return dict(sorted(task.outputs(predictions, model.run.encoding).items()))
