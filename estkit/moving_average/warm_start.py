"""What Estimator's default warm start leaves behind: batch norm's statistics, padding's rules."""

from __future__ import annotations

import posixpath

import tensorflow as tf

from estkit.bridge.variables import checkpoint_name
from estkit.runtime import padding

v1 = tf.compat.v1

_LOADER = "checkpoint_initializer"  # The name of the ops that a warm start adds.
_STATISTICS = ("moving_mean", "moving_variance")


def statistics_hooks() -> list[tf.compat.v1.train.SessionRunHook]:
    """The hook, if the default graph has any such statistics."""
    statistics: dict[str, list[tf.Variable]] = {}
    for variable in v1.global_variables():
        name = checkpoint_name(variable)
        if posixpath.basename(name) in _STATISTICS:
            statistics.setdefault(name, []).append(variable)
    for name, variable in padding.variables().items():
        if posixpath.basename(name) == padding.DECISION:
            statistics[name] = [variable]
    return [_WarmStartStatistics(statistics)] if statistics else []


class _WarmStartStatistics(tf.compat.v1.train.SessionRunHook):
    """Loads a layer's statistics from the checkpoint that its scale or offset is loaded from.

    A decision on padding belongs to no layer, so it comes from the first checkpoint.
    """

    def __init__(self, statistics: dict[str, list[tf.Variable]]) -> None:
        self._statistics = statistics

    def begin(self) -> None:
        # A model_fn is not told of a warm start, but by now its ops are in the graph.
        sources = {
            _text(op.inputs[1]): _text(op.inputs[0])
            for op in v1.get_default_graph().get_operations()
            if op.type == "RestoreV2" and op.name.rpartition("/")[2].startswith(_LOADER)
        }
        by_scope = {posixpath.dirname(name): path for name, path in sources.items()}
        for name, parts in self._statistics.items():
            if name in padding.variables():
                path = next(iter(sources.values()), None)
            else:
                path = by_scope.get(posixpath.dirname(name))
            if path and name not in sources and tf.train.load_checkpoint(path).has_tensor(name):
                is_whole = parts[0].name == f"{name}:0"
                v1.train.init_from_checkpoint(path, {name: parts[0] if is_whole else parts})


def _text(constant: tf.Tensor) -> str:
    return tf.get_static_value(constant).item().decode()
