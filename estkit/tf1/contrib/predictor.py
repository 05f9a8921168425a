"""`tf.contrib.predictor`: a function from a dict of input batches to a dict of output batches."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np
import numpy.typing as npt
import tensorflow as tf

from estkit.bridge import deprecations
from estkit.errors import UsageError, suggestion

v1 = tf.compat.v1

_Value = TypeVar("_Value")


@dataclasses.dataclass(frozen=True, eq=False)
class SessionPredictor:
    """Feeds the inputs that it is given, and fetches every output."""

    graph: tf.Graph
    session: tf.compat.v1.Session
    feed_tensors: dict[str, tf.Tensor]
    fetch_tensors: dict[str, tf.Tensor]

    def __call__(self, input_dict: Mapping[str, npt.ArrayLike | None]) -> dict[str, np.ndarray]:
        feeds = {_pick("input", key, self.feed_tensors): value for key, value in input_dict.items()}
        given = {tensor: value for tensor, value in feeds.items() if value is not None}
        return self.session.run(self.fetch_tensors, given)


@deprecations.silenced()
def from_saved_model(
    export_dir: str | bytes | os.PathLike[str],
    signature_def_key: str | None = None,
    signature_def: object = None,
    input_names: Mapping[str, str] | None = None,
    output_names: Mapping[str, str] | None = None,
    tags: str | None = None,
    graph: tf.Graph | None = None,
    config: tf.compat.v1.ConfigProto | None = None,
) -> SessionPredictor:
    """A predictor for one signature of a SavedModel, or for the tensors named."""
    choices = (signature_def_key, signature_def, input_names)
    if (input_names is None) != (output_names is None) or sum(c is not None for c in choices) > 1:
        raise UsageError(
            "Give at most one of signature_def_key, signature_def, and input_names with "
            "output_names."
        )
    graph = graph or tf.Graph()
    with graph.as_default():
        session = v1.Session(config=config)
        tag_set = [tag.strip() for tag in (tags or tf.saved_model.SERVING).split(",")]
        loaded = v1.saved_model.load(session, tag_set, os.fsdecode(export_dir))
    if input_names is None or output_names is None:
        signature = signature_def or _signature(signature_def_key, loaded.signature_def)
        input_names, output_names = _names(signature)
    return _predictor(graph, session, input_names, output_names)


def from_estimator(
    estimator: tf.estimator.Estimator,
    serving_input_receiver_fn: Callable[[], tf.estimator.export.ServingInputReceiver],
    output_key: str | None = None,
    graph: tf.Graph | None = None,
    config: tf.compat.v1.ConfigProto | None = None,
) -> SessionPredictor:
    """A predictor for one of an estimator's export outputs, at its latest checkpoint."""
    graph = graph or tf.Graph()
    with graph.as_default():
        v1.train.get_or_create_global_step()
        receiver = serving_input_receiver_fn()
        mode = tf.estimator.ModeKeys.PREDICT
        spec = estimator.model_fn(receiver.features, None, mode, estimator.config)
        output = _signature(output_key, spec.export_outputs)
        names = _names(output.as_signature_def(receiver.receiver_tensors))
        creator = v1.train.ChiefSessionCreator(
            spec.scaffold, config=config, checkpoint_dir=estimator.model_dir
        )
        return _predictor(graph, v1.train.MonitoredSession(creator), *names)


def _signature(key: str | None, signatures: Mapping[str, _Value]) -> _Value:
    return _pick("signature", key or tf.saved_model.DEFAULT_SERVING_SIGNATURE_DEF_KEY, signatures)


def _pick(kind: str, key: str, values: Mapping[str, _Value]) -> _Value:
    if key not in values:
        raise UsageError(f"The model has no {kind} {key!r}. {suggestion(key, values)}")
    return values[key]


def _names(signature: Any) -> list[dict[str, str]]:
    sides = (signature.inputs, signature.outputs)
    return [{key: info.name for key, info in side.items()} for side in sides]


def _predictor(
    graph: tf.Graph, session: tf.compat.v1.Session, *sides: Mapping[str, str]
) -> SessionPredictor:
    tensors = ({key: graph.get_tensor_by_name(name) for key, name in s.items()} for s in sides)
    return SessionPredictor(graph, session, *tensors)
